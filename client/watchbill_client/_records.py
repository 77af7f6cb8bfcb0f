"""The lines of JSON that Watchbill is sent."""

import json
import time
import uuid
from typing import Any

Json = dict[str, Any]


def now() -> int:
    return time.time_ns() // 1_000_000


def envelope(session_id: str, record: bytes | Json, at: int, **extra: Json | str) -> bytes:
    """Bytes must be valid JSON. They are passed on unparsed, which keeps their exact digits."""
    if not isinstance(record, bytes):
        record = json.dumps(record).encode()
    ids = {name: value for name, value in {"session_id": session_id, **extra}.items() if value != ""}
    head = json.dumps({"at": at, **ids})[:-1].encode()
    return b'%s, "event": %s}\n' % (head, record.replace(b"\n", b" ").replace(b"\r", b" "))


def own_record(session_id: str, kind: str, fields: Json, response_id: str = "") -> bytes:
    """The random id makes it harmless to send twice."""
    record = {"type": f"watchbill.{kind}", "event_id": f"wb_{uuid.uuid4().hex}", **fields}
    return envelope(session_id, record, now(), response_id=response_id)


def gap(
    session_id: str,
    reason: str,
    start: int | None,
    end: int | None = None,
    dropped: int | None = None,
    response_id: str = "",
) -> bytes:
    return own_record(session_id, "gap", {"reason": reason, "from": start, "to": end, "dropped": dropped}, response_id)


def heading(line: bytes) -> Json:
    """An envelope without its record, which may be large or damaged."""
    return parse(line[: line.find(b', "event": ')] + b"}")


def parse(source: bytes) -> Json:
    """Empty unless the source is a JSON object."""
    try:
        return mapping(json.loads(source))
    except (ValueError, RecursionError):
        return {}


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}
