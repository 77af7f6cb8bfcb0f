"""Copy a session's artifacts into the data folder, where they outlive the session."""

import hashlib
import os
import shutil
from datetime import timedelta
from pathlib import Path
from tempfile import NamedTemporaryFile

from django.conf import settings
from django.db import transaction

from sessions.access.models import Project
from sessions.connectors.calls import OpenAICall
from sessions.connectors.models import connection_for
from sessions.connectors.remote import Remote
from sessions.domain.exact_json import Json
from sessions.domain.limits import MIB
from sessions.domain.notes import Artifact, NoteKind
from sessions.infrastructure.errors import Conflict, Refused
from sessions.infrastructure.full_disk import disk_is_full
from sessions.ingest.storing import record_action
from sessions.outbox.models import Message
from sessions.outbox.sending import OnHold, enqueue, register
from sessions.projections.aliases import is_erased
from sessions.projections.models import Session

MAX_ARTIFACT_BYTES = 256 * MIB


def archive_path(project: Project, session_id: str, sha256: str) -> Path:
    """Return where an artifact's copy is kept.

    No part of it comes from the agent. A session's id is hashed because some file systems ignore case.
    """
    folder = hashlib.sha256(session_id.encode()).hexdigest()[:32]
    return Path(settings.WATCHBILL_HOME) / "artifacts" / project.uid.hex / folder / sha256


@transaction.atomic
def archive_artifacts(session: Session, *, by: str) -> None:
    if not connection_for(session.project_id, session.key):
        raise Conflict("Only a project that is connected to OpenAI can archive artifacts.")
    if session.erased_at:
        raise Conflict("This session has been erased.")
    record_action(session.project, session.key, {"type": "artifact.archive_requested"}, by=by)
    archived = [note.key for note in session.notes.filter(kind=NoteKind.ARTIFACT) if note.facts_as(Artifact).sha256]
    enqueue(session.project, ARCHIVE.name, session_id=session.key, already=archived)


async def _attempt(message: Message, remote: Remote) -> list[Json]:
    records = []
    async for page in remote.pages(remote.sessions.artifacts.list, message.session_id):
        for artifact in page.objects:
            if artifact["id"] not in message.details["already"]:
                about = {
                    "artifact_id": artifact["id"],
                    "path": artifact.get("path"),
                    "turn_id": artifact.get("turn_id"),
                }
                try:
                    copied = await _copy(message, remote, artifact["id"])
                except OSError as error:
                    if disk_is_full(error):
                        raise OnHold("The disk is full.") from error
                    raise
                records.append({"type": "artifact.archived", **about, **copied})
    return records


async def _copy(message: Message, remote: Remote, artifact_id: str) -> Json:
    folder, digest = archive_path(message.project, message.session_id, "-").parent, hashlib.sha256()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=folder) as copy:
        async for chunk in remote.download(message.session_id, artifact_id):
            digest.update(chunk)
            copy.write(chunk)
            if copy.tell() > MAX_ARTIFACT_BYTES:
                raise Refused(f"An artifact is larger than {MAX_ARTIFACT_BYTES // MIB} MiB.")
        copy.flush()
        os.fsync(copy.fileno())
        if not (folder / digest.hexdigest()).exists():
            os.link(copy.name, folder / digest.hexdigest())
        return {"sha256": digest.hexdigest(), "size_bytes": copy.tell()}


def _conclude(message: Message) -> None:
    """Remove the copies if the session was erased while they were being made."""
    if is_erased(message.project, message.session_id):
        shutil.rmtree(archive_path(message.project, message.session_id, "-").parent, ignore_errors=True)


ARCHIVE = register(OpenAICall("archive", _attempt, lease=timedelta(minutes=30), conclude=_conclude))
