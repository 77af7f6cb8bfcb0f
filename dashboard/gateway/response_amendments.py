"""Make a later Responses request agree with what the model has seen.

The service refuses a call with no output, an output with no call, and a reasoning item without the item after it. Where
it keeps the history, a request needs only the missing outputs. A history that is resent needs the calls put back too.
"""

from collections.abc import Iterator, Mapping
from itertools import pairwise

from dashboard.gateway.amendments import context_digests
from dashboard.gateway.calls import Decision, call_in, instruction
from dashboard.gateway.progress import Progress
from sessions.domain import exact_json
from sessions.domain.call_ids import is_provider_call_id
from sessions.domain.exact_json import Json, parsed
from sessions.domain.lenient import mapping, text
from sessions.formats.openai_blocks import joined_text
from sessions.formats.response_objects import input_of, output_of, with_call_id

CONVERSATION, CONTINUED = "conversation", "continued"


def amendments(progress: Progress, decisions: list[Decision], key_id: int) -> dict[str, Json]:
    reply, answers = progress.reply or {}, {each.call.call_id: each.answers for each in decisions if not each.shown}
    notes = {each.call.call_id: each.note for each in decisions if each.note}
    patches = _for_a_resent_history(progress, decisions, answers, key_id)
    kept_there = {"answers": [item for items in answers.values() for item in items], "notes": notes}
    if answers or notes:
        patches[_conversation_in(progress.original) or f"response {reply.get('id')}"] = kept_there
    if progress.earlier and progress.is_streamed:  # The stream began with the first round's id.
        patches[f"response {progress.earlier[0].reply.get('id')}"] = kept_there | {"previous": reply.get("id")}
        patches[f"{CONTINUED} {progress.earlier[0].reply.get('id')}"] = {"in": reply.get("id")}
    return patches


def _for_a_resent_history(
    progress: Progress, decisions: list[Decision], answers: dict[str, list[Json]], key_id: int
) -> dict[str, Json]:
    *_, context = context_digests(key_id, progress.original, input_of(progress.original))
    patches, unplaced, reply = dict[str, Json](), list[Json](), progress.reply or {}

    def patch(item: Json, **changes: object) -> None:
        for anchor in _anchors_of(item, context):
            patches[anchor] = patches.get(anchor, {}) | changes

    rounds = [*((each.reply, each.answers, progress.is_streamed) for each in progress.earlier), (reply, answers, True)]
    held = [each.call for each in decisions if each.shown and progress.is_streamed]
    for each, answered, was_shown in rounds:
        for before, item in pairwise([{}, *output_of(each)]):
            call, follows_reasoning = call_in(item), was_shown and before.get("type") == "reasoning"
            if call and call.call_id in answered and follows_reasoning:
                patch(before, after=[item, *answered[call.call_id]])
            elif call and call.call_id in answered:
                # With its id, the service would look for the reasoning that came before it.
                unplaced += [item if "call_id" not in item else _without_id(item), *answered[call.call_id]]
            elif call and call in held and follows_reasoning and item is not output_of(each)[-1]:
                patch(before, successor=call.call_id)  # What came after it was shown first.
    shown = {id(each.call.item): each.shown for each in decisions}
    compactions = [item for item in output_of(reply) if item.get("type") == "compaction"]
    if unplaced and compactions:  # The service ignores whatever comes before one.
        patch(compactions[-1], after=unplaced)
    elif unplaced and (first := next(filter(None, (shown.get(id(item), item) for item in output_of(reply))), None)):
        patch(first, before=unplaced)
    for decision in decisions:
        if decision.shown and decision.note:
            patch(decision.shown, notes={decision.call.call_id: decision.note})
    return patches


def anchors(request: Json, key_id: int) -> Iterator[str]:
    yield from filter(None, [_conversation_in(request), _previous_in(request)])
    items = input_of(request)
    for item, context in zip(items, context_digests(key_id, request, items), strict=False):
        yield from _anchors_of(item, context)


def for_upstream(request: Json, patches: Mapping[str, Json], key_id: int) -> Json:
    if not patches:
        return request
    kept_there = patches.get(_conversation_in(request)) or patches.get(_previous_in(request)) or {}
    items, notes, amended = input_of(request), dict(kept_there.get("notes", {})), list[Json]()
    given = {_identity(item) for item in items if is_provider_call_id(text(item.get("call_id")))}
    amended += [item for item in kept_there.get("answers", ()) if _identity(item) not in given]
    moved, told = set[int](), list[Json]()
    for place, (item, context) in enumerate(zip(items, context_digests(key_id, request, items), strict=False)):
        patch = next((patches[anchor] for anchor in _anchors_of(item, context) if anchor in patches), {})
        notes |= patch.get("notes", {})
        if text(item.get("type")).endswith("_output") and (note := notes.pop(with_call_id(item).get("call_id"), "")):
            item, more = _with_note(item, note)
            told += more
        amended += [*patch.get("before", ()), *[item] * (place not in moved), *patch.get("after", ())]
        if successor := patch.get("successor"):
            later = [at for at in range(place + 1, len(items)) if items[at].get("call_id") == successor][:1]
            amended += [items[at] for at in later]
            moved.update(later)
        if told and not (place + 1 < len(items) and text(items[place + 1].get("type")).endswith("_output")):
            amended, told = amended + told, []
    previous = {"previous_response_id": kept_there["previous"]} if "previous" in kept_there else {}
    return request | previous | {"input": amended}


def _with_note(output: Json, note: str) -> tuple[Json, list[Json]]:
    if isinstance(output.get("output"), str):
        return output | {"output": f"{note}\n\n{output['output']}"}, []
    return output, [instruction(f"About the call {output.get('call_id')}: {note}")]


def _anchors_of(item: Json, context: str) -> Iterator[str]:
    """Yield each anchor by which an item can be recognised.

    Applications resend an item with its id, without it, or as a mere reference to it.
    """
    kind, call_id = text(item.get("type")), text(item.get("call_id"))
    if kind.endswith(("_output", "_response")) or item.get("role") in ("user", "system", "developer"):
        return
    if id := text(item.get("id")):
        yield f"item {id} {context * (len(id) < 24)}"
    if sealed := text(item.get("encrypted_content")):
        yield f"sealed {sealed}"
    elif is_provider_call_id(call_id):
        yield f"call {call_id}"
    elif call_id:
        yield f"call {context} {exact_json.canonical([call_id, item.get('name'), parsed(item.get('arguments'))])}"
    elif item.get("role") == "assistant":
        yield f"said {context} {joined_text(item.get('content'))}"


def _conversation_in(request: Json) -> str:
    id = text(request.get("conversation")) or text(mapping(request.get("conversation")).get("id"))
    return id and f"{CONVERSATION} {id}"


def _previous_in(request: Json) -> str:
    return (id := text(request.get("previous_response_id"))) and f"response {id}"


def _identity(item: Json) -> tuple[str, str]:
    return text(item.get("type")), text(item.get("call_id"))


def _without_id(item: Json) -> Json:
    return {name: value for name, value in item.items() if name != "id"}
