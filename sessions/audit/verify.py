"""Check that nothing in the log has changed since it was received."""

from dataclasses import dataclass

import zstandard
from django.db.models import Max

from sessions.access.models import Project
from sessions.audit import chain
from sessions.audit.log import read_segments
from sessions.audit.models import Segment, Stream
from sessions.compression import decompress


@dataclass
class Verification:
    streams: int = 0
    segments: int = 0
    records: int = 0
    fault: str = ""
    """The first fault found, or empty."""


def verify_log(project: Project) -> Verification:
    result = Verification()
    # One query reads each head with its last segment's number, so an append made meanwhile cannot look like a fault.
    streams = project.streams.annotate(last_number=Max("segments__number")).order_by("pk")
    for stream in streams.iterator():
        extra = stream.last_number is not None and stream.last_number >= stream.length
        if fault := "it has segments past its recorded end" if extra else _stream_fault(project, stream):
            result.fault = f"Stream {stream.name} of project {project.slug} fails verification: {fault}."
            break
        result.streams += 1
        result.segments += stream.length
        result.records += stream.record_count
    return result


def _stream_fault(project: Project, stream: Stream) -> str | None:
    head, length, records = chain.START, 0, 0
    for segment in read_segments(stream):
        if length == stream.length:
            break
        if segment.number != length:
            return f"segment {length} is missing"
        if segment.version != chain.VERSION:
            return f"segment {length} has format version {segment.version}, which this release cannot read"
        head = chain.segment_hash(project.uid, stream.name, head, segment)
        if head != bytes(segment.hash) or segment.first_record != records:
            return f"segment {length} does not match its hash"
        if fault := _body_fault(segment):
            return f"the body of segment {length} {fault}"
        length, records = length + 1, records + segment.record_count
    if length < stream.length:
        return f"segment {length} is missing"
    if (head, records) != (bytes(stream.head), stream.record_count):
        return "its last segment does not match its recorded head"
    return None


def _body_fault(segment: Segment) -> str | None:
    if segment.body is None or segment.salt is None:
        return "is missing"
    try:
        lines = decompress(segment.body)
    except zstandard.ZstdError:
        return "cannot be decompressed"
    intact = chain.body_digest(bytes(segment.salt), lines) == bytes(segment.body_digest)
    return None if intact and lines.count(b"\n") == segment.record_count else "has been changed"
