"""Verify a bundle. This needs no database, settings or network, and trusts only the keys that it is given."""

import hashlib
import json
import zipfile
import zlib
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any
from uuid import UUID

from sessions.domain.lenient import label
from sessions.domain.limits import MIB
from sessions.domain.times import to_datetime
from sessions.infrastructure.errors import Refused
from sessions.log.chain import Broken, Walk, seal_hash
from sessions.log.merkle import Frontier, root_from_proof
from sessions.log.signed_notes import TreeHead, VerifierKey, open_note

FORMAT = "watchbill-bundle/1"
CHECKPOINT, LEAVES, LOG, SCOPE, MANIFEST = (
    "checkpoint.txt",
    "leaves.bin",
    "log.jsonl",
    "scope.json",
    "signed-manifest.txt",
)
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)
_MALFORMED = (ValueError, KeyError, TypeError, AttributeError, OverflowError)


@dataclass
class Verified:
    head: TreeHead
    streams: int = 0
    records: int = 0
    erased: int = 0


def verify_bundle(source: Path | IO[bytes], keys: list[VerifierKey], earlier: str = "") -> Verified:
    """Check a bundle against trusted keys.

    Raises Refused, naming the first fault. `earlier` is a checkpoint that the bundle's own must extend.
    """
    try:
        with zipfile.ZipFile(source) as bundle:
            _check_files(bundle, keys)
            result = Verified(TreeHead.parse(open_note(bundle.read(CHECKPOINT).decode(), keys, "The checkpoint")))
            with BufferedReader(bundle.open(LOG)) as log:  # type: ignore[type-var]
                while heading := log.readline():
                    _check_stream(json.loads(heading), log, result)
            if earlier:
                _check_extension(bundle, TreeHead.parse(open_note(earlier, keys, "The given checkpoint")), result.head)
    except _DAMAGE as error:
        raise Refused(f"The bundle is not a zip file, or is damaged: {error}") from None
    except _MALFORMED as error:
        raise Refused(f"The bundle is malformed ({type(error).__name__}).") from None
    return result


def _check_files(bundle: zipfile.ZipFile, keys: list[VerifierKey]) -> None:
    """Check the signed manifest, and each file against it.

    Nothing else is parsed until the signature shows who wrote it.
    """
    if MANIFEST not in (names := bundle.namelist()):
        raise Refused(f"{MANIFEST} is missing, so this is not a Watchbill bundle.")
    with bundle.open(MANIFEST) as file:
        note = file.read(MIB).decode(errors="replace")
    text = open_note(note, keys, "The manifest")
    if note.count("\n") != text.count("\n") + 2 or not note.endswith("\n"):
        raise Refused("Something has been added to the manifest.")
    version, *lines = text.splitlines()
    if version != FORMAT:
        raise Refused(f"The bundle's format is {label(version, 40)}, which this release cannot read.")
    digests = {name: digest for digest, _, name in (line.partition("  ") for line in lines)}
    if names != [*digests, MANIFEST]:
        odd = sorted({*names} ^ {*digests, MANIFEST})
        problem = "is missing" if odd and odd[0] in digests else "has been added"
        raise Refused(f"{label(odd[0])} {problem}." if odd else "The bundle's files are repeated or out of order.")
    for name, digest in digests.items():
        with bundle.open(name) as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != digest:  # type: ignore[call-overload]
                raise Refused(f"{name} has been changed.")


def _check_stream(heading: Any, log: IO[bytes], result: Verified) -> None:
    name, head = heading["stream"], result.head
    walk = Walk(UUID(head.project), name)
    try:
        while walk.length < heading["length"] and (line := log.readline()):
            fields = json.loads(line)
            fields |= {each: fields[each] and bytes.fromhex(fields[each]) for each in ("body_digest", "hash", "salt")}
            segment = SimpleNamespace(**fields | {"received_at": to_datetime(fields["received_at"])})
            lines = b"".join(log.readline() for _ in range(segment.record_count)) if segment.salt else None
            walk.take(segment, lines)
        walk.finish(heading["length"], walk.head)
    except Broken as broken:
        raise Refused(f"In stream {label(name)}, {broken}.") from None
    leaf, proof = seal_hash(name, walk.length, walk.head), list(map(bytes.fromhex, heading["proof"]))
    if root_from_proof(leaf, heading["seal"], head.size, proof) != head.root:
        raise Refused(f"Stream {label(name)} is not the one that the checkpoint covers.")
    result.streams, result.erased = result.streams + 1, result.erased + walk.erased
    result.records += walk.records - walk.erased


def _check_extension(bundle: zipfile.ZipFile, given: TreeHead, own: TreeHead) -> None:
    if given.project != own.project:
        raise Refused("The given checkpoint is of another project.")
    if given.size > own.size:
        raise Refused("The given checkpoint is later than the bundle's, so the bundle cannot be checked against it.")
    if given.size < own.size and LEAVES not in bundle.namelist():
        raise Refused("This log is too large for a bundle to hold its leaves. Check that checkpoint on the server.")
    roots = {own.size: own.root}
    if given.size < own.size:
        tree, leaves = Frontier(), bundle.read(LEAVES)
        for start in range(0, len(leaves), 32):
            roots |= {tree.size: tree.root} if tree.size == given.size else {}
            tree.add(leaves[start : start + 32])
        roots = roots if tree.root == own.root else {}
    if roots.get(given.size) != given.root:
        raise Refused("The bundle's log does not extend the given checkpoint.")
