"""OpenAI's Responses API: its events, responses and compactions as facts, and the requests that a client reports."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any

from sessions.domain.exact_json import Json
from sessions.domain.facts import (
    IN_CONVERSATION,
    Fact,
    ItemObserved,
    ModelRequest,
    NoteObserved,
    SessionFacts,
    SessionObserved,
    Stage,
    TurnFacts,
    TurnObserved,
)
from sessions.domain.lenient import identifier, label, mapping, sequence, text, whole_number
from sessions.domain.notes import Artifact, NoteKind, Notice
from sessions.domain.records import Record
from sessions.domain.rows import RESPONSES
from sessions.domain.times import from_epoch
from sessions.formats import openai_common
from sessions.formats.base import Format, History
from sessions.formats.openai_common import (
    observed_item,
    read_agent,
    read_cache_writes,
    read_environment,
    read_error,
    read_skills,
    read_usage,
)

REQUEST, COMPACTION = "watchbill.request", "response.compaction"
_PROGRESS = ("queued", "in_progress", "completed", "incomplete", "cancelled", "failed")
_RUN_BY_THE_APPLICATION = (
    "function_call",
    "custom_tool_call",
    "shell_call",
    "local_shell_call",
    "computer_call",
    "apply_patch_call",
    "mcp_approval_request",
)
_TEXT_EVENTS = {  # the item's type, and the field that holds the text
    "response.output_text.delta": ("message", "delta"),
    "response.output_text.done": ("message", "text"),
    "response.reasoning_summary_text.delta": ("reasoning", "delta"),
    "response.reasoning_summary_text.done": ("reasoning", "text"),
}
_RESTATING = (
    "delta",
    "added",
    "done",
    "in_progress",
    "searching",
    "interpreting",
    "generating",
    "compacting",
    "completed",
    "failed",
)


def recognises(body: Json) -> bool:
    kind = text(body.get("object")) or text(body.get("type"))
    return kind.partition(".")[0] == "response" or kind == REQUEST or (kind == "error" and "sequence_number" in body)


def response_named_by(body: Json) -> str:
    return text(_response_in(body).get("id")) or text(body.get("response_id"))


def predecessors(body: Json) -> list[str]:
    """The response and the conversation that this record says its response continues."""
    about = _response_in(body) or mapping(body.get("request"))
    conversation = about.get("conversation")
    named = text(about.get("previous_response_id")), text(conversation) or text(mapping(conversation).get("id"))
    return list(filter(None, named))


def _identity(record: Record) -> str:
    number = whole_number(record.body.get("sequence_number"))
    return text(record.body.get("event_id")) if number is None else f"{record.response_id} {number}"


def _warning(body: Json) -> str:
    in_text = isinstance(mapping(_response_in(body).get("usage")).get("input_tokens"), str)
    return "Some token counts are text, not numbers, so their cost is unknown." if in_text else ""


def read_facts(record: Record) -> Iterator[Fact]:
    body, response_id, kind = record.body, record.response_id or "", text(record.body.get("type"))
    if response := _response_in(body):
        implied = "in_progress" if kind == "response.created" else kind.removeprefix("response.")
        yield from _response(response, response_id, implied if implied in _PROGRESS else "completed")
        if "sequence_number" in body:
            yield TurnObserved(response_id, TurnFacts(streamed=True))
    elif kind == REQUEST:
        yield from _request(mapping(body.get("request")), response_id)
    elif kind.startswith("response.output_item.") and (item := mapping(body.get("item"))):
        index, done = whole_number(body.get("output_index")) or 0, kind.endswith("done")
        yield _item(item if done else item | {"status": "in_progress"}, response_id, index, done=done, streamed=True)
        yield from _traces_of(item, response_id)
    elif kind in _TEXT_EVENTS:
        yield from openai_common.streamed_text(body, response_id, *_TEXT_EVENTS[kind])
    elif kind == "error":
        notice = Notice(
            message=read_error(body.get("error") or body) or "The service reported an error.", turn_id=response_id
        )
        yield NoteObserved(NoteKind.NOTICE, identifier(f"error {response_id}"), notice)
    elif not kind.endswith(_RESTATING):
        yield openai_common.unknown_type(kind)


def _response_in(body: Json) -> Json:
    return body if body.get("object") in ("response", COMPACTION) else mapping(body.get("response"))


def _response(response: Json, id: str, implied_status: str) -> Iterator[Fact]:
    explicit, created_at = response.get("object") == COMPACTION, from_epoch(response.get("created_at"))
    status = "completed" if explicit else text(response.get("status")) or implied_status
    progress = _PROGRESS.index(status) if status in _PROGRESS else 0
    output = list(map(mapping, sequence(response.get("output"))))
    ended, awaits = progress >= 2, status == "completed" and _awaits_the_application(output)
    cause = label(mapping(response.get("incomplete_details")).get("reason")) or "no cause"
    compacted = any(item.get("type") == "compaction" for item in output)
    long_lived = mapping(response.get("prompt_cache_options")).get("ttl") == "12h"
    facts = replace(
        _setting(response),
        status="completed" if status == "incomplete" else status,
        error=f"The response was cut short ({cause})." if status == "incomplete" else read_error(response.get("error")),
        created_at=created_at,
        started_at=created_at,
        completed_at=from_epoch(response.get("completed_at")),
        awaits=awaits,
        request=ModelRequest(
            model=label(response.get("model")) or None,
            tier=label(response.get("service_tier")) or None,
            usage=read_usage(response.get("usage")),
            cache_writes=read_cache_writes(response.get("usage"), long_lived=long_lived),
            compaction="explicit" if explicit else "in_stream" if compacted else None,
        ),
    )
    yield TurnObserved(id, facts, stage=Stage.FINAL if ended else Stage.UNDER_WAY, progress=progress)
    for index, item in enumerate(output):
        # An explicit compaction repeats the messages that it keeps, which are in earlier turns.
        if not explicit or item.get("type") == "compaction":
            yield _item(item | ({"explicit": True} if explicit else {}), id, index, done=ended, turn_start=created_at)
            yield from _traces_of(item, id)
    session_status = "requires_action" if awaits else "idle" if ended else "in_progress"
    session = SessionFacts(status=session_status, last_active_at=created_at)
    if not explicit:
        metadata = mapping(response.get("metadata"))
        settings = {
            name: response.get(name) for name in ("model", "service_tier", "instructions", "tools", "reasoning")
        }
        agent = read_agent(settings | {"name": metadata.get("agent")})
        session = replace(session, agent=agent, metadata=metadata or None, metadata_reported=True)
        yield _environment(response, as_of=created_at)
    yield SessionObserved(session, progress=ended + (ended and not awaits), as_of=created_at)


def _awaits_the_application(output: list[Json]) -> bool:
    answered = {text(item.get("call_id")) for item in output if text(item.get("type")).endswith("_output")} - {""}
    return any(
        item.get("type") in _RUN_BY_THE_APPLICATION
        and text(item.get("call_id")) not in answered
        and not _container_of(item)
        for item in output
    )


def _request(request: Json, id: str) -> Iterator[Fact]:
    facts = replace(_setting(request), requested_model=label(request.get("model")) or None, has_input=True)
    yield TurnObserved(id, facts, stage=Stage.ANNOUNCED)
    yield _environment(request, as_of=None)
    new = _new_input(request.get("input"))
    for back, item in enumerate(new, 1):
        yield _item({"type": "message"} | item | {"id": f"{id}/input_{len(new) - back}"}, id, -back, done=True)


def _new_input(given: Any) -> list[Json]:
    """Last first. An application that keeps the history itself sends all of it each time, and only its end is new."""
    items = [{"role": "user", "content": given}] if isinstance(given, str) else sequence(given)
    return list(takewhile(_is_the_applications, map(mapping, reversed(items))))


def _is_the_applications(item: Json) -> bool:
    is_answer = text(item.get("type")).endswith(("_output", "_response"))
    return is_answer or item.get("role") in ("user", "developer", "system")


def _history(body: Json) -> History | None:
    given = sequence(mapping(body.get("request")).get("input")) if body.get("type") == REQUEST else []
    return History(("request", "input"), len(given) - len(_new_input(given))) if given else None


def _setting(about: Json) -> TurnFacts:
    """What a request and its response can both say of their turn."""
    sandbox = _sandbox(about)
    follows = identifier(about.get("previous_response_id")) or (IN_CONVERSATION if about.get("conversation") else None)
    memory, skills = label(sandbox.get("memory_limit")), read_skills(sandbox.get("skills"))
    return TurnFacts(follows=follows, memory=memory or None, skills=skills or None)


def _sandbox(about: Json) -> Json:
    for tool in map(mapping, sequence(about.get("tools"))):
        if tool.get("type") in ("shell", "local_shell"):
            return mapping(tool.get("environment")) or {"type": "local"}
        if tool.get("type") == "code_interpreter":
            return mapping(tool.get("container")) or {"type": "container_reference"}
    return {}


def _environment(about: Json, as_of: int | None) -> SessionObserved:
    """In the Agents API's terms. A response does not echo skills or network, so whatever names them outranks it."""
    sandbox, policy = _sandbox(about), mapping(_sandbox(about).get("network_policy"))
    environment: Json = {"type": "none" if not sandbox else "local" if sandbox.get("type") == "local" else "container"}
    environment |= {name: sandbox[name] for name in ("skills", "memory_limit") if sandbox.get(name)}
    if policy:
        access = {"disabled": "disabled", "allowlist": "restricted"}.get(text(policy.get("type")), "enabled")
        environment["network"] = {"access": access, "allowed_domains": sequence(policy.get("allowed_domains"))}
    stage = Stage.FINAL if len(environment) > 1 else Stage.UNDER_WAY if sandbox else Stage.ANNOUNCED
    return SessionObserved(SessionFacts(environment=read_environment(environment)), stage=stage, as_of=as_of)


