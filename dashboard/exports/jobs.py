"""Ask for a report, then make it. The row is the work; a Celery task only wakes a worker to look for it."""

import logging
import shutil
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from threading import Event, Thread

from django.db import InterfaceError, OperationalError, connection, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from dashboard.exports.building import make_file
from dashboard.exports.models import Format, Report
from dashboard.exports.selection import Selection
from dashboard.exports.storage import log_report, remove_files
from sessions.infrastructure.errors import Conflict, Refused
from sessions.infrastructure.live import announce
from sessions.infrastructure.workers import wake_worker

ABANDONED_AFTER = timedelta(minutes=5)
MAX_ATTEMPTS = 3
MAX_AT_ONCE = 2
"""So that reports never take every worker from approvals and alerts."""
_RESULTS = ("counts", "checkpoint", "checkpoint_size", "size", "sha256")
logger = logging.getLogger(__name__)


class Stopped(Conflict):
    def __init__(self) -> None:
        super().__init__("The report was stopped, because it was deleted or a session in it was erased.")


def request_report(selection: Selection, format: str, *, by: str) -> Report:
    report = _create(selection, format, by)
    wake_worker("dashboard.tasks.make_reports")
    return report


def export_report(selection: Selection, format: str, out: Path, *, by: str) -> Report:
    """Make one now, as a file of the caller's, and keep no copy."""
    if out.exists() and not out.is_file():
        raise Refused(f"{out} is not an ordinary file.")
    if not out.parent.is_dir():
        raise Refused(f"There is no folder {out.parent}.")
    # It has a row meanwhile, so that an erasure can stop it. No worker would take it up, as it has no attempts left.
    report = _create(selection, format, by, status=Report.Status.RUNNING, attempt=MAX_ATTEMPTS)
    beside = out.with_name(f".{report.id}.partial")
    try:
        beside.touch()
        made = _make(report)
        shutil.copyfile(made, beside)
        _finish(report, partial(beside.replace, out))
    except Exception as error:
        if not isinstance(error, OperationalError | InterfaceError) and not _fail(report, _problem_in_words(error)):
            raise Stopped from error
        raise
    finally:
        beside.unlink(missing_ok=True)
        remove_files(report)
        Report.objects.filter(pk=report.pk).delete()
    return report


def make_waiting_reports() -> None:
    while report := _claim_next():
        try:
            _finish(report, partial(_make(report).replace, report.path))
        except (OperationalError, InterfaceError):
            raise  # The row stays claimed, and is taken up again once it looks abandoned.
        except Exception as error:
            if _fail(report, _problem_in_words(error)) and not isinstance(error, Refused):
                logger.exception("Report %s could not be made", report.pk)
        finally:
            _clear_up(report)


def _create(selection: Selection, format: str, by: str, **state: object) -> Report:
    if format not in Format.values:
        raise Refused(f"Choose a format: {', '.join(Format.values)}.")
    report = selection.project.reports.create(actor=by, format=format, scope=selection.as_json(), **state)
    announce(report.project_id, "reports")
    return report


def _claim_next() -> Report | None:
    running, silent = Q(status=Report.Status.RUNNING), Q(touched_at__lt=timezone.now() - ABANDONED_AFTER)
    for report in Report.objects.filter(running, silent, attempt__gte=MAX_ATTEMPTS):
        _fail(report, "The process that was making it stopped.")
    if Report.objects.filter(running, ~silent).count() >= MAX_AT_ONCE:
        return None
    waiting = Report.objects.filter(Q(status=Report.Status.QUEUED) | running & silent)
    for report in waiting.select_related("project").order_by("created_at"):
        unclaimed = waiting.filter(pk=report.pk, attempt=report.attempt)
        report.attempt += 1
        if unclaimed.update(status=Report.Status.RUNNING, attempt=report.attempt, touched_at=timezone.now()):
            remove_files(report)
            return report
    return None


def _claimed_row(report: Report) -> QuerySet[Report]:
    return Report.objects.filter(pk=report.pk, status=Report.Status.RUNNING, attempt=report.attempt)


def _make(report: Report) -> Path:
    def progress(stage: str, done: int, total: int) -> None:
        if not _claimed_row(report).update(stage=stage, done=done, total=total, touched_at=timezone.now()):
            raise Stopped
        announce(report.project_id, "reports")

    folder = report.work_folder / str(report.attempt)
    folder.mkdir(parents=True)
    finished = Event()
    Thread(target=_keep_claim, args=(report, finished), name="report-claim", daemon=True).start()
    try:
        return make_file(report, folder, progress)
    finally:
        finished.set()


def _keep_claim(report: Report, finished: Event) -> None:
    """Renew the claim on a report until it is finished.

    Some steps report no progress for minutes, and the report must not look abandoned meanwhile.
    """
    while not finished.wait(ABANDONED_AFTER.total_seconds() / 5):
        with suppress(OperationalError, InterfaceError):
            _claimed_row(report).update(touched_at=timezone.now())
        connection.close()


@transaction.atomic
def _finish(report: Report, deliver: Callable[[], object]) -> None:
    results = {name: getattr(report, name) for name in _RESULTS}
    log_report(report, "made", by=report.actor, scope=report.scope, **results)
    if not _claimed_row(report).update(status=Report.Status.DONE, **results):
        raise Stopped
    deliver()


@transaction.atomic
def _fail(report: Report, problem: str) -> bool:
    """Return False if it had been stopped already, which is no failure."""
    report.sha256 = ""
    log_report(report, "failed", by=report.actor, scope=report.scope, problem=problem)
    if not _claimed_row(report).update(status=Report.Status.FAILED, problem=problem):
        transaction.set_rollback(True)
        return False
    report.covered.all().delete()
    remove_files(report)
    return True


def _clear_up(report: Report) -> None:
    shutil.rmtree(report.work_folder / str(report.attempt), ignore_errors=True)
    with suppress(OSError):  # A later attempt may be at work in it.
        report.work_folder.rmdir()


def _problem_in_words(error: Exception) -> str:
    if isinstance(error, Refused):
        return str(error)
    if isinstance(error, OSError):
        return f"It could not be written: {error.strerror}."
    return "It stopped because of an internal error, and the server's log has the cause."
