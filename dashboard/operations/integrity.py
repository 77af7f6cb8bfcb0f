"""Sign and verify every project's log on a timer, and keep what was found where every page shows it."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection, transaction
from django.urls import reverse
from django.utils import timezone
from filelock import FileLock, Timeout

from approvals.core.verifying import approvals_fault
from dashboard.costs.statements.verifying import statements_fault
from dashboard.operations.checkpoint_copies import copy_outside
from dashboard.operations.partial_verification import START_OF_PASS, check_new, check_slice
from dashboard.operations.restore_watch import RestoredMeanwhile, RestoreWatch, watching_for_restore
from sessions.access.models import Project
from sessions.infrastructure.errors import Refused
from sessions.infrastructure.full_disk import disk_is_full
from sessions.infrastructure.live import announce
from sessions.log.checkpoints import make_checkpoint
from sessions.log.models import Integrity
from sessions.log.signed_notes import VerifierKey
from sessions.log.verify import Verification, count_seals, failure, verify_log
from sessions.outbox.alerts import raise_alert
from sessions.outbox.models import AlertKind

PASS_EVERY = timedelta(hours=6)
logger = logging.getLogger(__name__)


def verify_project(
    project: Project, earlier: str = "", keys: Iterable[VerifierKey] = (), watch: RestoreWatch | None = None
) -> Verification:
    """Check the whole of a project's log, approvals and statements at once, and keep the result."""
    started, watch = timezone.now(), watch or RestoreWatch()
    try:
        with _unreadable_is_a_fault(project):
            result = verify_log(project, earlier, keys)
            result.fault = result.fault or approvals_fault(project)
            if not result.fault and (differs := statements_fault(project)):
                result.fault = failure(project, differs)
    except Refused as fault:
        result = Verification(fault=str(fault))
    watch.require_none()
    if not (earlier and result.fault):  # The fault may lie in the file that was given.
        try:
            _save_result(project, watch, **_ended(started, result.fault, result.records), verified_seals=result.seals)
        except OperationalError as error:
            if connection.in_atomic_block or not disk_is_full(error):
                raise
            result.recorded = False
    return result


def verify_due_projects() -> None:
    """Check what is new in each log, and the next slice of its history. Check all of it if an auditor has asked."""
    alone = FileLock(Path(settings.WATCHBILL_HOME) / "verifying.lock", timeout=0)
    with suppress(Timeout, RestoredMeanwhile), alone, watching_for_restore() as watch:
        for project in Project.objects.all():
            before = integrity_of(project)
            if before.verified_at is None:
                _save_result(project, watch, due_at=timezone.now() + PASS_EVERY)
                verify_project(project, watch=watch)
            elif (found := _verify_part(project, before)) and integrity_of(project).verified_at == before.verified_at:
                _save_result(project, watch, **found)  # Unless a check of everything was made or asked for meanwhile.


def _verify_part(project: Project, before: Integrity) -> dict[str, object]:
    """Do one run of the timer, and return the fields of `Integrity` that it changes."""
    now, found = timezone.now(), dict[str, object]()
    started, cursors, records = before.pass_started_at, before.pass_cursors, before.pass_records
    if not started and before.due_at <= now:
        started, cursors, records, found["due_at"] = now, START_OF_PASS, 0, now + PASS_EVERY
    try:
        with _unreadable_is_a_fault(project), _naming_the_project(project):
            # A known fault stands until a whole pass finds none, and is not reported again each minute.
            if not before.fault and (seals := count_seals(project)) != before.verified_seals:
                check_new(project, before.verified_seals, seals)
                found |= {"verified_seals": seals, "new_verified_at": now}
            if not started:
                return found
            cursors, read = check_slice(project, cursors)
    except Refused as fault:
        return found | _ended(started or now, str(fault), records)
    if cursors:
        return found | {"pass_started_at": started, "pass_cursors": cursors, "pass_records": records + read}
    return found | _ended(started, "", records + read)


def _ended(started: datetime, fault: str, records: int) -> dict[str, object]:
    """Return the fields of `Integrity` for a check that reached the end of the log, or a fault."""
    times = {"verified_from": started, "verified_at": timezone.now(), "pass_started_at": None, "new_verified_at": None}
    return {"fault": fault, "records": records, "pass_cursors": {}, "pass_records": 0, **times}


def sign_every_project() -> None:
    with suppress(RestoredMeanwhile), watching_for_restore() as watch:
        for project in Project.objects.all():
            try:
                with _unreadable_is_a_fault(project):
                    checkpoint = make_checkpoint(project)
            except Refused as refusal:
                _save_result(project, watch, signing_fault=str(refusal))
            else:
                _save_result(project, watch, signing_fault="", copy_problem=copy_outside(checkpoint))


def integrity_of(project: Project) -> Integrity:
    return Integrity.objects.get_or_create(project=project)[0]


@contextmanager
def _naming_the_project(project: Project) -> Iterator[None]:
    try:
        yield
    except Refused as fault:
        raise Refused(failure(project, fault)) from None


@contextmanager
def _unreadable_is_a_fault(project: Project) -> Iterator[None]:
    """Turn an error in reading the log into a fault.

    A row that was changed by hand can raise anything, and a check that crashed would leave "Intact" showing.
    """
    try:
        yield
    except (Refused, OSError, InterfaceError):
        raise
    except Exception as error:
        if isinstance(error, OperationalError) and "Could not decode" not in str(error):
            raise  # The database is busy or unavailable, which says nothing about the log.
        logger.debug("A stored value cannot be read.", exc_info=True)
        problem = f"A value in its log or approvals cannot be read ({type(error).__name__})."
        raise Refused(failure(project, problem)) from error


def _save_result(project: Project, watch: RestoreWatch, **found: object) -> None:
    integrity = integrity_of(project)
    if not (changed := {name: value for name, value in found.items() if getattr(integrity, name) != value}):
        return
    with transaction.atomic():
        watch.require_none()  # Under SQLite's write lock, so that a restore cannot come between this and the write.
        Integrity.objects.filter(pk=integrity.pk).update(**changed)
        announce(project.pk, "integrity")
        if fault := changed.get("fault") or changed.get("signing_fault"):
            overview = reverse("overview", args=[project.slug])
            raise_alert(project, "The log fails verification", str(fault), overview, kind=AlertKind.INTEGRITY)
