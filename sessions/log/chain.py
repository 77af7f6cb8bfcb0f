"""The log's format, as docs/reference/log-format.md specifies it. Stored logs depend on every byte of this."""

import hashlib
import json
from functools import lru_cache
from typing import Any, Protocol
from uuid import UUID

from sessions.domain import exact_json
from sessions.domain.records import Record, Repeats
from sessions.domain.times import to_micros
from sessions.log.merkle import leaf_hash

VERSION = 2
READABLE_VERSIONS = (1, 2)
_SEAL_VERSION = 1
START = bytes(32)
SALT_BYTES = 16
ERASURE = "erasure"


class Header(Protocol):
    """A segment, from the database or from a bundle."""

    version: Any
    number: Any
    received_at: Any
    channel: Any
    actor: Any
    first_record: Any
    record_count: Any
    body_digest: Any
    hash: Any
    salt: Any


def encode_record(record: Record) -> bytes:
    line = f'{{"at":{"null" if record.at is None else record.at},"body":{record.text}'
    ending = _ending(record.position, record.turn_start, record.response_id, record.format, record.repeats)
    return (line + ending).encode()


@lru_cache(256)  # Most of a stream's records end alike.
def _ending(
    position: int | None, turn_start: int | None, response_id: str | None, format: str | None, repeats: Repeats | None
) -> str:
    fields = {"position": position, "turn_start": turn_start, "response_id": response_id, "format": format}
    given = {**fields, "repeats": repeats and repeats._asdict()}
    return "".join(f',"{name}":{exact_json.dumps(value)}' for name, value in given.items() if value is not None) + "}\n"


def decode_record(line: bytes) -> Record:
    fields = exact_json.loads(line)
    if repeats := fields.get("repeats"):
        fields["repeats"] = Repeats(repeats["record"], tuple(repeats["path"]), repeats["length"])
    return Record(**fields)


def body_digest(salt: bytes, lines: bytes) -> bytes:
    """Salted, so that once a body and its salt are erased nobody can confirm a guess at the body."""
    return hashlib.sha256(salt + lines).digest()


def segment_hash(project: UUID, stream: str, previous: bytes, segment: Header) -> bytes:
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


def seal_hash(stream: str, length: int, head: bytes) -> bytes:
    return leaf_hash(
        json.dumps(["watchbill-seal", _SEAL_VERSION, stream, length, head.hex()], separators=(",", ":")).encode()
    )


class Broken(Exception):
    """Says what is wrong with a stream."""


class Walk:
    """Checks a stream's segments, which it must be given in order."""

    def __init__(self, project: UUID, stream: str) -> None:
        self.project, self.stream = project, stream
        self.head, self.length, self.records, self.erased = START, 0, 0, 0
        self._unexplained: int | None = None

    def take(self, segment: Header, lines: bytes | None) -> None:
        number = self.length
        if segment.number != number:
            raise Broken(f"segment {number} is missing")
        if segment.version not in READABLE_VERSIONS:
            raise Broken(f"segment {number} has format version {segment.version}, which this release cannot read")
        self.head = segment_hash(self.project, self.stream, self.head, segment)
        if self.head != bytes(segment.hash) or segment.first_record != self.records:
            raise Broken(f"segment {number} does not match its hash")
        if lines is None or segment.salt is None:
            if segment.channel == ERASURE:
                raise Broken(f"the tombstone in segment {number} is missing")
            self._unexplained = number if self._unexplained is None else self._unexplained
            self.erased += segment.record_count
        elif (
            body_digest(bytes(segment.salt), lines) != bytes(segment.body_digest)
            or lines.count(b"\n") != segment.record_count
            or len(segment.salt) != SALT_BYTES
        ):
            raise Broken(f"the body of segment {number} has been changed")
        elif segment.channel == ERASURE and decode_record(lines).body.get("segments") == [0, number - 1]:
            self._unexplained = None
        self.length, self.records = number + 1, self.records + segment.record_count

    def finish(self, length: int, head: bytes) -> None:
        if self.length < length:
            raise Broken(f"segment {self.length} is missing")
        if self.head != head:
            raise Broken("its last segment does not match its recorded head")
        if self._unexplained is not None:
            raise Broken(f"the body of segment {self._unexplained} is missing, and no erasure accounts for it")
