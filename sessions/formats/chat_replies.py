"""What a model replied in an Agents SDK span, in the shape of a response, whichever API and language it came from."""

from typing import Any

from sessions.domain.exact_json import Json
from sessions.domain.lenient import mapping, sequence, text

CUT_SHORT = {"length": "max_output_tokens", "content_filter": "content_filter"}


def reply_in(span_data: Json) -> Json:
    """Python exports a chat's message, or a response if it was streamed. JavaScript exports the whole completion."""
    output = list(map(mapping, sequence(span_data.get("output"))))
    whole = next((each for each in output if each.get("object") in ("response", "chat.completion")), {})
    whole = whole or mapping(span_data.get("_response") or span_data.get("response"))
    if "choices" in whole:
        choices = list(map(mapping, sequence(whole["choices"])))
        output = [mapping(choice.get("message")) for choice in choices]
        if cause := next(filter(None, (CUT_SHORT.get(text(each.get("finish_reason"))) for each in choices)), None):
            whole = whole | {"status": "incomplete", "incomplete_details": {"reason": cause}}
    elif whole:
        output = list(map(mapping, sequence(whole.get("output"))))
    reply = span_data | {name: value for name, value in whole.items() if value is not None}
    items = [item for each in output for item in ([each] if "type" in each else _items_in(each))]
    return reply | {"output": items, "usage": reported(renamed_usage(span_data.get("usage") or whole.get("usage")))}


def _items_in(message: Json) -> list[Json]:
    items: list[Json] = []
    if thought := text(message.get("reasoning_content") or message.get("reasoning")):
        items.append({"type": "reasoning", "content": thought})
    if refusal := text(message.get("refusal")):
        items.append({"type": "message", "role": "assistant", "content": [{"type": "refusal", "refusal": refusal}]})
    elif message.get("content"):
        items.append({"type": "message"} | message)
    return items + [{"type": "function_call"} for _ in sequence(message.get("tool_calls"))]


def renamed_usage(value: Any) -> Json:
    usage = mapping(value)
    if "prompt_tokens" in usage:
        names = {"input": "prompt", "output": "completion"}
        parts = ("_tokens", "_tokens_details")
        return {ours + part: usage.get(theirs + part) for ours, theirs in names.items() for part in parts}
    return mapping(usage.get("details")) | usage  # As the SDK's own exporter rewrites it.


def reported(usage: Json) -> Json:
    """The SDK writes zeros where the server gave no counts."""
    return usage if usage.get("input_tokens") or usage.get("output_tokens") else {}


def has_audio(usage: Json) -> bool:
    return any(mapping(usage.get(f"{way}_tokens_details")).get("audio_tokens") for way in ("input", "output"))
