"""Take records out of their envelopes and list pages, and find each one's format and session."""

from collections.abc import Iterator
from typing import Any

from sessions.domain import exact_json, times
from sessions.domain.exact_json import Json
from sessions.domain.lenient import label, mapping, text, whole_number
from sessions.domain.limits import MIB, RECORD_BYTES
from sessions.domain.records import SESSION_ID, SESSION_ID_RULE, Record, response_key, shortened
from sessions.formats import agents_api, chat_completions, otlp, responses
from sessions.formats.arrivals import Arrival
from sessions.formats.base import Format
from sessions.formats.chat_chunks import CHUNK
from sessions.formats.lanes import Lanes
from sessions.formats.reader import END_OF_STREAM, Found, Refusal
from sessions.formats.registry import FORMATS, RUNTIMES, format_of, recognise

TIME_KEYS = ("at", "ts", "time", "timestamp", "received_at")
PAYLOAD_KEYS = ("event", "data")
HOW_TO_NAME_A_SESSION = "Give its session id with --session, on the import page, or as `session_id` in an envelope."


def unwrap(
    found: Found,
    default_session: str = "",
    lanes: Lanes | None = None,
    otherwise: Format | None = None,
    *,
    joins: bool = True,
) -> Iterator[Arrival | Refusal]:
    """`lanes` is that of the records before. `otherwise` is the format of a source that has only one.

    Without `joins`, the `default_session` is not given to responses and traces, which have ids of their own.
    """
    if lanes is None:
        yield from unwrap(found, default_session, lanes := Lanes(), otherwise, joins=joins)
        yield from _checked(lanes.chats.left_over())
        return
    payload = _payload(found.value)
    envelope = {} if payload is found.value else found.value
    if not envelope and END_OF_STREAM in map(payload.get, PAYLOAD_KEYS) and not _is_record(payload):
        return
    stated = _stated_time(envelope)
    try:
        at, zoned = (None, True) if stated is None else times.parse(stated)
    except ValueError:
        shown = label(exact_json.dumps(stated), 40)
        yield Refusal(found.line, f"The time {shown} is not ISO 8601, or epoch seconds or milliseconds.")
        return

    bodies, first, turn_start = [payload], None, None
    if otlp.is_export(payload):
        try:
            bodies = otlp.records_in(payload)
        except otlp.TooRepetitive as error:
            yield Refusal(found.line, str(error), past_limit=True)
            return
    elif payload.get("object") == "list" and isinstance(payload.get("data"), list):
        listing = mapping(envelope.get("listing"))
        first, turn_start = whole_number(listing.get("offset")) or 0, times.from_epoch(listing.get("turn_created_at"))
        bodies = agents_api.oldest_first(payload["data"]) if turn_start is None else payload["data"]
    for index, body in enumerate(map(mapping, bodies)):
        if "error" in body and len(body) == 1 and lanes.chats.unfinished:  # How a stream of chunks says that it failed.
            body = body | {"object": CHUNK}
        format = _format_in(lanes, envelope, body) or (otherwise if _is_record(body) else None)
        if not format:
            yield Refusal(found.line, _why_unrecognised(body))
            continue
        session_id = shortened(format.session_of(body) or text(envelope.get("session_id")))
        takes_a_name = not session_id and bool(format.response_of or format.group_of)
        session_id = session_id or default_session * (joins or not takes_a_name)
        record = Record(body, format.time_of(body) or at, format=format.name)
        if found.size > RECORD_BYTES and body.get("object") == otlp.SPAN and len(record.text) > RECORD_BYTES:
            yield Refusal(found.line, f"A span is larger than {RECORD_BYTES // MIB} MiB.", past_limit=True)
            continue
        if format.placer:
            placer = lanes.placers[format.name] = lanes.placers.get(format.name) or format.placer()
            arrivals = placer.place(Arrival(found.line, session_id, record, not zoned))
        elif format.response_of:
            own, given = format.response_of(body), response_key(text(envelope.get("response_id")))
            is_chat = format is chat_completions.FORMAT
            record.response_id = given if given and (is_chat or responses.is_mid_stream(body)) else own or given
            record.named_session = session_id
            follow = lanes.chats.follow if is_chat else lanes.follow
            arrivals = follow(Arrival(found.line, record.response_id, record, not zoned, takes_a_name))
        else:
            record.position, record.turn_start = None if first is None else first + index, turn_start
            if not session_id and (session_id := format.fallback_session(body)) and format.group_of:
                record.named_session = format.group_of(body) or session_id
            arrivals = iter([Arrival(found.line, session_id, record, not zoned, takes_a_name)])
        yield from _checked(arrivals)


