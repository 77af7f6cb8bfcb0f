"""Check that nothing in the log has changed since it was received: its chains, its seals and its checkpoints."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from heapq import merge
from typing import TYPE_CHECKING

import zstandard
from django.db.models import Exists, Max, OuterRef, QuerySet, Subquery

from sessions.infrastructure import sql
from sessions.infrastructure.compression import decompress
from sessions.infrastructure.errors import Refused
from sessions.log import signing
from sessions.log.chain import Broken, Walk, seal_hash
from sessions.log.checkpoints import subtrees_of
from sessions.log.merkle import Frontier
from sessions.log.models import Checkpoint, Seal, Segment, Stream
from sessions.log.signed_notes import TreeHead, VerifierKey, open_note

if TYPE_CHECKING:
    from sessions.access.models import Project

Fetched = Mapping[int, Segment] | None
"""Some of a stream's segments, by number."""

STREAMS_PER_QUERY = 500
_STREAMS_FETCHED_TOGETHER, _SEGMENTS_AT_ONCE, _SMALL_BODY = 50, 8, 65_536
_OF_A_SEAL = ("index", "stream_name", "length", "head", "subtrees")
_KEPT = "The checkpoint in the data folder"
_NONE_KEPT = "The data folder lacks its last checkpoint."


@dataclass
class Verification:
    streams: int = 0
    segments: int = 0
    records: int = 0
    erased: int = 0
    seals: int = 0
    fault: str = ""
    """The first fault found, or empty."""
    recorded: bool = True
    """False if there was no room to keep the result for the pages."""


def verify_log(project: "Project", earlier: str = "", keys: Iterable[VerifierKey] = ()) -> Verification:
    """Check the whole of a project's log.

    `earlier` is a checkpoint that was kept elsewhere, and `keys` are those to trust for it, if not the project's.
    """
    result = Verification()
    # Each is read before what it vouches for, so that an append made meanwhile cannot look like a fault.
    last_checkpoint = project.checkpoints.aggregate(pk=Max("pk"))["pk"] or 0
    kept = signing.kept_checkpoint(project)
    result.seals = count_seals(project)
    try:
        _require_streams(project, project.seals.filter(index__lt=result.seals))
        streams, after = project.streams.defer("tails", "histories").order_by("pk"), 0
        while chunk := list(streams.filter(pk__gt=after)[:STREAMS_PER_QUERY]):
            check_streams(project, chunk, result)
            after = chunk[-1].pk
        trusted = signing.trusted_keys(project)
        if last_checkpoint and not kept:
            raise Refused(_NONE_KEPT)
        outside = [(kept, trusted, _KEPT), (earlier, list(keys) or trusted, "The given checkpoint")]
        heads = sorted((_head(project, *each) for each in outside if each[0]), key=_size)
        stored = project.checkpoints.filter(pk__lte=last_checkpoint).order_by("size", "pk")
        inside = (_stored_head(project, each, trusted) for each in stored.iterator())
        _check_tree(project, result.seals, merge(heads, inside, key=_size))
        check_markers(project, project.streams.all())
    except Refused as fault:
        result.fault = failure(project, fault)
    return result


def failure(project: "Project", fault: object) -> str:
    return f"Project {project.slug} fails verification. {fault}"


def count_seals(project: "Project") -> int:
    last = project.seals.order_by("index").values_list("index", flat=True).last()
    return 0 if last is None else last + 1


def check_streams(project: "Project", streams: list[Stream], result: Verification) -> None:
    """Check these streams from their first segments against the first `result.seals` seals, and count them in it."""
    sealed = _by_stream(_seals_before(project, result.seals).filter(stream_name__in=[each.name for each in streams]))
    _require_no_overrun(streams)
    for stream, fetched in _with_first_segments(streams):
        walk = _checked(project, stream, sealed[stream.name], fetched=fetched)
        result.streams, result.segments = result.streams + 1, result.segments + walk.length
        result.records, result.erased = result.records + walk.records - walk.erased, result.erased + walk.erased


def check_growth(project: "Project", start: int, end: int) -> list[Stream]:
    """Check the segments that the seals from `start` to `end` added, and return their streams."""
    sealed = _by_stream(project.seals.filter(index__gte=start, index__lt=end))
    earlier = _seals_before(project, start).filter(stream_name=OuterRef("name")).order_by("-length")
    grown = project.streams.filter(name__in=list(sealed)).defer("tails")
    streams = list(grown.annotate(checked=Subquery(earlier.values("length")[:1])))
    _require_no_overrun(streams)
    for stream, fetched in _with_first_segments([each for each in streams if not each.checked]):
        _checked(project, stream, sealed[stream.name], fetched=fetched)
    for stream in streams:
        if stream.checked:
            _checked(project, stream, sealed[stream.name], start=stream.checked)
    return list(streams)


