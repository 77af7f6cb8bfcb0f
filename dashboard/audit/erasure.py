"""Erase a session everywhere that Watchbill holds it, on request or at the end of the retention period."""

from contextlib import suppress
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from approvals.upkeep import erase_requests
from dashboard.reports.storage import forget_session
from sessions.access.models import Project
from sessions.audit.log import WATCHBILL
from sessions.derive import meter_due_environments
from sessions.erasing import checked_reason, erase_record, require_no_hold, scrub_free_space
from sessions.errors import Conflict
from sessions.ingest import lock_session
from sessions.tree.models import Session


def erase_session(session: Session, reason: str, *, by: str) -> None:
    _erase(session, reason, by=by)
    scrub_free_space()


def past_retention(project: Project, days: int) -> QuerySet[Session]:
    return project.sessions.filter(last_seen_at__lt=timezone.now() - timedelta(days), erased_at=None, held=False)


def apply_retention() -> None:
    erased = False
    for project in Project.objects.filter(retention_days__isnull=False, legal_hold=False):
        for pk in list(past_retention(project, days := project.retention_days or 0).values_list("pk", flat=True)):
            project.refresh_from_db()
            session = past_retention(project, days).filter(pk=pk).first()
            if session and project.retention_days == days:
                with suppress(Conflict):
                    _erase(session, f"The retention period of {days:,} days ended.", by=WATCHBILL)
                    erased = True
    if erased:
        scrub_free_space()


def _erase(session: Session, reason: str, *, by: str) -> None:
    reason = checked_reason(session, reason)
    with transaction.atomic():
        lock_session(session.project, session.key)
        require_no_hold(session)
        if session.erased_at:
            raise Conflict("This session has been erased already.")
        erase_requests(session)
        erase_record(session, reason, by=by)
        forget_session(session.project, session.key)
    meter_due_environments()
