"""The lines of JSON that Watchbill is sent."""

import json
import time
import uuid
from typing import Any

Json = dict[str, Any]
ENDED = ("completed", "failed", "cancelled")


def now() -> int:
    return time.time_ns() // 1_000_000


def envelope(session_id: str, record: bytes | Json, at: int, **extra: Json | str) -> bytes:
    """Wrap a record as a line to send.

    Bytes must be valid JSON. They are passed on unparsed, which keeps their exact digits.
    """
    if not isinstance(record, bytes):
        record = json.dumps(record).encode()
    named = {"session_id": session_id} if session_id else {}
    head = json.dumps({"at": at, **named, **extra})[:-1].encode()
    return b'%s, "event": %s}\n' % (head, record.replace(b"\n", b" ").replace(b"\r", b" "))


def own_record(session_id: str, kind: str, fields: Json) -> bytes:
    """Make a line for a record of the client's own. The random id makes it harmless to send twice."""
    return envelope(session_id, {"type": f"watchbill.{kind}", "event_id": f"wb_{uuid.uuid4().hex}", **fields}, now())


def gap(session_id: str, reason: str, start: int | None, end: int | None = None, dropped: int | None = None) -> bytes:
    return own_record(session_id, "gap", {"reason": reason, "from": start, "to": end, "dropped": dropped})


def envelope_fields(line: bytes) -> Json:
    """Parse an envelope without its record, which may be large or damaged."""
    return parse(line[: line.find(b', "event": ')] + b"}")


def parse(source: bytes) -> Json:
    """Parse a JSON object. Anything else gives an empty one."""
    try:
        return mapping(json.loads(source))
    except (ValueError, RecursionError):
        return {}


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}
