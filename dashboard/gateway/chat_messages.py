"""The calls in a chat completion's messages, in the Responses API's terms and back."""

from dashboard.gateway.calls import Decision, ProposedCall, call_in
from dashboard.gateway.errors import unreadable_reply
from sessions.domain.exact_json import Json, parsed
from sessions.domain.lenient import mapping, sequence
from sessions.formats.chat_messages import LEGACY, call_item, tool_calls_in

_ARGUMENTS = {"function": "arguments", "custom": "input"}


def choices_in(completion: Json) -> list[Json]:
    return list(map(mapping, sequence(completion.get("choices"))))


def calls_in(completion: Json) -> list[ProposedCall]:
    messages = [mapping(choice.get("message")) for choice in choices_in(completion)]
    if not all(map(_has_one_reading, messages)):
        raise unreadable_reply("The upstream's reply has calls that can be read in two ways")
    items = (call_item(each) for message in messages for each in tool_calls_in(message))
    return [call_in(item) or ProposedCall(item, item["call_id"], "", item) for item in items]


def _has_one_reading(message: Json) -> bool:
    """Whether a message's calls are unambiguous.

    Otherwise an application could run another call than the one that is recorded and judged.
    """
    calls, listed, legacy = tool_calls_in(message), message.get("tool_calls"), message.get(LEGACY)
    if listed and not isinstance(listed, list):
        return False
    if legacy and _meaning(legacy) not in [_meaning(each["function"]) for each in calls if each.get("function")]:
        return False
    return not any(each.get("custom") and each.get("function") for each in calls)


def _meaning(function: object) -> tuple[object, object]:
    return mapping(function).get("name"), parsed(mapping(function).get("arguments"))


def _is_legacy(message: Json) -> bool:
    return bool(message.get(LEGACY) and not message.get("tool_calls"))


def as_shown(completion: Json, decisions: list[Decision]) -> Json:
    """Return a completion with only its released calls.

    `decisions` are in the order of `calls_in`. A call that the legacy field repeats is shown once.
    """
    messages = [mapping(choice.get("message")) for choice in choices_in(completion)]
    has_repeats = any(message.get(LEGACY) and message.get("tool_calls") for message in messages)
    if not has_repeats and all(each.shown is each.call.item for each in decisions):
        return completion
    remaining, choices = iter(decisions), []
    for choice, message in zip(choices_in(completion), messages, strict=True):
        kept = [_as_approved(each, shown) for each in tool_calls_in(message) if (shown := next(remaining).shown)]
        calls = {LEGACY: kept[0]["function"]} if _is_legacy(message) and kept else {"tool_calls": kept} if kept else {}
        choices.append(choice | {"message": without_calls(message) | calls})
    return completion | {"choices": choices}


def _as_approved(call: Json, item: Json) -> Json:
    return call | {kind: call[kind] | {field: item[field]} for kind, field in _ARGUMENTS.items() if field in item}


def without_calls(message: Json) -> Json:
    return {name: value for name, value in message.items() if name not in ("tool_calls", LEGACY)}


def as_history(completion: Json, answers: dict[str, list[Json]]) -> list[Json]:
    """Return the message as the model wrote it, followed by the results that the gateway gives."""
    messages = [mapping(choice.get("message")) for choice in choices_in(completion)]
    message = next(filter(tool_calls_in, messages), messages[0] if messages else {})
    said = {name: value for name, value in message.items() if value and name != "annotations"} | {"role": "assistant"}
    if _is_legacy(message):
        name = mapping(message[LEGACY]).get("name")
        return [said, *({"role": "function", "name": name, "content": each[0]["output"]} for each in answers.values())]
    results = ({"role": "tool", "tool_call_id": id, "content": each[0]["output"]} for id, each in answers.items())
    return [without_calls(said) | ({"tool_calls": calls} if (calls := tool_calls_in(message)) else {}), *results]
