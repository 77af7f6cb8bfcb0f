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
from sessions.connectors.errands import Done, Kind, OnHold, register, send_errand
from sessions.connectors.models import Connection, Errand
from sessions.connectors.remote import Remote
from sessions.domain.exact_json import Json
from sessions.domain.facts import NoteKind
from sessions.domain.limits import MIB
from sessions.infrastructure.errors import Conflict, Refused
from sessions.infrastructure.full_disk import disk_is_full
from sessions.ingest.storing import record_action
from sessions.projections.models import Session

LARGEST_ARTIFACT = 256 * MIB


def archive_path(project: Project, session_id: str, sha256: str) -> Path:
    """No part of it comes from the agent. A session's id is hashed because some file systems ignore case."""
    folder = hashlib.sha256(session_id.encode()).hexdigest()[:32]
    return Path(settings.WATCHBILL_HOME) / "artifacts" / project.uid.hex / folder / sha256


@transaction.atomic
def archive_artifacts(session: Session, *, by: str) -> None:
    if not Connection.objects.filter(project=session.project_id).exists():
        raise Conflict("Only a project that is connected to OpenAI can archive artifacts.")
    if session.erased_at:
        raise Conflict("This session has been erased.")
    record_action(session.project, session.key, {"type": "artifact.archive_requested"}, by=by)
    archived = [note.key for note in session.notes.filter(kind=NoteKind.ARTIFACT) if note.state.get("sha256")]
    send_errand(session.project, session.key, ARCHIVE.name, already=archived)


async def _attempt(errand: Errand, remote: Remote) -> Done:
    done = Done()
    async for page in remote.pages(remote.sessions.artifacts.list, errand.session_id):
        for artifact in page.objects:
            if artifact["id"] not in errand.details["already"]:
                about = {
                    "artifact_id": artifact["id"],
                    "path": artifact.get("path"),
                    "turn_id": artifact.get("turn_id"),
                }
                try:
                    copied = await _copy(errand, remote, artifact["id"])
                except OSError as error:
                    if disk_is_full(error):
                        raise OnHold("The disk is full.") from error
                    raise
                done.acts.append({"type": "artifact.archived", **about, **copied})
    return done


async def _copy(errand: Errand, remote: Remote, artifact_id: str) -> Json:
    folder, digest = archive_path(errand.project, errand.session_id, "-").parent, hashlib.sha256()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=folder) as copy:
        async for chunk in remote.download(errand.session_id, artifact_id):
            digest.update(chunk)
            copy.write(chunk)
            if copy.tell() > LARGEST_ARTIFACT:
                raise Refused(f"An artifact is larger than {LARGEST_ARTIFACT // MIB} MiB.")
        copy.flush()
        os.fsync(copy.fileno())
        if not (folder / digest.hexdigest()).exists():
            os.link(copy.name, folder / digest.hexdigest())
        return {"sha256": digest.hexdigest(), "size_bytes": copy.tell()}


def _conclude(errand: Errand) -> None:
    if errand.project.sessions.filter(key=errand.session_id).exclude(erased_at=None).exists():  # While it was copying.
        shutil.rmtree(archive_path(errand.project, errand.session_id, "-").parent, ignore_errors=True)


ARCHIVE = register(Kind("archive", _attempt, longest=timedelta(minutes=30), conclude=_conclude))
