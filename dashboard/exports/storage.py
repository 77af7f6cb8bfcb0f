"""Stored reports: handing one out, and deleting them."""

import shutil
from functools import partial

from django.db import transaction
from django.db.models import Q
from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from dashboard.exports.models import Format, Report, ReportedSession
from sessions.access.models import Project
from sessions.infrastructure.errors import Conflict
from sessions.infrastructure.live import announce
from sessions.log.segments import WATCHBILL, log_administration
from sessions.projections.models import Session
from sessions.web.downloads import chunks_of

_MEDIA_TYPES: dict[str, str] = {Format.HTML: "text/html; charset=utf-8", Format.PDF: "application/pdf"}
_NO_FILE: dict[str, str] = {
    Report.Status.FAILED: "This report failed, so it has no file.",
    Report.Status.ERASED: "This report was deleted when a session in it was erased. Make it again.",
}


def log_report(report: Report, step: str, *, by: str, **details: object) -> None:
    """Call it before changing the row. Locking the stream first everywhere prevents deadlock with an erasure."""
    about = {"report_id": report.id, "format": report.format, "sha256": report.sha256 or None}
    log_administration(report.project, f"report.{step}", by=by, **about | details)
    announce(report.project_id, "reports")


def download(report: Report, *, by: str) -> StreamingHttpResponse:
    if report.status != Report.Status.DONE:
        raise Conflict(_NO_FILE.get(report.status, "This report is not ready yet."))
    try:
        file = report.path.open("rb")
    except FileNotFoundError:
        raise Conflict("This report's file is no longer in the data folder. Make it again.") from None
    log_report(report, "downloaded", by=by)
    headers = {
        "Content-Disposition": content_disposition_header(True, report.file_name),
        "Content-Length": report.size,
        "Cache-Control": "no-store",
    }
    media_type = _MEDIA_TYPES.get(report.format, "application/zip")
    return StreamingHttpResponse(chunks_of(file), content_type=media_type, headers=headers)


@transaction.atomic
def delete_report(report: Report, *, by: str) -> None:
    """Delete a report and its file. One that is being made stops at its next step."""
    log_report(report, "deleted", by=by)
    Report.objects.filter(pk=report.pk).delete()
    remove_files(report)


def erase_reports_of(project: Project, session_key: str) -> None:
    """Delete the file of every report that covers a session, and stop any that is being made. The rows remain."""
    _erase_reports(project, session_key)
    # Until the erasure commits, another report can start and still read the content.
    transaction.on_commit(partial(_erase_reports, project, session_key))


def link_reports_to_separated(project: Project, old_key: str, session: Session) -> None:
    """Record that a session is in the reports of the one that it has left.

    A report that was made while it was part of another session holds its content too.
    """
    reports = project.reports.filter(covered__key=old_key).exclude(covered__key=session.key).distinct()
    ReportedSession.objects.bulk_create(ReportedSession(report=each, key=session.key) for each in reports)


def remove_files(report: Report) -> None:
    report.path.unlink(missing_ok=True)
    shutil.rmtree(report.work_folder, ignore_errors=True)


@transaction.atomic
def _erase_reports(project: Project, session_key: str) -> None:
    aliases = project.aliases.filter(session_key=session_key).values("key")
    covering = ReportedSession.objects.filter(Q(key=session_key) | Q(key__in=aliases))
    for report in project.reports.filter(pk__in=covering.values("report")):
        log_report(report, "erased", by=WATCHBILL, session_id=session_key)
        Report.objects.filter(pk=report.pk).update(status=Report.Status.ERASED)
        report.covered.all().delete()
        remove_files(report)
