"""Version 1 of the log's format, as docs/log-format.md specifies it. Stored logs depend on every byte of this."""

import hashlib
import json
from uuid import UUID

from sessions.audit.models import Segment
from sessions.formats import exact_json
from sessions.formats.records import Record
from sessions.formats.times import to_micros

VERSION = 1
START = bytes(32)
SALT_BYTES = 16


def encode_record(record: Record) -> bytes:
    place = {"position": record.position, "turn_start": record.turn_start}
    line = {"at": record.at, "body": record.body} | {name: each for name, each in place.items() if each is not None}
    return exact_json.dumps(line).encode() + b"\n"


def decode_record(line: bytes) -> Record:
    fields = exact_json.loads(line.decode())
    return Record(fields["body"], fields["at"], fields.get("position"), fields.get("turn_start"))


def body_digest(salt: bytes, lines: bytes) -> bytes:
    """Salted, so that once a body and its salt are erased nobody can confirm a guess at the body."""
    return hashlib.sha256(salt + lines).digest()


def segment_hash(project: UUID, stream: str, previous: bytes, segment: Segment) -> bytes:
    header = [
        "watchbill-segment",
        segment.version,
        str(project),
        stream,
        segment.number,
        previous.hex(),
        to_micros(segment.received_at),
        segment.channel,
        segment.actor,
        segment.first_record,
        segment.record_count,
        segment.body_digest.hex(),
    ]
    return hashlib.sha256(json.dumps(header, separators=(",", ":")).encode()).digest()
