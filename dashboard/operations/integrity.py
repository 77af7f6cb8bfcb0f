"""Sign and verify every project's log on a timer, and keep what was found where every page shows it."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection, transaction
from django.urls import reverse
from django.utils import timezone

from approvals.core.verifying import approvals_fault
from sessions.access.models import Project
from sessions.infrastructure.errors import Refused
from sessions.infrastructure.full_disk import disk_is_full
from sessions.infrastructure.live import announce
from sessions.log.checkpoints import make_checkpoint
from sessions.log.models import Checkpoint, Integrity
from sessions.log.signed_notes import VerifierKey
from sessions.log.signing import write_durably
from sessions.log.verify import Verification, verify_log
from sessions.outbox.alerts import raise_alert

VERIFY_EVERY = timedelta(hours=6)
logger = logging.getLogger(__name__)


def verify_project(project: Project, earlier: str = "", keys: Iterable[VerifierKey] = ()) -> Verification:
    try:
        with _unreadable_is_a_fault(project):
            result = verify_log(project, earlier, keys)
            result.fault = result.fault or approvals_fault(project)
    except Refused as fault:
        result = Verification(fault=str(fault))
    if not (earlier and result.fault):  # The fault may lie in the file that was given.
        try:
            _note(project, fault=result.fault, verified_at=timezone.now(), records=result.records)
        except OperationalError as error:
            if connection.in_atomic_block or not disk_is_full(error):
                raise
            result.recorded = False
    return result


def verify_due_projects() -> None:
    for project in Project.objects.all():
        integrity, now = integrity_of(project), timezone.now()
        if Integrity.objects.filter(pk=integrity.pk, due_at__lte=now).update(due_at=now + VERIFY_EVERY):
            verify_project(project)


def sign_every_project() -> None:
    for project in Project.objects.all():
        try:
            with _unreadable_is_a_fault(project):
                checkpoint = make_checkpoint(project)
        except Refused as refusal:
            _note(project, signing_fault=str(refusal))
        else:
            _note(project, signing_fault="", copy_problem=copy_outside(checkpoint))


def copy_outside(checkpoint: Checkpoint) -> str:
    """Return what went wrong, if anything did. A later checkpoint covers all that an earlier one did."""
    folder, url = settings.WATCHBILL_CHECKPOINT_FOLDER, settings.WATCHBILL_CHECKPOINT_URL
    if checkpoint.copied or not (folder or url):
        return ""
    import httpx2  # Slow to load, and most installs never need it.

    try:
        if folder:
            (of_project := Path(folder) / checkpoint.project.slug).mkdir(parents=True, exist_ok=True)
            write_durably(of_project / f"{checkpoint.at:%Y%m%dT%H%M%SZ}-{checkpoint.size}.txt", checkpoint.note)
        headers = {"content-type": "text/plain; charset=utf-8"}
        if url and not (reply := httpx2.post(url, content=checkpoint.note, headers=headers, timeout=10)).is_success:
            return f"The webhook for checkpoints answered {reply.status_code}."
    except OSError as error:
        return f"The folder for checkpoints cannot be written: {error.strerror}."
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        return f"The webhook for checkpoints could not be reached ({type(error).__name__})."
    Checkpoint.objects.filter(pk=checkpoint.pk).update(copied=True)
    return ""


def integrity_of(project: Project) -> Integrity:
    return Integrity.objects.get_or_create(project=project)[0]


@contextmanager
def _unreadable_is_a_fault(project: Project) -> Iterator[None]:
    """A row that was changed by hand can raise anything, and a check that crashed would leave "Intact" showing."""
    try:
        yield
    except (Refused, OSError, InterfaceError):
        raise
    except Exception as error:
        if isinstance(error, OperationalError) and "Could not decode" not in str(error):
            raise  # The database is busy or away, which says nothing about the log.
        logger.debug("A stored value cannot be read.", exc_info=True)
        problem = f"A value in its log or approvals cannot be read ({type(error).__name__})."
        raise Refused(f"Project {project.slug} fails verification. {problem}") from error


def _note(project: Project, **found: object) -> None:
    integrity = integrity_of(project)
    if not (changed := {name: value for name, value in found.items() if getattr(integrity, name) != value}):
        return
    with transaction.atomic():
        Integrity.objects.filter(pk=integrity.pk).update(**changed)
        announce(project.pk, "integrity")
        if fault := changed.get("fault") or changed.get("signing_fault"):
            raise_alert(project, "The log fails verification", str(fault), reverse("overview", args=[project.slug]))