def check_seals(project: "Project", start: int, end: int) -> None:
    """Check that the seals from `start` to `end` give the tree's stored hashes, and that their streams exist."""
    *_, tree = _trees(project, end, start)
    if tree.size < end:
        raise Refused(f"Seal {tree.size} is missing.")
    _require_streams(project, project.seals.filter(index__gte=start, index__lt=end))


def check_checkpoints(project: "Project", stored: Iterable[Checkpoint] = ()) -> None:
    """Check the checkpoint in the data folder, and these stored ones, against the tree's stored hashes."""
    signed_before, kept = project.checkpoints.exists(), signing.kept_checkpoint(project)
    if signed_before and not kept:
        raise Refused(_NONE_KEPT)
    trusted, size, subtrees = signing.trusted_keys(project), count_seals(project), subtrees_of(project)
    heads = [_head(project, kept, trusted, _KEPT)] if kept else []
    for head, name in heads + [_stored_head(project, each, trusted) for each in stored]:
        _require_match(project, Frontier.of(0, min(size, head.size), subtrees), head, name)


def check_markers(project: "Project", streams: QuerySet[Stream]) -> None:
    """Check that no stream is marked as sealed further than it is, which would hide its growth from signing."""
    seal = project.seals.filter(stream_name=OuterRef("name"), length__gte=OuterRef("sealed_length"))
    for name in streams.filter(~Exists(seal), sealed_length__gt=0).values_list("name", flat=True)[:1]:
        raise Refused(f"Stream {name} is marked as sealed further than it is, so its new records are not signed.")


def _require_streams(project: "Project", seals: QuerySet[Seal]) -> None:
    lost = seals.filter(~Exists(project.streams.filter(name=OuterRef("stream_name"))))
    for name in lost.values_list("stream_name", flat=True)[:1]:
        raise Refused(f"Stream {name} was sealed, and is missing.")


def _require_no_overrun(streams: Iterable[Stream]) -> None:
    past_end = Segment.objects.filter(stream=OuterRef("pk"), number__gte=OuterRef("length"))
    overrun = Stream.objects.filter(Exists(past_end), pk__in=[each.pk for each in streams])
    for name in overrun.values_list("name", flat=True)[:1]:
        raise Refused(f"In stream {name}, it has segments past its recorded end.")


def _seals_before(project: "Project", index: int) -> QuerySet[Seal]:
    # Given `index__lt`, SQLite would scan that range instead of looking the seals up by their streams.
    return project.seals.exclude(index__gte=index)


def _by_stream(seals: QuerySet[Seal]) -> defaultdict[str, list[tuple[int, bytes]]]:
    sealed = defaultdict(list)
    for name, length, head in seals.values_list("stream_name", "length", "head"):
        sealed[name].append((length, bytes(head)))
    return sealed


def _with_first_segments(streams: Sequence[Stream]) -> Iterator[tuple[Stream, Fetched]]:
    """For a short stream, a query of its own would cost more than checking it."""
    small = f"stream_id IN %s AND number < {_SEGMENTS_AT_ONCE} AND (body IS NULL OR length(body) <= {_SMALL_BODY})"
    for start in range(0, len(streams), _STREAMS_FETCHED_TOGETHER):
        some, fetched = streams[start : start + _STREAMS_FETCHED_TOGETHER], defaultdict[int, dict[int, Segment]](dict)
        for segment in sql.select(Segment, small, [stream.pk for stream in some]):
            fetched[segment.stream_id][segment.number] = segment
        yield from ((stream, fetched[stream.pk]) for stream in some)


def _checked(
    project: "Project", stream: Stream, seals: list[tuple[int, bytes]], start: int = 0, fetched: Fetched = None
) -> Walk:
    try:
        return _walk(project, stream, seals, start, fetched)
    except Broken as broken:
        raise Refused(f"In stream {stream.name}, {broken}.") from None


