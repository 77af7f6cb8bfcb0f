import hashlib
import json
import zipfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from dashboard.exports.bundles.reading import CHECKPOINT, FORMAT, LEAVES, LOG, MANIFEST, SCOPE
from sessions.access.models import Project
from sessions.domain.exact_json import Json
from sessions.domain.limits import MIB
from sessions.domain.times import to_micros
from sessions.infrastructure.compression import decompress
from sessions.infrastructure.errors import Conflict
from sessions.log import signing
from sessions.log.chain import Broken, Walk
from sessions.log.checkpoints import subtrees_of
from sessions.log.merkle import inclusion_proof
from sessions.log.models import Checkpoint, Seal, Segment, Stream
from sessions.log.reading import read_segments
from sessions.projections.aliases import joined_streams

MAX_LEAVES = 250_000


def write_bundle(
    project: Project,
    checkpoint: Checkpoint,
    session_keys: Iterable[str],
    files: dict[str, Path],
    scope: Json,
    out: BinaryIO,
) -> None:
    names = _stream_names(project, session_keys)
    seals = project.seals.filter(index__lt=checkpoint.size).order_by("index")
    parts: dict[str, Iterable[bytes]] = {
        CHECKPOINT: [checkpoint.note.encode()],
        LOG: _log(project, checkpoint, names),
        SCOPE: [json.dumps(scope, indent=2, default=str).encode()],
        **{f"report/{name}": _chunks(path) for name, path in files.items()},
    }
    if checkpoint.size <= MAX_LEAVES:
        parts[LEAVES] = (bytes(each[:32]) for each in seals.values_list("subtrees", flat=True).iterator())
    manifest = f"{FORMAT}\n"
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as bundle:
        for name in sorted(parts):
            digest = hashlib.sha256()
            with bundle.open(name, "w", force_zip64=True) as part:
                for chunk in parts[name]:
                    digest.update(chunk)
                    part.write(chunk)
            manifest += f"{digest.hexdigest()}  {name}\n"
        bundle.writestr(MANIFEST, signing.sign(project, manifest))


def _stream_names(project: Project, session_keys: Iterable[str]) -> Iterator[str]:
    yield Stream.ADMINISTRATION
    for key in session_keys:
        yield from (stream.name for stream in joined_streams(project.pk, key))
        yield Stream.SESSION_PREFIX + key


def _log(project: Project, checkpoint: Checkpoint, names: Iterable[str]) -> Iterator[bytes]:
    subtree = subtrees_of(project)
    for name in names:
        seal = project.seals.filter(stream_name=name, index__lt=checkpoint.size).order_by("length").last()
        if seal is None:
            raise Conflict(f"Stream {name} is newer than the checkpoint. Make the bundle again.")
        proof = [each.hex() for each in inclusion_proof(seal.index, checkpoint.size, subtree)]
        yield _line({"stream": name, "length": seal.length, "seal": seal.index, "proof": proof})
        try:
            yield from _segments(project, seal)
        except Broken as broken:
            raise Conflict(f"No bundle was made, because in stream {name}, {broken}.") from None


def _segments(project: Project, seal: Seal) -> Iterator[bytes]:
    walk = Walk(project.uid, seal.stream_name)
    for segment in read_segments(project.streams.get(name=seal.stream_name)):
        if walk.length == seal.length:
            break
        lines = None if segment.body is None else decompress(segment.body)
        walk.take(segment, lines)
        yield _line(_header(segment)) + (lines or b"")
    walk.finish(seal.length, bytes(seal.head))


def _header(segment: Segment) -> Json:
    plain = {
        name: getattr(segment, name)
        for name in ("number", "version", "channel", "actor", "first_record", "record_count")
    }
    hashes = {
        name: getattr(segment, name) and bytes(getattr(segment, name)).hex() for name in ("body_digest", "hash", "salt")
    }
    return plain | {"received_at": to_micros(segment.received_at)} | hashes


def _line(fields: Json) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode() + b"\n"


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, MIB), b"")
