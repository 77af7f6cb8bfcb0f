"""Accept an upload, then import it. The row is the work; a Celery task only wakes a worker to look for it.

A file waits encrypted, and not masked, because policy judges the calls in it by their real arguments.
"""

import logging
import os
from datetime import timedelta
from shutil import copyfileobj
from typing import IO

from django.db import InterfaceError, OperationalError
from django.db.models import Q
from django.utils import timezone

from sessions.access.models import Membership
from sessions.domain.lenient import label
from sessions.domain.records import Channel, Origin
from sessions.infrastructure.encrypted_files import decrypting, encrypting
from sessions.infrastructure.full_disk import disk_is_full
from sessions.infrastructure.live import announce
from sessions.ingest.importing import Import
from sessions.ingest.uploads.models import Upload

ABANDONED_AFTER = timedelta(minutes=2)
SESSIONS_KEPT = 20
logger = logging.getLogger(__name__)


def accept_upload(capture: IO[bytes], name: str, session_id: str, *, by: Membership) -> Upload:
    upload = Upload(project=by.project, actor=by.actor, file_name=label(name), session_id=session_id)
    upload.path.parent.mkdir(exist_ok=True)
    try:
        with upload.path.open("wb") as file, encrypting(file) as copy:
            copyfileobj(capture, copy)
            upload.size = copy.tell()
            # The row promises that the file is there, even after a power cut.
            copy.flush()
            file.flush()
            os.fsync(file.fileno())
        upload.save()
    except Exception as error:
        if disk_is_full(error):  # After any other failure, the row may have been committed.
            upload.path.unlink(missing_ok=True)
        raise
    return upload


def import_waiting_uploads() -> None:
    while upload := _claim_next():
        _import(upload)


def _claim_next() -> Upload | None:
    abandoned = Q(status=Upload.Status.RUNNING, touched_at__lt=timezone.now() - ABANDONED_AFTER)
    waiting = Upload.objects.filter(Q(status=Upload.Status.QUEUED) | abandoned)
    for upload in waiting.order_by("created_at"):
        if waiting.filter(pk=upload.pk).update(status=Upload.Status.RUNNING, touched_at=timezone.now()):
            return upload
    return None


def _import(upload: Upload) -> None:
    row = Upload.objects.filter(pk=upload.pk)
    run = Import(upload.project, Origin(Channel.UPLOAD, upload.actor), upload.session_id)

    def report_progress() -> None:
        row.update(bytes_read=capture.tell(), touched_at=timezone.now())
        announce(upload.project_id, "uploads")

    try:
        with upload.path.open("rb") as file, decrypting(file) as capture:
            run.read(capture, on_progress=report_progress)
        report = run.finish().as_json()
    except Exception as error:
        if isinstance(error, OperationalError | InterfaceError) or disk_is_full(error):
            # The row stays claimed, and is taken up again once it looks abandoned. Repeated records change nothing.
            raise
        logger.exception("Upload %s could not be imported", upload.pk)
        row.update(status=Upload.Status.FAILED)
    else:
        report |= {"sessions": report["sessions"][:SESSIONS_KEPT], "session_count": len(report["sessions"])}
        row.update(status=Upload.Status.DONE, bytes_read=upload.size, report=report)
    upload.path.unlink(missing_ok=True)
    announce(upload.project_id, "uploads")