def _item(item: Json, response_id: str, index: int, *, done: bool, **more: Any) -> ItemObserved:
    key = identifier(item.get("id")) or identifier(f"{response_id}/output_{index}")
    stage = Stage.FINAL if done else Stage.UNDER_WAY
    return observed_item(key, item | {"turn_id": response_id}, stage, output_index=index, **more)


def _traces_of(item: Json, response_id: str) -> Iterator[Fact]:
    """The container that an item ran in, and the files that it cites."""
    if container := _container_of(item):
        yield TurnObserved(response_id, TurnFacts(), container)
    for part in map(mapping, sequence(item.get("content"))):
        for cited in map(mapping, sequence(part.get("annotations"))):
            if cited.get("type") == "container_file_citation" and (file_id := identifier(cited.get("file_id"))):
                name = text(cited.get("filename"))
                artifact = Artifact(path=name if "/" in name else f"/mnt/data/{name}", turn_id=response_id)
                yield NoteObserved(NoteKind.ARTIFACT, file_id, artifact)


def _container_of(item: Json) -> str:
    return label(item.get("container_id") or mapping(item.get("environment")).get("container_id"), 180)


FORMAT = Format(
    name=RESPONSES,
    title="Responses API",
    recognises=recognises,
    facts=read_facts,
    session_of=lambda body: text(body.get("session_id")),
    identity=_identity,
    warning=_warning,
    summary=openai_common.summary,
    deltas=openai_common.deltas,
    ends_deltas_of=openai_common.ends_deltas_of,
    item_of=openai_common.item_of,
    history=_history,
    response_of=response_named_by,
    predecessors=predecessors,
)
