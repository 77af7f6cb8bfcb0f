"""Appending to the log, and reading it back."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from django.db import connection, transaction
from django.utils import timezone

from sessions.access.models import Project
from sessions.domain.limits import MIB
from sessions.domain.times import to_datetime, to_micros
from sessions.formats.envelopes import Record
from sessions.infrastructure import sql
from sessions.infrastructure.compression import compress, decompress
from sessions.log import chain
from sessions.log.models import Channel, Fingerprint, Segment, Stream

SEGMENT_RECORDS = 1000
SEGMENT_BYTES = MIB
WATCHBILL = "watchbill"
COMMAND_LINE = "command line"


@dataclass(frozen=True, slots=True)
class Origin:
    """How records came and from whom. The server sets it, so no upload can pass for a decision."""

    channel: str
    actor: str


@dataclass(slots=True)
class Entry:
    """A record in its place in a stream."""

    record: Record
    ordinal: int
    origin: Origin
    received_at: int

    @property
    def observed(self) -> tuple[int, int]:
        """Orders records by stated time, and those without one by arrival."""
        return (self.received_at, self.ordinal) if self.record.at is None else (self.record.at, 0)

    @property
    def observed_at(self) -> datetime:
        return to_datetime(self.observed[0])


def lock_streams(project: Project, names: Iterable[str]) -> dict[str, Stream]:
    """Lock streams until the transaction ends, creating any that are new. One order everywhere prevents deadlock."""
    wanted, lock = sorted(set(names)), "FOR UPDATE" if connection.features.has_select_for_update else ""
    named = "project_id = %s AND name IN %s"
    held = sql.fetch(f"SELECT name FROM {Stream._meta.db_table} WHERE {named}", project.pk, wanted)
    new = sorted(set(wanted) - {name for (name,) in held})
    Stream.objects.bulk_create([Stream(project=project, name=name) for name in new], ignore_conflicts=True)
    streams = sql.select(Stream, f"{named} ORDER BY id {lock}", project.pk, wanted)
    for stream in streams:
        stream.project = project
    return {stream.name: stream for stream in streams}


def drop_duplicates(stream: Stream, records: list[Record]) -> list[Record]:
    """Note these records' fingerprints, and return the records that the stream had not seen."""
    first: dict[bytes, Record] = {}
    for record in records:
        first.setdefault(record.fingerprint(), record)
    values, fresh = list(first), set[bytes]()
    with connection.cursor() as cursor:
        for start in range(0, len(values), SEGMENT_RECORDS):
            chunk = values[start : start + SEGMENT_RECORDS]
            # The ORM cannot say which rows a conflict-ignoring insert really added.
            insert = f"""INSERT INTO {Fingerprint._meta.db_table} (stream_id, value)
                         SELECT %s, column1 FROM (VALUES {",".join(["(%s)"] * len(chunk))}) AS given WHERE TRUE"""
            cursor.execute(f"{insert} ON CONFLICT DO NOTHING RETURNING value", [stream.pk, *chunk])
            fresh.update(bytes(value) for (value,) in cursor.fetchall())
    return [record for value, record in first.items() if value in fresh]


def append(stream: Stream, records: list[Record], origin: Origin) -> list[Entry]:
    """Add records to a stream that this transaction has locked."""
    now, first, segments = timezone.now(), stream.record_count, []
    for lines in _segment_sized(map(chain.encode_record, records)):
        salt, body = os.urandom(chain.SALT_BYTES), b"".join(lines)
        segment = sql.new(
            Segment,
            stream=stream,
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
        segment.hash = stream.head = chain.segment_hash(stream.project.uid, stream.name, bytes(stream.head), segment)
        stream.length += 1
        stream.record_count += len(lines)
        segments.append(segment)
    sql.insert(Segment, segments)
    sql.update(Stream, [stream], ("length", "record_count", "head", "tails"))
    received_at = to_micros(now)
    return [Entry(record, ordinal, origin, received_at) for ordinal, record in enumerate(records, first)]


@transaction.atomic
def log_administration(project: Project, action: str, *, by: str, **details: object) -> None:
    [stream] = lock_streams(project, [Stream.ADMINISTRATION]).values()
    append(stream, [Record({"type": action, **details}, to_micros(timezone.now()))], Origin(Channel.ACT, by))


def read_segment(segment: Segment) -> list[Entry]:
    origin, received_at = Origin(segment.channel, segment.actor), to_micros(segment.received_at)
    lines = decompress(segment.body).splitlines() if segment.body else []
    numbered = enumerate(lines, segment.first_record)
    return [Entry(chain.decode_record(line), ordinal, origin, received_at) for ordinal, line in numbered]


def read_segments(stream: Stream, from_record: int = 0) -> Iterator[Segment]:
    """A few at a time, since one body can be 32 MiB."""
    segments = stream.segments.order_by("number")
    after = segments.filter(first_record__lte=from_record).values_list("number", flat=True).last() if from_record else 0
    while page := list(segments.filter(number__gte=after or 0)[:8]):
        yield from page
        after = page[-1].number + 1


def read_entries(stream: Stream, from_record: int = 0) -> Iterator[Entry]:
    for segment in read_segments(stream, from_record):
        yield from (entry for entry in read_segment(segment) if entry.ordinal >= from_record)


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


def read_actions(stream: Stream) -> Iterator[Entry]:
    """Acts and tombstones, without reading what lies between them."""
    for segment in stream.segments.filter(channel__in=(Channel.ACT, Channel.ERASURE)).order_by("number").iterator(100):
        yield from read_segment(segment)
