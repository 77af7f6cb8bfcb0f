"""Accept an upload, then import it. The row is the work; a Celery task only wakes a worker to look for it.

A file waits encrypted, and not masked, because policy judges the calls in it by their real arguments.
"""

import logging
import os
from datetime import timedelta
from pathlib import Path
from shutil import copyfileobj

from django.core.files.uploadedfile import UploadedFile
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
from sessions.ingest.uploads.summary import summary_of

ABANDONED_AFTER = timedelta(minutes=2)
logger = logging.getLogger(__name__)


def accept_upload(captures: "list[UploadedFile[bytes]]", session_id: str, *, by: Membership) -> Upload:
    first, *others = (label(each.name) for each in captures)
    upload = Upload(project=by.project, actor=by.actor, file_name=first, other_file_names=others, session_id=session_id)
    try:
        upload.size = sum(_keep(capture, path) for capture, (_, path) in zip(captures, upload.files, strict=True))
        upload.save()
    except Exception as error:
        if disk_is_full(error):  # After any other failure, the row may have been committed.
            _remove_files(upload)
        raise
    return upload


def _keep(capture: "UploadedFile[bytes]", path: Path) -> int:
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file, encrypting(file) as copy:
        copyfileobj(capture, copy)
        # The row promises that the file is there, even after a power cut.
        copy.flush()
        file.flush()
        os.fsync(file.fileno())
        return copy.tell()


def _remove_files(upload: Upload) -> None:
    for _, path in upload.files:
        path.unlink(missing_ok=True)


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
    run = Import(upload.project, Origin(Channel.UPLOAD, upload.actor), upload.session_id, joins=False)
    done, empty_files = 0, []

    def report_progress() -> None:
        row.update(bytes_read=done + capture.tell(), touched_at=timezone.now())
        announce(upload.project_id, "uploads")

    try:
        for name, path in upload.files:
            with path.open("rb") as file, decrypting(file) as capture:
                empty_files += [] if run.read(capture, name, report_progress) else [name]
                done += capture.tell()
        report = summary_of(run.finish(), empty_files)
    except Exception as error:
        if isinstance(error, OperationalError | InterfaceError) or disk_is_full(error):
            # The row stays claimed, and is taken up again once it looks abandoned. Repeated records change nothing.
            raise
        logger.exception("Upload %s could not be imported", upload.pk)
        row.update(status=Upload.Status.FAILED)
    else:
        row.update(status=Upload.Status.DONE, bytes_read=upload.size, report=report)
    _remove_files(upload)
    announce(upload.project_id, "uploads")
