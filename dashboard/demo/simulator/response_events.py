"""The events in which the Responses API streams a response."""

from collections.abc import Iterator

from sessions.domain.exact_json import Json

_BEFORE_IT_STREAMS: dict[str, Json] = {"message": {"content": []}, "function_call": {"arguments": ""}}


def events_of(response: Json, *, awkward: bool = False) -> list[Json]:
    """Some gateways make a stream `awkward`, with keepalives, ids that change, and no output at its end."""
    events = [{"type": f"response.{kind}", **fields} for kind, fields in _events(response)]
    if awkward:
        events = [*map(_with_another_id, events[:-1]), events[-1] | {"response": response | {"output": []}}]
        events.insert(2, {"type": "keepalive"})
    return [{"type": event["type"], "sequence_number": number} | event for number, event in enumerate(events)]


def _with_another_id(event: Json) -> Json:
    if event["type"] == "response.output_item.added":
        return event | {"item": event["item"] | {"id": f"{event['item']['id']}_added"}}
    return event | {"item_id": f"{event['item_id']}_part"} if "item_id" in event else event


def _events(response: Json) -> Iterator[tuple[str, Json]]:
    begun: Json = response | {"status": "in_progress", "output": [], "usage": None, "completed_at": None, "error": None}
    yield "created", {"response": begun}
    yield "in_progress", {"response": begun}
    for index, item in enumerate(response["output"]):
        empty = _BEFORE_IT_STREAMS.get(item["type"], {})
        status = {"status": "in_progress"} if "status" in item else {}
        yield "output_item.added", {"output_index": index, "item": item | empty | status}
        yield from _pieces(item, {"output_index": index, "item_id": item["id"]})
        yield "output_item.done", {"output_index": index, "item": item}
    yield response["status"], {"response": response}


def _pieces(item: Json, place: Json) -> Iterator[tuple[str, Json]]:
    if item["type"] == "message":
        part, place = item["content"][0], place | {"content_index": 0}
        yield "content_part.added", place | {"part": part | {"text": ""}}
        for start in range(0, len(part["text"]), 20):
            yield "output_text.delta", place | {"delta": part["text"][start : start + 20], "logprobs": []}
        yield "output_text.done", place | {"text": part["text"], "logprobs": []}
        yield "content_part.done", place | {"part": part}
    elif item["type"] == "function_call":
        yield "function_call_arguments.delta", place | {"delta": item["arguments"]}
        yield "function_call_arguments.done", place | {"name": item["name"], "arguments": item["arguments"]}
    elif item["type"] == "compaction":
        yield "compaction.compacting", place