def _walk(
    project: "Project",
    stream: Stream,
    seals: list[tuple[int, bytes]],
    start: int = 0,
    fetched: Fetched = None,
    *,
    again: bool = False,
) -> Walk:
    """Check a stream's segments from number `start` on. The hash of the one before is taken as it is stored."""
    walk, heads = Walk(project.uid, stream.name), defaultdict(set)
    if start and (before := stream.segments.defer("body").filter(number=start - 1).first()):
        walk.head, walk.length, walk.records = bytes(before.hash), start, before.first_record + before.record_count
    for length, head in seals:
        heads[length].add(head)
    try:
        for segment in _segments(stream, walk.length, fetched):
            walk.take(segment, _lines(segment))
            if heads.pop(walk.length, {walk.head}) != {walk.head}:
                raise Broken(f"its first {walk.length} segments are not those that were sealed")
        walk.finish(stream.length, bytes(stream.head))
    except Broken:
        if again or not walk.erased:
            raise
        # It may have been erased since it was listed, with a tombstone past the length that was read.
        return _walk(project, Stream.objects.get(pk=stream.pk), seals, again=True)
    if heads:
        raise Broken(f"segment {walk.length} was sealed, and is missing")
    if walk.records != stream.record_count:
        raise Broken("its count of records is wrong")
    return walk


def _segments(stream: Stream, start: int, fetched: Fetched) -> Iterator[Segment]:
    """Read a stream's segments up to its recorded end, a few at a time, since one body can be 32 MiB."""
    while start < stream.length and fetched and start in fetched:
        yield fetched[start]
        start += 1
    following = f"stream_id = %s AND number >= %s AND number < %s ORDER BY number LIMIT {_SEGMENTS_AT_ONCE}"
    while start < stream.length and (page := sql.select(Segment, following, stream.pk, start, stream.length)):
        yield from page
        start = page[-1].number + 1


def _lines(segment: Segment) -> bytes | None:
    if (segment.body is None) != (segment.salt is None):  # It would pass for erased, and still be read.
        raise Broken(f"the body of segment {segment.number} has been changed")
    try:
        return None if segment.body is None else decompress(segment.body)
    except zstandard.ZstdError:
        raise Broken(f"the body of segment {segment.number} cannot be decompressed") from None


def _head(project: "Project", note: str, keys: list[VerifierKey], name: str) -> tuple[TreeHead, str]:
    head = TreeHead.parse(open_note(note, keys, name))
    if head.project != str(project.uid):
        raise Refused(f"{name} is of another project.")
    return head, name


def _stored_head(project: "Project", checkpoint: Checkpoint, keys: list[VerifierKey]) -> tuple[TreeHead, str]:
    head, name = _head(project, checkpoint.note, keys, "A stored checkpoint")
    if (checkpoint.size, bytes(checkpoint.root)) != (head.size, head.root):
        raise Refused(f"{name} differs from its signed note.")
    return head, name


def _size(named: tuple[TreeHead, str]) -> int:
    return named[0].size


def _check_tree(project: "Project", size: int, smallest_first: Iterable[tuple[TreeHead, str]]) -> None:
    growing = _trees(project, size)
    tree = next(growing)
    for head, name in smallest_first:
        while tree.size < head.size and next(growing, None):
            pass
        _require_match(project, tree, head, name)
    for _ in growing:
        pass


def _require_match(project: "Project", tree: Frontier, head: TreeHead, name: str) -> None:
    if (tree.size, tree.root) != (head.size, head.root):
        problem = "has fewer" if tree.size < head.size else "has other"
        raise Refused(f"{name} covers {head.size:,} seals, and the log {problem}.{_forks(project, head)}")


def _trees(project: "Project", size: int, start: int = 0) -> Iterator[Frontier]:
    """Yield one tree at each of its sizes from `start`, checking each seal as it is added."""
    yield (tree := Frontier.of(0, start, subtrees_of(project)))
    seals = project.seals.filter(index__gte=start, index__lt=size).order_by("index")
    for index, name, length, head, subtrees in seals.values_list(*_OF_A_SEAL).iterator():
        if index != tree.size:
            raise Refused(f"Seal {tree.size} is missing.")
        if b"".join(tree.add(seal_hash(name, length, bytes(head)))) != bytes(subtrees):
            raise Refused(f"Seal {index} has been changed.")
        yield tree


def _forks(project: "Project", head: TreeHead) -> str:
    same_epoch = signing.kept_checkpoint(project).startswith(f"watchbill/{head.project}/{head.epoch}\n")
    return (
        "" if same_epoch else " A new epoch has started since, as after a restore from a backup that lacked some of it."
    )
