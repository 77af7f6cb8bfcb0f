"""The simulated Chat Completions API, which is the Responses API's model behind other shapes."""

from collections.abc import Iterator

from dashboard.demo.simulator.history_rules import check_messages
from dashboard.demo.simulator.responses import Responses
from sessions.domain.exact_json import Json


def complete(responses: Responses, request: Json) -> Json:
    responses.requests.append(request)
    check_messages(request["messages"])
    last = request["messages"][-1]
    given = {"type": "function_call_output", "call_id": last["tool_call_id"]} if last["role"] == "tool" else last
    response = responses.play({"model": request["model"], "input": [given]})
    calls = [
        {"id": item["call_id"], "type": "function", "function": {name: item[name] for name in ("name", "arguments")}}
        for item in response["output"]
        if item["type"] == "function_call"
    ]
    said = "".join(item["content"][0]["text"] for item in response["output"] if item["type"] == "message")
    message = {"role": "assistant", "content": said or None, "refusal": None} | ({"tool_calls": calls} if calls else {})
    used = response["usage"]
    return {
        "id": response["id"].replace("resp_", "chatcmpl-"),
        "object": "chat.completion",
        "created": response["created_at"],
        "model": request["model"],
        "service_tier": "default",
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
        "usage": {
            "prompt_tokens": used["input_tokens"],
            "prompt_tokens_details": {"cached_tokens": used["input_tokens_details"]["cached_tokens"]},
            "completion_tokens": used["output_tokens"],
            "total_tokens": used["total_tokens"],
        },
    }


def chunks_of(completion: Json, *, with_usage: bool) -> list[Json]:
    [choice] = completion["choices"]
    head = {name: completion[name] for name in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    parts = [{"delta": delta, "finish_reason": None} for delta in _deltas(choice["message"])]
    parts.append({"delta": {}, "finish_reason": choice["finish_reason"]})
    chunks = [head | {"choices": [{"index": 0} | part]} for part in parts]
    return chunks + [head | {"choices": [], "usage": completion["usage"]}] * with_usage


def _deltas(message: Json) -> Iterator[Json]:
    yield {"role": "assistant", "content": ""}
    said = message["content"] or ""
    yield from ({"content": said[start : start + 20]} for start in range(0, len(said), 20))
    for index, call in enumerate(message.get("tool_calls", ())):
        arguments = call["function"]["arguments"]
        yield {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
        for start in range(0, len(arguments), 10):
            yield {"tool_calls": [{"index": index, "function": {"arguments": arguments[start : start + 10]}}]}
