"""Take records out of their envelopes and list pages."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sessions.domain import exact_json, limits, times
from sessions.domain.exact_json import Json
from sessions.domain.lenient import digest, label, mapping, text, whole_number
from sessions.formats import agents_api, agents_sdk, reports, responses, traces
from sessions.formats.reader import END_OF_STREAM, Found, Refusal

TIME_KEYS = ("at", "ts", "time", "timestamp", "received_at")
PAYLOAD_KEYS = ("event", "data")
SESSION_ID = re.compile(rf"\w[\w.:@=+-]{{0,{limits.ID_LENGTH - 1}}}", re.ASCII)
SESSION_ID_RULE = f"A session id has at most {limits.ID_LENGTH} ASCII letters, digits and _.:@=+- signs."
HOW_TO_NAME_A_SESSION = "Give its session id with --session, on the import page, or as `session_id` in an envelope."


@dataclass(slots=True)
class Record:
    """One event, saved object or act, as the log keeps it."""

    body: Json
    at: int | None = None
    """When it was observed, if the sender said."""
    position: int | None = None
    """Its place in the list that it came in, oldest first."""
    turn_start: int | None = None
    """When its turn was created, if `position` counts from the first item of that turn."""
    response_id: str | None = None
    """For the Responses API, most of whose events do not say."""
    named_session: str = ""
    """The session that the sender puts a response in. It joins sessions, and is not logged with the record."""

    def fingerprint(self) -> bytes:
        """Equal for two records of a stream exactly when one repeats the other."""
        event_id, number = text(self.body.get("event_id")), whole_number(self.body.get("sequence_number"))
        if self.response_id and number is not None:
            event_id = f"{self.response_id} {number}"
        return digest(f"id {event_id}" if event_id else f"at {self.at} {exact_json.canonical(self.body)}")[:16]


@dataclass(slots=True)
class Arrival:
    """A record on its way in. `session_id` is empty for an item that only its turn can place."""

    line: int
    session_id: str
    record: Record
    zone_assumed: bool = False


def unwrap(found: Found, default_session: str = "", last_response: str = "") -> Iterator[Arrival | Refusal]:
    """`last_response` is that of the Responses record before this one in the same capture."""
    payload = _payload(found.value)
    if not _is_record(payload) and END_OF_STREAM in map(payload.get, PAYLOAD_KEYS):
        return
    envelope = {} if payload is found.value else found.value
    stated = next((envelope[key] for key in TIME_KEYS if envelope.get(key) not in (None, "")), None)
    try:
        at, zoned = (None, True) if stated is None else times.parse(stated)
    except ValueError:
        shown = label(exact_json.dumps(stated), 40)
        yield Refusal(found.line, f"The time {shown} is not ISO 8601, or epoch seconds or milliseconds.")
        return

    listed, listing = _is_page(payload), mapping(envelope.get("listing"))
    turn_start = times.from_epoch(listing.get("turn_created_at")) if listed else None
    bodies = (
        [payload] if not listed else agents_api.oldest_first(payload["data"]) if turn_start is None else payload["data"]
    )
    for position, body in enumerate(bodies, whole_number(listing.get("offset")) or 0):
        session_id = agents_api.session_of(mapping(body)) or text(envelope.get("session_id")) or default_session
        if not session_id and agents_sdk.is_record(mapping(body)):
            session_id = text(body.get("trace_id")) or text(body.get("id"))
        if responses.is_record(mapping(body)):
            response_id = responses.response_named_by(body) or text(envelope.get("response_id")) or last_response
            record = Record(body, at, response_id=response_id, named_session=session_id)
            reason = _objection_to_response(record)
            yield Refusal(found.line, reason) if reason else Arrival(found.line, response_id, record, not zoned)
        elif reason := _objection(body, session_id):
            yield Refusal(found.line, reason)
        else:
            yield Arrival(found.line, session_id, Record(body, at, position if listed else None, turn_start), not zoned)


def _payload(value: Json) -> Json:
    if responses.is_record(value) and "sequence_number" in value:
        return value
    if "resourceSpans" in value:
        return traces.as_trace(value)
    for key in PAYLOAD_KEYS:
        inner = value.get(key)
        if isinstance(inner, str) and inner.startswith("{"):
            inner = _decoded(inner)
        elif "resourceSpans" in mapping(inner):
            return traces.as_trace(mapping(inner))
        elif isinstance(inner, list) and not _is_record(value):
            inner = {"object": "list", "data": inner}
        # An event of an unknown type may have a `data` field of its own, and is no envelope.
        if _is_record(inner) and not (agents_api.is_event(value) and mapping(inner).get("type") != value["type"]):
            return mapping(inner)
    return value


def _decoded(source: str) -> Any:
    """Loggers that save a server-sent event's `data` field leave it as a string."""
    try:
        value = exact_json.loads(source)
    except (ValueError, RecursionError):
        return None
    return value if exact_json.depth(value) <= limits.NESTING else None


def _is_record(value: Any) -> bool:
    return isinstance(value, dict) and bool(
        text(value.get("type")) or text(value.get("object")) or "outcome_id" in value
    )


def _is_page(value: Json) -> bool:
    return value.get("object") == "list" and isinstance(value.get("data"), list)


def _objection_to_response(record: Record) -> str | None:
    if not record.response_id:
        return "The event follows no `response.created`. Give its response's id as `response_id` in an envelope."
    names = filter(None, [record.response_id, record.named_session, *responses.predecessors(record.body)])
    odd = next((name for name in names if not SESSION_ID.fullmatch(name)), None)
    return odd and f"{label(odd, 40)!r} is refused. {SESSION_ID_RULE}"


def _objection(body: Any, session_id: str) -> str | None:
    if not _is_record(body):
        if message := text(mapping(mapping(body).get("error")).get("message")):
            return f"This is an error reply from the API, not a record: {label(message)}"
        return "This is not an event or a saved object: it has no `type` or `object` field."
    if body.get("type") in reports.TYPES and (problem := reports.objection(body)):
        return problem
    if body.get("object") == "agent.session.trace" and not text(body.get("id")):
        return "This trace names no turn."
    if session_id:
        return None if SESSION_ID.fullmatch(session_id) else f"{label(session_id, 40)!r} is refused. {SESSION_ID_RULE}"
    return None if text(body.get("turn_id")) else "The record names no session. " + HOW_TO_NAME_A_SESSION
