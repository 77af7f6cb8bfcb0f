"""Run the rules on one session, and make its findings match what they give."""

from datetime import datetime
from itertools import islice

from django.utils import timezone

from sessions.access.models import Project
from sessions.domain.findings.actions import acknowledgement_of, name_of
from sessions.domain.findings.describing import describe
from sessions.domain.findings.rules import RULES, Found
from sessions.domain.findings.settings import Settings
from sessions.domain.lenient import digest, printable
from sessions.domain.tasks import first_task
from sessions.domain.times import to_datetime, to_micros
from sessions.infrastructure import sql
from sessions.infrastructure.live import announce
from sessions.projections.findings.models import Finding
from sessions.projections.models import Note, Session

CHECK_DUE = "check_due"
"""The kind of note that has the sweep run the rules again at its time."""
MAX_PER_RULE = 50
_CLOCK = "clock"
_STATED = ("severity", "message", "evidence", "item_key", "at")


def current_settings(project_id: int) -> Settings:
    """Read afresh, because a follower or an import can outlive a change."""
    [project] = sql.select(Project, "id = %s", project_id)
    return Settings.read(project.finding_settings)


def apply_rules(session: Session) -> None:
    """The caller holds the session's lock, and saves its state, which lists the findings that are new."""
    settings, now, found = current_settings(session.project_id), timezone.now(), {}
    description = describe(session, settings)
    for rule in (each for each in RULES.values() if each.is_on(settings)):
        for each in islice(rule.check(description, settings), MAX_PER_RULE):
            # A key is logged with its acknowledgement and outlives erasure, so it must hold nothing an agent wrote.
            found[rule.name, digest(each.subject).hex()[:16]] = each
    later = {identity: each.due for identity, each in found.items() if each.due and each.due > now}
    _come_back_at(session, min(later.values(), default=None))
    new = _store(session, {identity: each for identity, each in found.items() if identity not in later})
    session.state.values["new_findings"] = [[*identity, bool(found[identity].due)] for identity in new]


def _store(session: Session, wanted: dict[tuple[str, str], Found]) -> list[tuple[str, str]]:
    stored = sql.select(Finding, "session_id = %s AND rule IN %s", session.pk, list(RULES))
    held, due = {(each.rule, each.key): each for each in stored}, {}
    if wanted:
        start = _start_of(session)
        due = {identity: _row(session, *identity, found, start) for identity, found in wanted.items()}
    same = {
        identity
        for identity in due.keys() & held.keys()
        if all(getattr(due[identity], name) == getattr(held[identity], name) for name in _STATED)
    }
    if len(same) < max(len(due), len(held)):
        sql.delete(Finding, "id IN %s", [held[identity].pk for identity in held.keys() - same])
        sql.insert(Finding, [row for identity, row in due.items() if identity not in same])
        announce(session.project_id, "findings", f"session/{session.key}")
    return [identity for identity in due if identity not in held]


def _start_of(session: Session) -> datetime:
    """The session's own column is not brought up to date until later in the batch."""
    if created_at := session.state.get("created_at"):
        return to_datetime(created_at)
    first = first_task(session)
    return first.dated_at if first else to_datetime(session.state.get("first_seen") or 0)


def _row(session: Session, rule: str, key: str, found: Found, start: datetime) -> Finding:
    return sql.new(
        Finding,
        project_id=session.project_id,
        session=session,
        rule=rule,
        key=key,
        severity=RULES[rule].severity,
        message=printable(found.message),
        evidence=printable(found.evidence),
        item_key=found.item_key,
        at=found.due or found.at or start,
        **acknowledgement_of(session, name_of(rule, key)),
    )


def _come_back_at(session: Session, due: datetime | None) -> None:
    micros = to_micros(due) if due else None
    if micros != session.state.get("check_due"):
        session.state.values["check_due"] = micros
        sql.delete(Note, "session_id = %s AND kind = %s AND key = %s", session.pk, CHECK_DUE, _CLOCK)
        if due:
            sql.insert(Note, [sql.new(Note, session=session, kind=CHECK_DUE, key=_CLOCK, at=due)])
