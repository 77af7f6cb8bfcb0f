"""Seal the streams that have grown into the project's Merkle tree, and sign its root."""

import time
from functools import lru_cache
from typing import TYPE_CHECKING

from django.db import transaction
from django.db.models import F, OuterRef, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone

from sessions.infrastructure import sql
from sessions.infrastructure.errors import Conflict
from sessions.log import signing
from sessions.log.chain import seal_hash
from sessions.log.merkle import EMPTY_ROOT, Frontier, Subtree
from sessions.log.models import Checkpoint, Seal, Stream
from sessions.log.segments import log_administration
from sessions.log.signed_notes import TreeHead, open_note

if TYPE_CHECKING:
    from sessions.access.models import Project

SEALS_PER_COMMIT = 1000
_AFTER_A_RESTORE = "If the database was restored on purpose, run `watchbill checkpoint --new-epoch`."


def make_checkpoint(project: "Project") -> Checkpoint:
    """Seal the streams that have grown, and sign the tree. If none has, return the latest checkpoint again."""
    with signing.signing_lock():
        kept = _kept_head(project)
        tree = _tree_extending(project, kept)
        _seal_what_grew(project, tree)
        latest = project.checkpoints.order_by("pk").last()
        if latest and tree.size == kept.size and latest.note == signing.kept_checkpoint(project):
            return latest
        head, now = kept._replace(size=tree.size, root=tree.root), timezone.now()
        note = signing.sign(project, head.text(now.isoformat(timespec="seconds")))
        checkpoint = project.checkpoints.create(size=head.size, root=head.root, note=note, at=now)
        signing.keep_checkpoint(project, note)
    return checkpoint


def rotate_key(project: "Project", *, by: str) -> Checkpoint:
    """The old key signs everything up to now, and the new one signs the record of the change."""
    with signing.signing_lock():
        old = signing.verifier_key(project)
        make_checkpoint(project)
        signing.replace_key(project)
        log_administration(project, "checkpoint.key_rotated", by=by, old=old, new=signing.verifier_key(project))
        return make_checkpoint(project)


def start_epoch(project: "Project", *, by: str, reason: str) -> Checkpoint:
    """Accept the database as it now is. The new origin tells auditors that history may have forked."""
    with signing.signing_lock():
        last = signing.kept_checkpoint(project)
        epoch = max(int(time.time()), TreeHead.parse(last.rpartition("\n\n")[0] + "\n").epoch + 1 if last else 0)
        log_administration(project, "checkpoint.epoch_started", by=by, epoch=epoch, reason=reason, after=last or None)
        _keep_empty_tree(project, epoch)
        project.streams.update(sealed_length=0)  # The markers may describe seals that the database no longer has.
        return make_checkpoint(project)


def subtrees_of(project: "Project") -> Subtree:
    @lru_cache(4096)
    def completed_by(index: int) -> bytes:
        statement = f'SELECT subtrees FROM {Seal._meta.db_table} WHERE project_id = %s AND "index" = %s'
        return next((bytes(subtrees or b"") for (subtrees,) in sql.fetch(statement, project.pk, index)), b"")

    return lambda height, last: completed_by(last)[32 * height : 32 * (height + 1)]


def _kept_head(project: "Project") -> TreeHead:
    if not signing.kept_checkpoint(project):
        if project.checkpoints.exists():
            raise Conflict(f"The data folder lacks the last checkpoint, so nothing is signed. {_AFTER_A_RESTORE}")
        _keep_empty_tree(project, epoch=0)
    note = signing.kept_checkpoint(project)
    return TreeHead.parse(open_note(note, signing.trusted_keys(project), "The checkpoint in the data folder"))


def _keep_empty_tree(project: "Project", epoch: int) -> None:
    head = TreeHead(str(project.uid), epoch, 0, EMPTY_ROOT)
    signing.keep_checkpoint(project, signing.sign(project, head.text(timezone.now().isoformat(timespec="seconds"))))


def _tree_extending(project: "Project", kept: TreeHead) -> Frontier:
    """Built on from hashes that give the kept root, so it extends that tree whatever else the database says."""
    tree = Frontier.of(0, kept.size, subtrees_of(project))
    sound = tree.root == kept.root
    for seal in project.seals.filter(index__gte=kept.size).order_by("index").iterator() if sound else ():
        sound &= seal.index == tree.size
        tree.add(seal_hash(seal.stream_name, seal.length, bytes(seal.head)))
    if not sound:
        raise Conflict(f"The log does not extend its last checkpoint, so nothing is signed. {_AFTER_A_RESTORE}")
    return tree


def _seal_what_grew(project: "Project", tree: Frontier) -> None:
    seals_of_stream = Seal.objects.filter(project=project, stream_name=OuterRef("name"))
    last_sealed = Coalesce(Subquery(seals_of_stream.order_by("-length").values("length")[:1]), 0)
    marked = project.streams.filter(length__gt=F("sealed_length")).annotate(sealed=last_sealed).order_by("pk")
    rows, after = marked.values_list("pk", "name", "length", "head", "sealed"), 0
    while chunk := list(rows.filter(pk__gt=after)[:SEALS_PER_COMMIT]):
        seals, after = [], chunk[-1][0]
        for _, name, length, head, sealed in chunk:
            if length > sealed:
                seal = Seal(project=project, index=tree.size, stream_name=name, length=length, head=head)
                seal.subtrees = b"".join(tree.add(seal_hash(name, length, bytes(head))))
                seals.append(seal)
        with transaction.atomic():
            Seal.objects.bulk_create(seals)
            # Waiting for a stream that an append has locked could deadlock. The next run moves its marker.
            unlocked = Stream.objects.filter(pk__in=[row[0] for row in chunk]).select_for_update(
                skip_locked=True, no_key=True
            )
            Stream.objects.filter(pk__in=unlocked.values("pk")).update(sealed_length=last_sealed)
