"""OpenAI's Agents API: its events and saved objects as facts.

Real recordings fail the SDK's own validation, so this reads by the `type` string and trusts no field to be there.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.facts import (
    ENDED,
    Fact,
    ItemObserved,
    NoteObserved,
    RequiredAction,
    SessionFacts,
    SessionObserved,
    SpendLimit,
    Stage,
    SubagentFacts,
    SubagentObserved,
    TurnFacts,
    TurnObserved,
)
from sessions.domain.lenient import digest, identifier, label, mapping, sequence, text, whole_number
from sessions.domain.notes import RESET, Artifact, DesiredOutcome, Evaluation, NoteKind, Notice
from sessions.domain.records import Record
from sessions.domain.rows import AGENTS_API
from sessions.domain.steps import BROWSER, qualified
from sessions.domain.times import from_epoch
from sessions.formats import openai_common, traces
from sessions.formats.base import Format
from sessions.formats.openai_blocks import joined_text
from sessions.formats.openai_common import observed_item, read_agent, read_environment, read_error, read_usage

_SESSION_PROGRESS = ("in_progress", "requires_action", "idle", "budget_reached", "expired", "failed")
_TURN_PROGRESS = ("queued", "in_progress", "waiting", "completed", "cancelled", "failed")
_ITEM_PROGRESS = ("in_progress", "incomplete", "completed", "failed")
_EVALUATION_PROGRESS = ("queued", "in_progress", "interrupted", "failed", "completed")

_SESSION_EVENTS = {"created", *_SESSION_PROGRESS}
_TEXT_EVENTS = {  # the item's type, and the field that holds the text
    "turn.output_text.delta": ("message", "delta"),
    "turn.output_text.done": ("message", "text"),
    "turn.reasoning_summary_text.delta": ("reasoning", "delta"),
    "turn.reasoning_summary_text.done": ("reasoning", "text"),
    "agent.output.command_execution_output.delta": ("command_execution", "delta"),
}
IGNORED = {
    **{
        f"turn.{part}.{step}": "The finished item says the same."
        for part in ("content_part", "reasoning_summary_part")
        for step in ("added", "done")
    },
    **dict.fromkeys(("outcome.set", "outcome.cleared"), "It has only an id, and the session has the outcome itself."),
    "keepalive": "It only keeps the connection open.",
}
"""Events that are stored and add nothing to the tree, and why."""
_ENVIRONMENT_STATES = {"pending", "ready", "connected", "disconnected", "suspended", "expired"}
_SHOWN_AS_THEY_ARE = ("review", "spend_control", "outcome", "prompt_cache_options")
_AUTO_REVIEW = "OpenAI's automatic review was on. Its tokens cost extra, and are not reported."
_MAX_MINUTES = 10**8


def recognises(body: Json) -> bool:
    kind = text(body.get("object")) or text(body.get("type"))
    if _is_ours(kind) or ("outcome_id" in body and not kind):
        return True
    if not kind or "object" in body:
        return False
    if kind == "error":
        return "event_id" in body or "error" in body
    # An event or an item of a type that is new.
    about = (text(mapping(body.get(name)).get("object")) for name in ("session", "turn", "subagent"))
    return {"event_id", "session_id"} <= body.keys() or "turn_id" in body or any(map(_is_ours, about))


def _is_ours(kind: str) -> bool:
    return kind.startswith("agent.")


def is_event(body: Json) -> bool:
    return "event_id" in body and ((kind := text(body.get("type"))).startswith("agent.") or kind == "error")


def session_of(body: Json) -> str:
    if body.get("object") == "agent.session":
        return text(body.get("id"))
    return (
        text(body.get("session_id"))
        or text(mapping(body.get("session")).get("id"))
        or text(mapping(body.get("subagent") or body.get("turn")).get("session_id"))
    )


def oldest_first(page: list[Any]) -> list[Any]:
    """A page does not say which way it runs, but a turn starts with its request and ends with its answer."""
    backwards = 0
    for _, group in groupby(map(mapping, page), key=lambda item: item.get("turn_id")):
        items = list(group)
        backwards += (items[-1].get("role") == "user") + (items[0].get("phase") == "final_answer")
        backwards -= (items[0].get("role") == "user") + (items[-1].get("phase") == "final_answer")
    return page[::-1] if backwards > 0 else page


def read_facts(record: Record) -> Iterable[Fact]:
    body = record.body
    if body.get(openai_common.REWRITTEN):
        return []
    match body.get("object"):
        case None if "type" not in body:
            return [_evaluation(body)]
        case None if "event_id" not in body and "turn_id" in body and "." not in text(body["type"]):
            return [_item(body)]
        case None:
            return _event(body)
        case "agent.session":
            return [_session(body), *_outcome(body)]
        case "agent.session.turn":
            return [_turn(body)]
        case "agent.session.subagent":
            return [_subagent(body)]
        case "agent.session.artifact":
            size, turn_id = whole_number(body.get("size_bytes"), 2**63), identifier(body.get("turn_id")) or None
            artifact = Artifact(path=text(body.get("path")) or None, size_bytes=size, turn_id=turn_id)
            return [NoteObserved(NoteKind.ARTIFACT, _key(body), artifact)]
        case "agent.session.trace":
            return traces.read_facts(body)
        case other:
            return [openai_common.unknown_type(other)]


def _event(event: Json) -> Iterator[Fact]:
    kind = text(event["type"]).removeprefix("agent.session.")
    family, _, step = kind.partition(".")
    if kind in _TEXT_EVENTS:
        yield from openai_common.streamed_text(event, event.get("turn_id"), *_TEXT_EVENTS[kind])
    elif kind in ("turn.item.added", "turn.item.done") and mapping(event.get("item")):
        item, index = {"turn_id": event.get("turn_id")} | event["item"], whole_number(event.get("output_index"))
        yield _item(item, done=step == "item.done", streamed=True, output_index=index)
    elif family == "turn" and step in ("created", *_TURN_PROGRESS) and mapping(event.get("turn")):
        yield _turn({"id": event.get("turn_id")} | event["turn"], event)
    elif kind in _SESSION_EVENTS:
        stated = {} if kind == "created" else {"status": kind}
        yield _session(mapping(event.get("session")) | stated, announced=kind == "created")
        yield from _outcome(mapping(event.get("session")))
        if kind == "budget_reached":
            message = "The session reached its budget at OpenAI, which paused it."
            yield NoteObserved(NoteKind.BUDGET, _key(event, "event_id"), Notice(message=message))
    elif family == "subagent" and mapping(event.get("subagent")):
        yield _subagent(event["subagent"], announced=step == "created")
    elif kind.startswith("outcome.evaluation.") and mapping(event.get("evaluation")):
        yield _evaluation({"turn_id": event.get("turn_id")} | event["evaluation"])
    elif family == "environment" and step in _ENVIRONMENT_STATES:
        yield SessionObserved(SessionFacts(settings={"environment_status": step}))
    elif kind not in IGNORED:
        yield _notice(kind, event)


def _notice(kind: str, event: Json) -> NoteObserved:
    key, note_kind = _key(event, "event_id"), NoteKind.NOTICE
    if kind == "error":
        message = read_error(event.get("error")) or "The service reported an error."
    elif kind == "environment.failed":
        note_kind = NoteKind.ENVIRONMENT_FAILURE
        message = read_error(mapping(event.get("environment")).get("error")) or "No cause was given."
    elif kind == "environment.reset":
        key = f"{RESET}{whole_number(event.get('reset_count'))}"
        message = "The sandbox was reset and its files were lost."
    elif kind == "budget_consumed_percentage":
        note_kind = NoteKind.BUDGET
        message = f"The session passed {whole_number(event.get('threshold_percentage'))}% of its budget at OpenAI."
    else:
        return openai_common.unknown_type(event["type"])
    return NoteObserved(note_kind, key, Notice(message=message, turn_id=identifier(event.get("turn_id")) or None))


def _session(session: Json, *, announced: bool = False) -> SessionObserved:
    status, agent, environment = session.get("status"), session.get("agent"), session.get("environment")
    metadata, control, waiting = session.get("metadata"), session.get("spend_control"), session.get("required_actions")
    facts = SessionFacts(
        status=text(status) or None,
        error=read_error(session.get("error")),
        created_at=from_epoch(session.get("created_at")),
        last_active_at=from_epoch(session.get("last_active_at")),
        agent=read_agent(agent) if isinstance(agent, dict) else None,
        environment=read_environment(environment) if isinstance(environment, dict) else None,
        metadata=metadata if isinstance(metadata, dict) else None,
        metadata_reported=True,
        usage=read_usage(session.get("usage")),
        required_actions=None if waiting is None else tuple(required_actions(waiting)),
        cache_ttl=_cache_ttl(session),
        expires_after_minutes=whole_number(mapping(session.get("expires_after")).get("minutes"), _MAX_MINUTES),
        spend_limit=_spend_limit(control) if isinstance(control, dict) else None,
        settings={name: session.get(name) for name in _SHOWN_AS_THEY_ARE},
        unpriced=(_AUTO_REVIEW,) if session.get("review") == "auto_review" else None,
    )
    stage = Stage.FINAL if status in ("failed", "expired") else Stage.ANNOUNCED if announced else Stage.UNDER_WAY
    return SessionObserved(facts, stage=stage, progress=_progress(status, _SESSION_PROGRESS))


def _outcome(session: Json) -> Iterator[NoteObserved]:
    if id := identifier((outcome := mapping(session.get("outcome"))).get("id")):
        yield NoteObserved(NoteKind.OUTCOME, id, DesiredOutcome(model=label(outcome.get("model")) or None))


def _spend_limit(control: Json) -> SpendLimit:
    return SpendLimit(whole_number(control.get("limit")), whole_number(control.get("consumed")))


def _cache_ttl(body: Json) -> str | None:
    return text(mapping(body.get("prompt_cache_options")).get("ttl")) or None


def required_actions(listed: Any) -> Iterator[RequiredAction]:
    for action in map(mapping, sequence(listed)):
        request, turn_id = mapping(action.get("request")), identifier(action.get("turn_id"))
        if not (id := identifier(action.get("call_id") or action.get("request_id"))):
            continue
        match request.get("type") or action.get("type"):
            case "function_call":
                tool = identifier(qualified(text(action.get("namespace")), text(action.get("name"))))
                yield RequiredAction("function", id, turn_id, tool, action.get("arguments"))
            case "mcp_tool_call":
                tool = identifier(f"{text(request.get('server_label'))}/{text(request.get('name'))}")
                yield RequiredAction("mcp", id, turn_id, tool, request.get("arguments"), text(request.get("message")))
            case "browser_origin_access":
                arguments = {"origin": request.get("origin"), "sign_in": False}
                yield RequiredAction("browser_origin", id, turn_id, BROWSER, arguments, text(request.get("reason")))
            case "browser_authentication":
                asks_for = [mapping(each).get("label") for each in sequence(request.get("fields"))]
                arguments = {"origin": request.get("credential_origin"), "sign_in": True, "fields": asks_for}
                yield RequiredAction("browser_sign_in", id, turn_id, BROWSER, arguments, text(request.get("reason")))


def _turn(turn: Json, event: Json | None = None) -> TurnObserved:
    status = turn.get("status")
    facts = TurnFacts(
        status=text(status) or None,
        error=read_error(turn.get("error")),
        created_at=from_epoch(turn.get("created_at")),
        started_at=from_epoch(turn.get("started_at")),
        completed_at=from_epoch(turn.get("completed_at")),
        subagent_id=identifier(turn.get("subagent_id")) or None,
        usage=read_usage(turn.get("usage")),
        own_usage=read_usage(event.get("usage")) if event else None,
        cache_ttl=_cache_ttl(turn),
        streamed=True if event else None,
    )
    stage = Stage.FINAL if status in ENDED else Stage.ANNOUNCED if status == "queued" else Stage.UNDER_WAY
    return TurnObserved(_key(turn), facts, stage=stage, progress=_progress(status, _TURN_PROGRESS))


def _subagent(subagent: Json, *, announced: bool = False) -> SubagentObserved:
    facts = SubagentFacts(
        status=text(subagent.get("status")) or None,
        name=text(subagent.get("name")) or None,
        parent_id=identifier(subagent.get("parent_agent_id")) or None,
        instructions=joined_text(subagent.get("instructions")) or None,
        opened_at=from_epoch(subagent.get("opened_at")),
        closed_at=from_epoch(subagent.get("closed_at")),
        usage=read_usage(subagent.get("usage")),
    )
    # Closing is not final, because a closed subagent can resume.
    stage = Stage.ANNOUNCED if announced else Stage.UNDER_WAY
    return SubagentObserved(_key(subagent), facts, stage=stage, progress=int(facts.status == "closed"))


def _item(item: Json, *, done: bool = False, **more: Any) -> ItemObserved:
    status = item.get("status")
    stage = Stage.FINAL if done or status != "in_progress" else Stage.UNDER_WAY
    return observed_item(_key(item), item, stage, progress=_progress(status, _ITEM_PROGRESS), **more)


def _evaluation(evaluation: Json) -> NoteObserved:
    status = evaluation.get("status")
    facts = Evaluation(
        turn_id=identifier(evaluation.get("turn_id")) or None,
        status=text(status) or None,
        verdict=text(evaluation.get("verdict")) or None,
        feedback=text(evaluation.get("feedback")) or None,
        error=read_error(evaluation.get("error")),
        iteration=whole_number(evaluation.get("iteration")),
        outcome_id=identifier(evaluation.get("outcome_id")) or None,
        usage=read_usage(evaluation.get("usage")),
    )
    stage = Stage.FINAL if status in _EVALUATION_PROGRESS[2:] else Stage.UNDER_WAY
    progress = _progress(status, _EVALUATION_PROGRESS)
    return NoteObserved(NoteKind.EVALUATION, _key(evaluation), facts, stage=stage, progress=progress)


def _key(body: Json, field: str = "id") -> str:
    """A saved message may have no id, and is then known by its content."""
    return identifier(body.get(field)) or f"unnamed_{digest(exact_json.canonical(body)).hex()[:24]}"


def _progress(status: Any, order: tuple[str, ...]) -> int:
    return order.index(status) if status in order else -1


def _objection(body: Json) -> str | None:
    nameless = body.get("object") == "agent.session.trace" and not text(body.get("id"))
    return "This trace names no turn." if nameless else None


FORMAT = Format(
    name=AGENTS_API,
    title="Agents API",
    recognises=recognises,
    facts=read_facts,
    session_of=session_of,
    identity=lambda record: text(record.body.get("event_id")),
    objection=_objection,
    summary=openai_common.summary,
    deltas=openai_common.deltas,
    ends_deltas_of=openai_common.ends_deltas_of,
    item_of=openai_common.item_of,
    turn_of=lambda body: identifier(body.get("turn_id")),
)
