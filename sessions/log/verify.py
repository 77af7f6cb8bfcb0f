"""Check that nothing in the log has changed since it was received: its chains, its seals and its checkpoints."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from heapq import merge

import zstandard
from django.db.models import Max

from sessions.access.models import Project
from sessions.infrastructure.compression import decompress
from sessions.infrastructure.errors import Refused
from sessions.log import signing
from sessions.log.chain import Broken, Walk, seal_hash
from sessions.log.merkle import Frontier
from sessions.log.models import Checkpoint, Segment, Stream
from sessions.log.segments import read_segments
from sessions.log.signed_notes import TreeHead, VerifierKey, open_note

STREAMS_PER_QUERY = 500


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


def verify_log(project: Project, earlier: str = "", keys: Iterable[VerifierKey] = ()) -> Verification:
    """`earlier` is a checkpoint that was kept elsewhere, and `keys` are those to trust for it, if not the project's."""
    result = Verification()
    # Each is read before what it vouches for, so that an append made meanwhile cannot look like a fault.
    last_checkpoint = project.checkpoints.aggregate(pk=Max("pk"))["pk"] or 0
    kept = signing.kept_checkpoint(project)
    last_seal = project.seals.aggregate(index=Max("index"))["index"]
    result.seals = 0 if last_seal is None else last_seal + 1
    try:
        _check_streams(project, result)
        trusted = signing.trusted_keys(project)
        if last_checkpoint and not kept:
            raise Refused("The data folder lacks its last checkpoint.")
        outside = [
            (kept, trusted, "The checkpoint in the data folder"),
            (earlier, list(keys) or trusted, "The given checkpoint"),
        ]
        heads = sorted((_head(project, *each) for each in outside if each[0]), key=_size)
        stored = project.checkpoints.filter(pk__lte=last_checkpoint).order_by("size", "pk")
        inside = (_stored_head(project, each, trusted) for each in stored.iterator())
        _check_tree(project, result.seals, merge(heads, inside, key=_size))
    except Refused as fault:
        result.fault = f"Project {project.slug} fails verification. {fault}"
    return result


def _check_streams(project: Project, result: Verification) -> None:
    seals, after = project.seals.filter(index__lt=result.seals), 0
    if lost := seals.exclude(stream_name__in=project.streams.values("name")).first():
        raise Refused(f"Stream {lost.stream_name} was sealed, and is missing.")
    streams = project.streams.annotate(last_number=Max("segments__number")).order_by("pk")
    while chunk := list(streams.filter(pk__gt=after).defer("tails")[:STREAMS_PER_QUERY]):
        sealed, after = defaultdict(list), chunk[-1].pk
        for name, length, head in seals.filter(stream_name__in=[each.name for each in chunk]).values_list(
            "stream_name", "length", "head"
        ):
            sealed[name].append((length, bytes(head)))
        for stream in chunk:
            try:
                if stream.last_number is not None and stream.last_number >= stream.length:
                    raise Broken("it has segments past its recorded end")
                walk = _walk(project, stream, sealed[stream.name])
            except Broken as broken:
                raise Refused(f"In stream {stream.name}, {broken}.") from None
            result.streams, result.segments = result.streams + 1, result.segments + walk.length
            result.records, result.erased = result.records + walk.records - walk.erased, result.erased + walk.erased


def _walk(project: Project, stream: Stream, seals: list[tuple[int, bytes]], *, again: bool = False) -> Walk:
    walk, heads = Walk(project.uid, stream.name), defaultdict(set)
    for length, head in seals:
        heads[length].add(head)
    try:
        for segment in read_segments(stream):
            if walk.length == stream.length:
                break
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


def _lines(segment: Segment) -> bytes | None:
    if (segment.body is None) != (segment.salt is None):  # It would pass for erased, and still be read.
        raise Broken(f"the body of segment {segment.number} has been changed")
    try:
        return None if segment.body is None else decompress(segment.body)
    except zstandard.ZstdError:
        raise Broken(f"the body of segment {segment.number} cannot be decompressed") from None


def _head(project: Project, note: str, keys: list[VerifierKey], name: str) -> tuple[TreeHead, str]:
    head = TreeHead.parse(open_note(note, keys, name))
    if head.project != str(project.uid):
        raise Refused(f"{name} is of another project.")
    return head, name


def _stored_head(project: Project, checkpoint: Checkpoint, keys: list[VerifierKey]) -> tuple[TreeHead, str]:
    head, name = _head(project, checkpoint.note, keys, "A stored checkpoint")
    if (checkpoint.size, bytes(checkpoint.root)) != (head.size, head.root):
        raise Refused(f"{name} differs from its signed note.")
    return head, name


def _size(named: tuple[TreeHead, str]) -> int:
    return named[0].size


def _check_tree(project: Project, size: int, smallest_first: Iterable[tuple[TreeHead, str]]) -> None:
    growing = _trees(project, size)
    tree = next(growing)
    for head, name in smallest_first:
        while tree.size < head.size and next(growing, None):
            pass
        if (tree.size, tree.root) != (head.size, head.root):
            problem = "has fewer" if tree.size < head.size else "has other"
            raise Refused(f"{name} covers {head.size:,} seals, and the log {problem}.{_forks(project, head)}")
    for _ in growing:
        pass


def _trees(project: Project, size: int) -> Iterator[Frontier]:
    """One tree, at each of its sizes."""
    yield (tree := Frontier())
    for seal in project.seals.filter(index__lt=size).order_by("index").iterator():
        if seal.index != tree.size:
            raise Refused(f"Seal {tree.size} is missing.")
        if b"".join(tree.add(seal_hash(seal.stream_name, seal.length, bytes(seal.head)))) != bytes(seal.subtrees):
            raise Refused(f"Seal {seal.index} has been changed.")
        yield tree


def _forks(project: Project, head: TreeHead) -> str:
    same_epoch = signing.kept_checkpoint(project).startswith(f"watchbill/{head.project}/{head.epoch}\n")
    return (
        "" if same_epoch else " A new epoch has started since, as after a restore from a backup that lacked some of it."
    )
