"""OpenAI's Agents API: its events and saved objects as facts.

Real recordings fail the SDK's own validation, so this reads by the `type` string and trusts no field to be there.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.facts import (
    MAX_TOKENS,
    Fact,
    ItemSeen,
    NoteKind,
    NoteSeen,
    SessionSeen,
    Stage,
    SubagentSeen,
    TextStreamed,
    TurnSeen,
    Usage,
)
from sessions.domain.lenient import digest, identifier, label, mapping, text, whole_number
from sessions.domain.times import from_epoch
from sessions.formats import reports, traces
from sessions.formats.openai_items import joined_text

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
_RESTATING_EVENTS = {
    *(f"turn.{part}.{step}" for part in ("content_part", "reasoning_summary_part") for step in ("added", "done")),
    "outcome.set",
    "outcome.cleared",
}
_ENVIRONMENT_STATES = {"pending", "ready", "connected", "disconnected", "suspended", "expired"}


def is_event(body: Json) -> bool:
    kind = text(body.get("type"))
    return "event_id" in body and (kind.startswith("agent.") or kind == "error")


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


def read_facts(body: Json) -> Iterator[Fact]:
    match body.get("object"):
        case "agent.session":
            yield _session(body)
        case "agent.session.turn":
            yield _turn(body)
        case "agent.session.subagent":
            yield _subagent(body)
        case "agent.session.artifact":
            fields = {"path": body.get("path"), "size_bytes": body.get("size_bytes"), "turn_id": body.get("turn_id")}
            yield NoteSeen(_key(body), fields, kind=NoteKind.ARTIFACT)
        case "agent.session.trace":
            yield from traces.read_facts(body)
        case None if body.get("type") in reports.TYPES:
            yield from reports.read_facts(body)
        case None if "type" not in body:
            yield _evaluation(body)
        case None if "turn_id" in body and "event_id" not in body and "." not in text(body["type"]):
            yield _item(body)
        case None:
            yield from _event(body)
        case other:
            yield _unknown(other)


def _event(event: Json) -> Iterator[Fact]:
    kind = text(event["type"]).removeprefix("agent.session.")
    family, _, step = kind.partition(".")
    if kind in _TEXT_EVENTS:
        yield from _streamed_text(event, *_TEXT_EVENTS[kind])
    elif kind in ("turn.item.added", "turn.item.done") and mapping(event.get("item")):
        seen = _item({"turn_id": event.get("turn_id")} | event["item"], done=step == "item.done")
        seen.streamed, seen.output_index = True, whole_number(event.get("output_index"))
        yield seen
    elif family == "turn" and step in ("created", *_TURN_PROGRESS) and mapping(event.get("turn")):
        turn = _turn({"id": event.get("turn_id")} | event["turn"])
        turn.fields |= {"own_usage": read_usage(event.get("usage")), "streamed": True}
        yield turn
    elif kind in _SESSION_EVENTS:
        stated = {} if kind == "created" else {"status": kind}
        yield _session(mapping(event.get("session")) | stated, announced=kind == "created")
        if kind == "budget_reached":
            message = "The session reached its budget at OpenAI, which paused it."
            yield NoteSeen(_key(event, "event_id"), {"message": message}, kind=NoteKind.BUDGET)
    elif family == "subagent" and mapping(event.get("subagent")):
        yield _subagent(event["subagent"], announced=step == "created")
    elif kind.startswith("outcome.evaluation.") and mapping(event.get("evaluation")):
        yield _evaluation({"turn_id": event.get("turn_id")} | event["evaluation"])
    elif family == "environment" and step in _ENVIRONMENT_STATES:
        yield SessionSeen("", {"environment_status": step})
    elif kind not in _RESTATING_EVENTS:
        yield _notice(kind, event)


def _notice(kind: str, event: Json) -> NoteSeen:
    key, note_kind = _key(event, "event_id"), NoteKind.NOTICE
    if kind == "error":
        message = read_error(event.get("error")) or "The service reported an error."
    elif kind == "environment.failed":
        note_kind = NoteKind.ENVIRONMENT_FAILURE
        message = read_error(mapping(event.get("environment")).get("error")) or "No cause was given."
    elif kind == "environment.reset":
        key, message = (
            f"reset {whole_number(event.get('reset_count'))}",
            "The sandbox was reset and its files were lost.",
        )
    elif kind == "budget_consumed_percentage":
        note_kind = NoteKind.BUDGET
        message = f"The session passed {whole_number(event.get('threshold_percentage'))}% of its budget at OpenAI."
    else:
        return _unknown(event["type"])
    return NoteSeen(key, {"message": message, "turn_id": event.get("turn_id")}, kind=note_kind)


def _unknown(kind: Any) -> NoteSeen:
    return NoteSeen(identifier(kind), {"type": label(kind)}, kind=NoteKind.UNKNOWN)


def _session(session: Json, *, announced: bool = False) -> SessionSeen:
    status = session.get("status")
    kept = ("agent", "environment", "metadata", "spend_control", "outcome", "prompt_cache_options", "expires_after")
    fields = {name: session[name] for name in kept if isinstance(session.get(name), dict)} | {
        "status": text(status) or None,
        "error": read_error(session.get("error")),
        "review": session.get("review"),
        "required_actions": session.get("required_actions"),
        "usage": read_usage(session.get("usage")),
        **_times(session, "created_at", "last_active_at"),
    }
    stage = Stage.FINAL if status in ("failed", "expired") else Stage.ANNOUNCED if announced else Stage.UNDER_WAY
    return SessionSeen("", fields, stage, _progress(status, _SESSION_PROGRESS))


def _turn(turn: Json) -> TurnSeen:
    status = turn.get("status")
    fields = {
        "status": text(status) or None,
        "subagent_id": identifier(turn.get("subagent_id")) or None,
        "error": read_error(turn.get("error")),
        "usage": read_usage(turn.get("usage")),
        "cache_ttl": mapping(turn.get("prompt_cache_options")).get("ttl"),
        **_times(turn, "created_at", "started_at", "completed_at"),
    }
    stage = Stage.FINAL if status in _TURN_PROGRESS[3:] else Stage.ANNOUNCED if status == "queued" else Stage.UNDER_WAY
    return TurnSeen(_key(turn), fields, stage, _progress(status, _TURN_PROGRESS))


def _subagent(subagent: Json, *, announced: bool = False) -> SubagentSeen:
    fields = {
        "status": text(subagent.get("status")) or None,
        "name": text(subagent.get("name")) or None,
        "parent_id": identifier(subagent.get("parent_agent_id")) or None,
        "instructions": joined_text(subagent.get("instructions")) or None,
        "usage": read_usage(subagent.get("usage")),
        **_times(subagent, "opened_at", "closed_at"),
    }
    # Closing is not final, because a closed subagent can resume.
    stage = Stage.ANNOUNCED if announced else Stage.UNDER_WAY
    return SubagentSeen(_key(subagent), fields, stage, progress=fields["status"] == "closed")


def _item(item: Json, *, done: bool = False) -> ItemSeen:
    status = item.get("status")
    final = done or status != "in_progress"
    return ItemSeen(_key(item), item, Stage.FINAL if final else Stage.UNDER_WAY, _progress(status, _ITEM_PROGRESS))


def _streamed_text(event: Json, item_type: str, field: str) -> Iterator[Fact]:
    if key := identifier(event.get("item_id")):
        implied = {"type": item_type, "turn_id": event.get("turn_id"), "status": "in_progress"}
        yield ItemSeen(
            key, implied, Stage.ANNOUNCED, streamed=True, output_index=whole_number(event.get("output_index"))
        )
        part = whole_number(event.get("content_index", event.get("summary_index"))) or 0
        yield TextStreamed(key, part, text(event.get(field)), whole=field == "text")


def _evaluation(evaluation: Json) -> NoteSeen:
    status = evaluation.get("status")
    fields = {name: evaluation.get(name) for name in ("turn_id", "status", "verdict", "feedback")}
    fields |= {"iteration": whole_number(evaluation.get("iteration")), "error": read_error(evaluation.get("error"))}
    stage = Stage.FINAL if status in _EVALUATION_PROGRESS[2:] else Stage.UNDER_WAY
    return NoteSeen(_key(evaluation), fields, stage, _progress(status, _EVALUATION_PROGRESS), NoteKind.EVALUATION)


def read_usage(value: Any) -> Usage | None:
    usage = mapping(value)
    read, written = (whole_number(usage.get(name), MAX_TOKENS) for name in ("input_tokens", "output_tokens"))
    if read is None or written is None:
        return None
    cached = whole_number(mapping(usage.get("input_tokens_details")).get("cached_tokens"), MAX_TOKENS) or 0
    reasoning = whole_number(mapping(usage.get("output_tokens_details")).get("reasoning_tokens"), MAX_TOKENS) or 0
    return Usage(read, min(cached, read), written, min(reasoning, written))


def _key(body: Json, field: str = "id") -> str:
    """A saved message may have no id, and is then known by its content."""
    return identifier(body.get(field)) or f"unnamed_{digest(exact_json.canonical(body)).hex()[:24]}"


def _times(body: Json, *names: str) -> Json:
    return {name: from_epoch(body.get(name)) for name in names}


def _progress(status: Any, order: tuple[str, ...]) -> int:
    return order.index(status) if status in order else -1


def read_error(error: Any) -> str | None:
    if not isinstance(error, dict):
        return text(error) or None
    code, message = text(error.get("code")), text(error.get("message"))
    return f"{message} ({code})" if message and code else message or code or None
