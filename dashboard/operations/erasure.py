"""Erase a session everywhere that Watchbill holds it, on request or at the end of the retention period."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta

from django.db import connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from approvals.core.erasure import erase_requests
from approvals.slack.posting import erase_posts
from dashboard.exports.storage import forget_session
from dashboard.gateway.sweeping import forget_exchanges
from dashboard.operations.holds import checked_reason, erase_log_and_tables, require_no_hold, scrub_free_space
from sessions.access.models import Project
from sessions.infrastructure.errors import Conflict
from sessions.log.segments import WATCHBILL
from sessions.projections.costs.metering import meter_due_environments
from sessions.projections.locking import lock_session
from sessions.projections.models import Session

# SQLite has one writer and no queue. Those who wait try again every tenth of a second.
WORK_SECONDS, REST_SECONDS = 0.1, 0.11
PASS_SECONDS = 480
"""Shorter than the timer's period, so that passes do not pile up. The next one carries on."""


def erase_session(session: Session, reason: str, *, by: str) -> None:
    _erase(session, reason, by=by)
    meter_due_environments()
    scrub_free_space()


def past_retention(project: Project, days: int) -> QuerySet[Session]:
    return project.sessions.filter(last_seen_at__lt=timezone.now() - timedelta(days), erased_at=None, held=False)


def apply_retention() -> None:
    erased, started = False, (rested := time.monotonic())
    for project, session_key in _candidates():
        with suppress(Conflict):
            erased |= _erase_if_still_due(project, session_key)
        meter_due_environments()
        if time.monotonic() - started > PASS_SECONDS:
            break
        if connection.vendor == "sqlite" and time.monotonic() - rested > WORK_SECONDS:
            time.sleep(REST_SECONDS)
            rested = time.monotonic()
    if erased:
        scrub_free_space()


def _candidates() -> Iterator[tuple[Project, str]]:
    for project in Project.objects.filter(retention_days__isnull=False, legal_hold=False):
        for key in past_retention(project, project.retention_days or 0).values_list("key", flat=True):
            yield project, key


@transaction.atomic
def _erase_if_still_due(project: Project, session_key: str) -> bool:
    """It can get a record, and the period can change, until its lock is held."""
    lock_session(project, session_key)
    project.refresh_from_db()
    days = project.retention_days
    if not days or not (session := past_retention(project, days).filter(key=session_key).first()):
        return False
    _erase(session, f"The retention period of {days:,} days ended.", by=WATCHBILL)
    return True


@transaction.atomic
def _erase(session: Session, reason: str, *, by: str) -> None:
    reason = checked_reason(session, reason)
    lock_session(session.project, session.key)
    require_no_hold(session)
    if session.erased_at:
        raise Conflict("This session has been erased already.")
    erase_requests(session)
    erase_posts(session)
    forget_exchanges(session)
    erase_log_and_tables(session, reason, by=by)
    session.project.outbox.filter(session_id=session.key).update(problem="")  # OpenAI's errors can quote content.
    forget_session(session.project, session.key)
