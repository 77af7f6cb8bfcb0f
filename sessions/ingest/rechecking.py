"""Findings that time or a change of settings brings, and the alerts for findings that are news."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from sessions.access.models import Project
from sessions.access.projects import change_project
from sessions.domain.findings.applying import NewFinding, apply_rules
from sessions.domain.findings.rules import RULES
from sessions.domain.findings.settings import Settings
from sessions.domain.records import Channel, Origin
from sessions.domain.times import to_datetime
from sessions.infrastructure.live import announce
from sessions.infrastructure.plans import in_project
from sessions.infrastructure.workers import wake_worker
from sessions.ingest.storing import record_action
from sessions.log.segments import WATCHBILL
from sessions.outbox.alerts import raise_alert
from sessions.outbox.destinations import is_routed
from sessions.outbox.models import AlertKind
from sessions.projections.costs.book import held_price_book
from sessions.projections.faults import marking_faults
from sessions.projections.findings.cold_caches import changed_comparisons
from sessions.projections.findings.risks import in_force
from sessions.projections.hooks import Changed
from sessions.projections.loading import load_state
from sessions.projections.locking import lock_session
from sessions.projections.models import Session
from sessions.projections.projector import refresh_settings
from sessions.projections.saving import save_states

HISTORY_AFTER = timedelta(hours=1)
_LIVE_CHANNELS = (Channel.API, Channel.CONNECTION)
_SWEEP = "sessions.tasks.check_findings"
_SECONDS_PER_SWEEP = 3

logger = logging.getLogger(__name__)


@transaction.atomic
def change_finding_settings(project: Project, settings: Settings, *, by: str) -> None:
    change_project(project, by=by, finding_settings=asdict(settings))
    newest = project.sessions.order_by("pk").values_list("pk", flat=True).last()
    Project.objects.filter(pk=project.pk).update(recheck_from=newest)
    wake_worker(_SWEEP)


def sessions_to_recheck(project: Project) -> int:
    start = Project.objects.values_list("recheck_from", flat=True).get(pk=project.pk)
    return project.sessions.filter(
        Q(pk__lte=start or 0, erased_at=None) | Q(findings_due_at__lte=timezone.now())
    ).count()


def check_due_sessions() -> None:
    """A session to a transaction, for a few seconds at a time so that other tasks get their turn."""
    deadline = time.monotonic() + _SECONDS_PER_SWEEP
    for session in _due():
        try:
            _recheck(session.project, session.key)
        except Exception:
            logger.exception("The findings of session %s could not be checked.", session.key)
            Session.objects.filter(pk=session.pk).update(findings_due_at=timezone.now() + timedelta(hours=1))
        if time.monotonic() > deadline:
            wake_worker(_SWEEP)
            return
    for _ in compare_caches(is_news=True):
        if time.monotonic() > deadline:
            wake_worker(_SWEEP)
            return


def compare_caches(*, is_news: bool = False) -> Iterator[str]:
    """Raise and clear the findings that rest on an agent's other sessions, and yield each session that changes."""
    for pk, usual in changed_comparisons():
        if session := Session.objects.select_related("project").only("key", "project").filter(pk=pk).first():
            with marking_faults([pk], "comparing its use of the cache"):
                _recheck(session.project, session.key, is_news=is_news, usual_cached_percent=usual)
            yield session.key


def _due() -> Iterator[Session]:
    """Those whose time has come, and then, newest first, those that were checked under older settings."""
    sessions = Session.objects.select_related("project").only("key", "project")
    while timed := list(sessions.filter(findings_due_at__lte=timezone.now())[:200]):
        yield from timed
    while project := Project.objects.exclude(recheck_from=None).first():
        session = sessions.filter(in_project(project.pk), pk__lte=project.recheck_from or 0).order_by("pk").last()
        if session:
            yield session
        # Only if the settings have not changed again meanwhile, which starts from the newest once more.
        same = Project.objects.filter(pk=project.pk, recheck_from=project.recheck_from)
        if same.values_list("finding_settings", flat=True).first() == project.finding_settings:
            same.update(recheck_from=session and session.pk - 1)


@transaction.atomic
def _recheck(project: Project, key: str, *, is_news: bool = False, **learnt: int | None) -> None:
    session = project.sessions.get(key=lock_session(project, key))
    if session.erased_at or session.is_empty:
        return
    refresh_settings(project)
    state, settings = load_state(session), Settings.read(project.finding_settings)
    vars(state.session).update(learnt)
    new = apply_rules(state, settings, held_price_book(project.pk), timezone.now())
    if state.findings.removed_ids() or any(state.findings.changed()):
        announce(project.pk, "findings", f"session/{session.key}")
    save_states([(session, state)])
    if any(each.is_timed or is_news for each in new):
        captured = session.stream.segments.exclude(channel=Channel.ACTION).order_by("number")
        if captured.values_list("channel", flat=True).last() in _LIVE_CHANNELS:
            _alert(project, session, new, active=is_news and _recent(session.last_active_at))


def alert_new_findings(project: Project, batch: list[Changed], origin: Origin) -> None:
    for changed in batch if origin.channel in _LIVE_CHANNELS else ():
        if changed.new_findings:
            # A connection reads old sessions too, so how they arrive does not show that they are going on now.
            session = changed.session
            running = session.status in ("in_progress", "requires_action") and _recent(session.last_seen_at)
            _alert(
                project, session, changed.new_findings, active=running or _recent(to_datetime(session.provider_clock))
            )


def _alert(project: Project, session: Session, new: Sequence[NewFinding], *, active: bool) -> None:
    settings = Settings.read(project.finding_settings)
    for finding, is_timed in new:
        rule, is_news = RULES[finding.rule], _recent(finding.at) if is_timed else active
        if (
            not (is_news and rule.alerts(settings))
            or finding.acknowledged_at
            or finding.identity in session.row.alerted
            or in_force(project).filter(rule=rule.name, agent=session.agent).exists()
        ):
            continue
        routed = is_routed(project, AlertKind.FINDING)
        if stored := routed and session.findings.filter(rule=rule.name, key=finding.key).first():
            # In the log, so that neither a rebuild nor the finding's return sends it again.
            action = {"type": "finding.alerted", "rule": rule.name, "key": finding.key}
            record_action(project, session.key, action, by=WATCHBILL)
            text = f"{finding.message} {finding.evidence}"
            raise_alert(project, rule.title, text, stored.get_absolute_url(), kind=AlertKind.FINDING)


def _recent(moment: datetime | None) -> bool:
    return moment is not None and timezone.now() - moment < HISTORY_AFTER
