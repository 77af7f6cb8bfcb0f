"""Erase a session everywhere that Watchbill holds it, on request or at the end of the retention period."""

import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from functools import partial
from itertools import chain

from django.db import connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from approvals.core.erasure import erase_requests
from approvals.slack.posting import erase_posts
from dashboard.exports.storage import erase_reports_of
from dashboard.gateway.erasure import erase_exchanges
from dashboard.operations.holds import checked_reason, require_no_hold
from dashboard.tools.triage import forget_emptied
from sessions.access.models import Project
from sessions.connectors.archiving import archive_path
from sessions.domain import rows
from sessions.domain.tombstones import remains_of_task
from sessions.formats.actions import tombstone_fields
from sessions.infrastructure.errors import Conflict
from sessions.infrastructure.live import announce
from sessions.ingest.continuations import forget_content
from sessions.log.reading import read_actions
from sessions.log.segments import WATCHBILL, erase_stream, lock_streams, log_administration
from sessions.outbox.alerts import erase_alerts
from sessions.projections.aliases import joined_streams, keys_it_has_had
from sessions.projections.costs.metering import meter_due_environments
from sessions.projections.daily.rolling import roll_up_stale_days
from sessions.projections.locking import lock_session, lock_sessions
from sessions.projections.models import Session, as_row
from sessions.projections.rebuilding import rebuild_session
from sessions.projections.search.forgetting import erased_words_remain, forget_texts, purge_index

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
    if erased or erased_words_remain():  # A process can die between an erasure and its purge.
        scrub_free_space()


def _candidates() -> Iterator[tuple[Project, str]]:
    for project in Project.objects.filter(retention_days__isnull=False, legal_hold=False):
        for key in past_retention(project, project.retention_days or 0).values_list("key", flat=True):
            yield project, key


@transaction.atomic
def _erase_if_still_due(project: Project, session_key: str) -> bool:
    """Erase a session if it is past retention, and return whether it was.

    It can get a record, and the period can change, until its lock is held.
    """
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
    erase_exchanges(session)
    erase_log_and_tables(session, reason, by=by)
    session.project.outbox.filter(session_id=session.key).update(problem="")  # OpenAI's errors can quote content.
    erase_reports_of(session.project, session.key)


def erase_log_and_tables(session: Session, reason: str, *, by: str) -> None:
    """Drop every body in the session's stream, leave a tombstone, and project the session again from that alone."""
    project = session.project
    joined = joined_streams(project.pk, session.key)
    locked = lock_streams(project, [session.stream.name, *(each.name for each in joined)])
    stream = locked.pop(session.stream.name)
    session = lock_sessions(project, [session.key])[session.key]
    tasks = session.tasks.filter(turn_count__gt=0).prefetch_related("charges").order_by("dated_at", "key")
    kept = [remains_of_task(as_row(rows.Task, vars(task)), task.charges.all()) for task in tasks]
    remains = tombstone_fields(session.row, kept, chain(*map(read_actions, [*joined, stream])), stream.pk)
    for each in locked.values():
        erase_stream(each, {"session": {}, "tasks": [], "acts": []}, reason, by)
    erase_stream(session.stream, remains, reason, by)
    forget_texts(session, erased=True)
    rebuild_session(session)
    forget_emptied(project)
    forget_content(project, [session.key])
    project.watches.filter(session_id=session.key).update(problem="")
    project.outbox.filter(session_id=session.key, kind="archive").delete()
    for key in keys_it_has_had(session):
        project.uploads.filter(report__icontains=f'"{key}"').delete()
        erase_alerts(project, key)
    log_administration(project, "session.erased", by=by, session=session.key, reason=reason)
    transaction.on_commit(partial(shutil.rmtree, archive_path(project, session.key, "-").parent, ignore_errors=True))
    announce(project.pk, "sessions", "findings", "approvals", f"session/{session.key}")


def scrub_free_space() -> None:
    """Clear what committed erasures leave behind.

    SQLite would otherwise keep old words in its index and old pages in its journal.
    """
    roll_up_stale_days()  # They hold the names of tools.
    if connection.vendor == "sqlite":
        purge_index()
        if not connection.in_atomic_block:
            connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")


def apply_inherited_erasures() -> None:
    """Erase sessions that have turned out to be part of one that was erased. A hold puts this off."""
    for session in Session.objects.filter(inherits_erasure=True, erased_at=None, held=False).select_related("project"):
        with suppress(Conflict):
            erase_session(session, "It is part of a session that was erased.", by=WATCHBILL)
