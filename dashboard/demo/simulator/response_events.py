"""The events in which the Responses API streams a response."""

from collections.abc import Iterator

from sessions.domain.exact_json import Json

_BEFORE_IT_STREAMS: dict[str, Json] = {"message": {"content": []}, "function_call": {"arguments": ""}}


def events_of(response: Json) -> list[Json]:
    return [
        {"type": f"response.{kind}", "sequence_number": number, **fields}
        for number, (kind, fields) in enumerate(_events(response))
    ]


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