def _stated_time(envelope: Json) -> Any:
    for key in TIME_KEYS:
        if (stated := envelope.get(key)) is not None and stated != "":
            return stated
    return None


def _format_in(lanes: Lanes, envelope: Json, body: Json) -> Format | None:
    for name, placer in lanes.placers.items():
        if placer.claims(body):
            return FORMATS[name]
    is_bare_error = body.get("type") == "error" and not {"event_id", "session_id"} & body.keys()
    if is_bare_error and (lanes.latest or lanes.unanswered or envelope.get("response_id")):
        return responses.FORMAT
    return recognise(body)


def left_over(lanes: Lanes) -> Iterator[Arrival | Refusal]:
    """What was still held back when a capture ended."""
    yield from _checked(lanes.chats.left_over())
    yield from lanes.left_over()
    for placer in lanes.placers.values():
        yield from _checked(placer.left_over())


def _checked(arrivals: Iterator[Arrival]) -> Iterator[Arrival | Refusal]:
    for each in arrivals:
        format = format_of(each.record)
        reason = format.objection(each.record.body) or _objection(format, each.record, each.session_id)
        yield Refusal(each.line, reason) if reason else each


def _payload(value: Json) -> Json:
    if "sequence_number" in value and responses.recognises(value):
        return value
    if otlp.is_export(value):
        return value
    for key in PAYLOAD_KEYS:
        if (inner := value.get(key)) is None:
            continue
        if isinstance(inner, str) and inner.startswith("{"):  # Loggers save a server-sent event's `data` as a string.
            inner = exact_json.parsed(inner, exact_json.capture_decoder)
        elif otlp.is_export(mapping(inner)):
            return mapping(inner)
        elif isinstance(inner, list) and not _is_record(value):
            inner = {"object": "list", "data": inner}
        # An event of an unknown type may have a `data` field of its own, and is no envelope.
        if _is_record(inner) and not (agents_api.is_event(value) and mapping(inner).get("type") != value["type"]):
            return mapping(inner)
    return value


def _is_record(value: Any) -> bool:
    """Whether it looks like one, in any format or none."""
    return isinstance(value, dict) and bool(text(value.get("type")) or text(value.get("object")) or recognise(value))


def _why_unrecognised(body: Json) -> str:
    if kind := text(body.get("object")) or text(body.get("type")):
        *others, last = RUNTIMES.values()
        return f"A record of type {label(kind, 40)!r} is in no format that is read: {', '.join(others)} or {last}."
    if message := text(mapping(body.get("error")).get("message")):
        return f"This is an error reply from the API, not a record: {label(message)}"
    formats = ", ".join(RUNTIMES.values())
    return f"This is not an event or a saved object: it has no `type` or `object` field. These are read: {formats}."


def _objection(format: Format, record: Record, session_id: str) -> str | None:
    if format is chat_completions.FORMAT and not session_id:
        return "The record names no chat completion. Give it an id as `response_id` in an envelope."
    if format.response_of and not session_id:
        return "The event follows no `response.created`. Give its response's id as `response_id` in an envelope."
    if not session_id:
        return None if format.turn_of(record.body) else "The record names no session. " + HOW_TO_NAME_A_SESSION
    for name in (session_id, record.named_session, *format.predecessors(record.body)):
        if name and not SESSION_ID.fullmatch(name):
            return f"{label(name, 40)!r} is refused. {SESSION_ID_RULE}"
    return None
