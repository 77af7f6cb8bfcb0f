"""Findings that time or a change of settings brings, and the alerts for findings that are news."""

import logging
import time
import uuid
from dataclasses import asdict
from datetime import datetime, timedelta
from itertools import islice

from django.db import transaction
from django.utils import timezone

from sessions.access.models import Project
from sessions.access.projects import change_project
from sessions.domain.findings.actions import name_of
from sessions.domain.findings.applying import CHECK_DUE, apply_rules, current_settings
from sessions.domain.findings.rules import RULES
from sessions.domain.findings.settings import Settings
from sessions.domain.times import to_datetime
from sessions.infrastructure.workers import wake_worker
from sessions.ingest.storing import Changed, lock_session, record_action
from sessions.log.models import Channel
from sessions.log.segments import WATCHBILL, Origin
from sessions.outbox.alerts import raise_alert
from sessions.projections.models import Note, Session

HISTORY_AFTER = timedelta(hours=1)
_LIVE_CHANNELS = (Channel.API, Channel.CONNECTION)
_SWEEP = "sessions.tasks.check_findings"
_SECONDS_PER_SWEEP = 3

logger = logging.getLogger(__name__)


@transaction.atomic
def change_finding_settings(project: Project, settings: Settings, *, by: str) -> None:
    change_project(project, by=by, finding_settings=asdict(settings))
    # A key of its own, so that a check which began under the old settings cannot tick this one off.
    key, now = uuid.uuid4().hex, timezone.now()
    sessions = iter(list(project.sessions.filter(erased_at=None).values_list("pk", flat=True)))
    while some := list(islice(sessions, 1000)):
        Note.objects.bulk_create(Note(session_id=pk, kind=CHECK_DUE, key=key, at=now) for pk in some)
    wake_worker(_SWEEP)


def sessions_to_recheck(project: Project) -> int:
    due = Note.objects.filter(session__project=project, kind=CHECK_DUE, at__lte=timezone.now())
    return due.values("session").distinct().count()


def check_due_sessions() -> None:
    """A session to a transaction, for a few seconds at a time so that other tasks get their turn."""
    deadline, due = time.monotonic() + _SECONDS_PER_SWEEP, Note.objects.filter(kind=CHECK_DUE)
    while ids := list(due.filter(at__lte=timezone.now()).order_by("-at", "-session").values_list("session")[:200]):
        for session in Session.objects.filter(pk__in=[pk for (pk,) in ids]).select_related("project"):
            try:
                _recheck(session.project, session.key)
            except Exception:
                logger.exception("The findings of session %s could not be checked.", session.key)
                due.filter(session=session).update(at=timezone.now() + timedelta(hours=1))
            if time.monotonic() > deadline:
                wake_worker(_SWEEP)
                return


@transaction.atomic
def _recheck(project: Project, key: str) -> None:
    lock_session(project, key)
    session = project.sessions.get(key=key)
    session.notes.filter(kind=CHECK_DUE, at__lte=timezone.now()).delete()
    if session.erased_at:
        return
    apply_rules(session)
    Session.objects.filter(pk=session.pk).update(packed_state=session.state.pack())
    if any(timed for _, _, timed in session.state.get("new_findings")):
        captured = session.stream.segments.exclude(channel=Channel.ACT).order_by("number")
        if captured.values_list("channel", flat=True).last() in _LIVE_CHANNELS:
            _alert(project, session, active=False)


def alert_new_findings(project: Project, changed: list[Changed], origin: Origin) -> None:
    for session, _, _ in changed if origin.channel in _LIVE_CHANNELS else ():
        if session.state.get("new_findings"):
            # A connection reads old sessions too, so how they arrive does not show that they are going on now.
            running = session.status in ("in_progress", "requires_action") and _recent(session.last_seen_at)
            _alert(project, session, active=running or _recent(to_datetime(session.provider_clock)))


def _alert(project: Project, session: Session, *, active: bool) -> None:
    settings, alerted = current_settings(project.pk), session.state.get("alerted") or ()
    for rule, key, timed in session.state.get("new_findings"):
        if RULES[rule].alerts(settings) and name_of(rule, key) not in alerted and project.destinations.exists():
            finding = session.findings.get(rule=rule, key=key)
            if not finding.acknowledged_at and (_recent(finding.at) if timed else active):
                # In the log, so that neither a rebuild nor the finding's return sends it again.
                record_action(project, session.key, {"type": "finding.alerted", "rule": rule, "key": key}, by=WATCHBILL)
                text = f"{finding.message} {finding.evidence}"
                raise_alert(project, RULES[rule].title, text, finding.get_absolute_url())


def _recent(moment: datetime | None) -> bool:
    return moment is not None and timezone.now() - moment < HISTORY_AFTER
