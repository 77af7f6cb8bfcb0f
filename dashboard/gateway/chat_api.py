"""Chat Completions as a `Dialect`. Every request resends its history, so that is where amendments go."""

import secrets
import time
from collections.abc import Iterator, Mapping

from dashboard.gateway.amendments import context_digests
from dashboard.gateway.calls import Decision
from dashboard.gateway.chat_messages import as_history, as_shown, calls_in, choices_in
from dashboard.gateway.chat_relay import ChatRelay, id_of
from dashboard.gateway.dialect import Dialect
from dashboard.gateway.progress import Progress
from sessions.domain import exact_json
from sessions.domain.call_ids import is_provider_call_id
from sessions.domain.exact_json import Json, parsed
from sessions.domain.lenient import mapping, sequence, text
from sessions.formats.chat_messages import tool_calls_in
from sessions.formats.openai_blocks import joined_text


def as_record(reply: Json) -> Json:
    return reply | {"object": "chat.completion"}


def failure(request: Json, error: Json, may_be_billed: bool) -> Json:
    usage = None if may_be_billed else {"prompt_tokens": 0, "completion_tokens": 0}
    about = {
        "id": f"chatcmpl-failed{secrets.token_hex(12)}",
        "model": request.get("model"),
        "created": int(time.time()),
    }
    return about | {"choices": [], "error": error, "usage": usage}


def next_request(progress: Progress, answers: dict[str, list[Json]]) -> Json:
    request = progress.request
    # A choice that forces a call would only bring the same call again.
    forced = {name: "auto" for name in ("tool_choice", "function_call") if request.get(name) not in (None, "none")}
    return request | forced | {"messages": [*_messages_in(request), *as_history(progress.reply or {}, answers)]}


def amendments(progress: Progress, decisions: list[Decision], key_id: int) -> dict[str, Json]:
    """Return what later requests must have added, by anchor.

    The message that the application saw stands for all that the model really said and was told.
    """
    reply, answers = progress.reply or {}, {each.call.call_id: each.answers for each in decisions if not each.shown}
    notes = {each.call.call_id: each.note for each in decisions if each.note}
    if not (answers or notes or progress.earlier) or not choices_in(reply):
        return {}
    instead = [message for each in progress.earlier for message in as_history(each.reply, each.answers)]
    shown = mapping(choices_in(as_shown(reply, decisions))[0].get("message"))
    if progress.is_streamed:
        said = (text(message.get("content")) for message in (*instead, shown) if message.get("role") == "assistant")
        shown |= {"content": "".join(said)}
    *_, context = context_digests(key_id, progress.original, _messages_in(progress.original))
    return {_anchor_of(shown, context): {"instead": instead + as_history(reply, answers), "notes": notes}}


def anchors(request: Json, key_id: int) -> Iterator[str]:
    messages = _messages_in(request)
    return filter(None, map(_anchor_of, messages, context_digests(key_id, request, messages)))


def for_upstream(request: Json, patches: Mapping[str, Json], key_id: int) -> Json:
    if request.get("stream") is True:
        request = request | {"stream_options": mapping(request.get("stream_options")) | {"include_usage": True}}
    if not patches:
        return request
    messages, amended, notes = _messages_in(request), list[Json](), dict[str, str]()
    for message, context in zip(messages, context_digests(key_id, request, messages), strict=False):
        if patch := patches.get(_anchor_of(message, context)):
            amended += patch["instead"]
            notes = dict(patch["notes"])
        elif message.get("role") in ("tool", "function") and (note := notes.pop(_answered_by(message), "")):
            amended.append(message | {"content": f"{note}\n\n{joined_text(message.get('content'))}"})
        else:
            amended.append(message)
    return request | {"messages": amended}


def _answered_by(result: Json) -> str:
    return text(result.get("tool_call_id")) or "call_0"


def _anchor_of(message: Json, context: str) -> str:
    if message.get("role") != "assistant":
        return ""
    calls = tool_calls_in(message)
    if calls and is_provider_call_id(calls[0]["id"]):
        return f"call {calls[0]['id']}"
    functions = (mapping(each.get("function") or each.get("custom")) for each in calls)
    made = [[each.get("name"), parsed(each.get("arguments")), each.get("input")] for each in functions]
    return f"said {context} {exact_json.canonical([joined_text(message.get('content')).strip(), made])}"


def _messages_in(request: Json) -> list[Json]:
    return list(map(mapping, sequence(request.get("messages"))))


DIALECT = Dialect(
    path="chat/completions",
    relay_to=ChatRelay,
    anchors=anchors,
    for_upstream=for_upstream,
    amendments=amendments,
    id_of=id_of,
    as_record=as_record,
    failure=failure,
    calls_in=calls_in,
    as_shown=as_shown,
    next_request=next_request,
)
