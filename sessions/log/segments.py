"""Appending to the log."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from django.db import transaction
from django.utils import timezone

from sessions.domain.exact_json import Json
from sessions.domain.limits import MIB
from sessions.domain.records import Channel, Entry, Origin, Record
from sessions.domain.times import to_micros
from sessions.infrastructure import sql
from sessions.infrastructure.compression import compress
from sessions.infrastructure.system_user import user_and_host
from sessions.log import chain
from sessions.log.histories import without_repeats
from sessions.log.models import Segment, Stream

if TYPE_CHECKING:
    from sessions.access.models import Project

SEGMENT_RECORDS = 1000
SEGMENT_BYTES = MIB
WATCHBILL = "watchbill"
SOME_COMMAND = "command line"
"""Where it is not known who ran it, as in older records."""
COMMAND_LINE = f"{SOME_COMMAND} ({user_and_host()})"
_noted: ContextVar[dict[str, object] | None] = ContextVar("noted", default=None)


def lock_streams(project: "Project", names: Iterable[str]) -> dict[str, Stream]:
    """Lock streams until the transaction ends, creating any that are new. One order everywhere prevents deadlock."""
    wanted, lock = sorted(set(names)), "FOR UPDATE" * sql.has_row_locks()
    named = "project_id = %s AND name IN %s"
    held = sql.fetch(f"SELECT name FROM {Stream._meta.db_table} WHERE {named}", project.pk, wanted)
    new = sorted(set(wanted) - {name for (name,) in held})
    sql.insert_fields(Stream, [vars(sql.new(Stream, project_id=project.pk, name=name)) for name in new], if_new=True)
    streams = sql.select(Stream, f"{named} ORDER BY id {lock}", project.pk, wanted)
    for stream in streams:
        stream.project = project
    return {stream.name: stream for stream in streams}


def append(batch: Sequence[tuple[Stream, list[Record]]], origin: Origin) -> list[list[Entry]]:
    """Add records to streams that this transaction has locked, and return each stream's new entries."""
    now, segments, entries = timezone.now(), [], []
    for stream, records in batch:
        stored, received_at = without_repeats(stream, records), to_micros(now)
        numbered = enumerate(stored, stream.record_count)
        entries.append([Entry(record, stream.pk, ordinal, origin, received_at) for ordinal, record in numbered])
        for lines in _segment_sized(map(chain.encode_record, stored)):
            salt, body = os.urandom(chain.SALT_BYTES), b"".join(lines)
            segment = sql.new(
                Segment,
                stream_id=stream.pk,
                number=stream.length,
                version=chain.VERSION,
                received_at=now,
                channel=origin.channel,
                actor=origin.actor,
                first_record=stream.record_count,
                record_count=len(lines),
                body_digest=chain.body_digest(salt, body),
                salt=salt,
                body=compress(body),
            )
            segment.hash = stream.head = chain.segment_hash(
                stream.project.uid, stream.name, bytes(stream.head), segment
            )
            stream.length += 1
            stream.record_count += len(lines)
            segments.append(segment)
    sql.insert(Segment, segments)
    changed = ("length", "record_count", "head", "tails", "histories", "unprojected_from", "lacks_fingerprints")
    sql.update(Stream, [stream for stream, _ in batch], changed)
    return entries


@transaction.atomic
def log_administration(project: "Project", action: str, *, by: str, **details: object) -> None:
    [stream] = lock_streams(project, [Stream.ADMINISTRATION]).values()
    body = {"type": action, **details, **(_noted.get() or {})}
    append([(stream, [Record(body, to_micros(timezone.now()))])], Origin(Channel.ACTION, by))


@contextmanager
def noting(**details: object) -> Iterator[None]:
    """Add these to whatever is logged of administration meanwhile, such as who approved it."""
    token = _noted.set(details)
    try:
        yield
    finally:
        _noted.reset(token)


def erase_stream(stream: Stream, remains: Json, reason: str, by: str) -> None:
    """Drop every body in a locked stream, and append a tombstone that accounts for them."""
    tombstone = {"type": "session.erased", "reason": reason, "segments": [0, stream.length - 1], **remains}
    stream.segments.update(body=None, salt=None)
    stream.tails, stream.histories = {}, []
    append([(stream, [Record(tombstone, to_micros(timezone.now()))])], Origin(Channel.ERASURE, by))


def _segment_sized(lines: Iterable[bytes]) -> Iterator[list[bytes]]:
    segment: list[bytes] = []
    size = 0
    for line in lines:
        if segment and (len(segment) == SEGMENT_RECORDS or size + len(line) > SEGMENT_BYTES):
            yield segment
            segment, size = [], 0
        segment.append(line)
        size += len(line)
    if segment:
        yield segment
