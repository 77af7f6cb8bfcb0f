"""The calls in a chat completion's messages, in the Responses API's terms and back."""

from collections.abc import Iterator

from dashboard.gateway.calls import Decision, ProposedCall, call_in
from sessions.domain.exact_json import Json
from sessions.domain.lenient import mapping, sequence, text

LEGACY = "function_call"
_KINDS = {"function": "function_call", "custom": "custom_tool_call"}


def choices_in(completion: Json) -> list[Json]:
    return list(map(mapping, sequence(completion.get("choices"))))


def tool_calls_in(message: Json) -> list[Json]:
    """Each has an id here, which some servers leave out."""
    legacy = [{"function": message[LEGACY]}] if message.get(LEGACY) else []
    listed = [*map(mapping, sequence(message.get("tool_calls"))), *legacy]
    return [each | {"id": text(each.get("id")) or f"call_{index}"} for index, each in enumerate(listed)]


def calls_in(completion: Json) -> list[ProposedCall]:
    return [call for choice in choices_in(completion) for call in _calls_of(mapping(choice.get("message")))]


def _calls_of(message: Json) -> Iterator[ProposedCall]:
    for each in tool_calls_in(message):
        kind = _kind_of(each)
        about = {name: mapping(each.get(kind)).get(name) for name in ("name", "arguments", "input")}
        item = about | {"type": _KINDS[kind], "call_id": each["id"]}
        yield call_in(item) or ProposedCall(item, each["id"], "", item)


def _kind_of(tool_call: Json) -> str:
    return "custom" if tool_call.get("type") == "custom" else "function"


def as_shown(completion: Json, decisions: list[Decision]) -> Json:
    """`decisions` are in the order of `calls_in`."""
    if all(each.shown is each.call.item for each in decisions):
        return completion
    remaining, choices = iter(decisions), []
    for choice in choices_in(completion):
        message, kept = mapping(choice.get("message")), []
        for each in tool_calls_in(message):
            if shown := next(remaining).shown:
                field = "input" if (kind := _kind_of(each)) == "custom" else "arguments"
                kept.append(each | {kind: each[kind] | {field: shown[field]}})
        is_legacy = message.get(LEGACY) and not message.get("tool_calls")
        calls = {LEGACY: kept[0]["function"]} if is_legacy and kept else {"tool_calls": kept} if kept else {}
        choices.append(choice | {"message": without_calls(message) | calls})
    return completion | {"choices": choices}


def without_calls(message: Json) -> Json:
    return {name: value for name, value in message.items() if name not in ("tool_calls", LEGACY)}


def as_history(completion: Json, answers: dict[str, list[Json]]) -> list[Json]:
    """The message as the model wrote it, followed by the results that the gateway gives."""
    messages = [mapping(choice.get("message")) for choice in choices_in(completion)]
    message = next(filter(tool_calls_in, messages), messages[0] if messages else {})
    said = {name: value for name, value in message.items() if value and name != "annotations"} | {"role": "assistant"}
    if message.get(LEGACY):
        name = mapping(message[LEGACY]).get("name")
        return [said, *({"role": "function", "name": name, "content": each[0]["output"]} for each in answers.values())]
    results = ({"role": "tool", "tool_call_id": id, "content": each[0]["output"]} for id, each in answers.items())
    return [said | ({"tool_calls": calls} if (calls := tool_calls_in(message)) else {}), *results]
