"""Put a reviewer's arguments into an Agents SDK run, through its saved form. Importing this needs `openai-agents`."""

from typing import Any

from agents import Agent, RunState

from watchbill_client._items import arguments_of, as_json, with_arguments
from watchbill_client._log import log
from watchbill_client._records import Json, mapping

State = RunState[Any, Any]


async def with_edited_call(
    agent: Agent[Any], state: State, context: Any, call_id: str, arguments: Json
) -> State | None:
    """Return a copy of the state in which the call has these arguments and is approved, or None if there can be none.

    `context` is the application's own object, if it is known.
    """
    calls = [as_json(item.raw_item) for item in state.get_interruptions()]
    namesakes = [call for call in calls if call.get("call_id") == call_id]
    if len(namesakes) != 1 or not (new := with_arguments(namesakes[0], arguments)):
        return None
    contexts: list[Any] = []

    def keep(live: Any) -> Json:
        contexts.append(live)
        return {}

    try:
        saved = state.to_json(context_serializer=keep, include_tracing_api_key=True)
        if context is None:
            context = contexts[0] if contexts else saved["context"]["context"]
        copy = await RunState.from_json(agent, _rewritten(saved, namesakes[0], new), context_override=context)
        items = copy.get_interruptions()
        wanted = [new if call is namesakes[0] else call for call in calls]
        if [_identity(as_json(item.raw_item)) for item in items] != list(map(_identity, wanted)):
            raise ValueError("The restored run does not hold the edited call.")
        # The SDK binds an approval to its arguments, and raises rather than run the call with any others.
        copy.approve(items[wanted.index(new)])
    except Exception:
        log.exception("The edited arguments of %s could not be put into the run.", call_id)
        return None
    return copy


def _identity(call: Json) -> tuple[Any, ...]:
    return call["type"], call.get("call_id"), call.get("name"), arguments_of(call)


def _rewritten(value: Any, old: Json, new: Json) -> Any:
    """Replace a call wherever a saved run holds it.

    That is in several places, and also within the run of an agent that is used as a tool.
    """
    if isinstance(value, list):
        return [_rewritten(each, old, new) for each in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") == old["type"] and _identity(value) == _identity(old):
        return value | {name: new[name] for name in new if new[name] != old.get(name)}
    value = {name: _rewritten(each, old, new) for name, each in value.items()}
    # This is the fingerprint of the old arguments. That of a call that has run stays, so that it cannot run again.
    invocations = mapping(value.get("tool_invocations"))
    if mapping(invocations.get(old["call_id"])).get("executed") is False:
        del invocations[old["call_id"]]
    return value
