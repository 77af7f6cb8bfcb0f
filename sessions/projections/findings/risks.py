"""Accepting the risk of a rule for an agent. No finding's row changes: what is covered is decided when it is read."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from sessions.access.models import Project
from sessions.domain.findings.kinds import kind_of
from sessions.domain.findings.rules import RULES
from sessions.domain.lenient import label, printable
from sessions.infrastructure.days import bounds_of_days
from sessions.infrastructure.errors import Conflict, Refused
from sessions.infrastructure.live import announce
from sessions.log.models import Stream
from sessions.log.segments import lock_streams, log_administration
from sessions.projections.findings.models import AcceptedRisk, Finding

MAX_DAYS = 366
LONGEST_REASON = 2000


def in_force(project: Project) -> QuerySet[AcceptedRisk]:
    return project.accepted_risks.filter(ends_at__gt=timezone.now(), withdrawn_at=None, rule__in=list(RULES))


def by_rule_and_agent(project: Project) -> dict[tuple[str, str], AcceptedRisk]:
    return {(each.rule, each.agent): each for each in in_force(project)}


def covered(project: Project) -> Q:
    """Chooses the findings whose risk is accepted."""
    agents, chosen = defaultdict(list), Q(pk__in=[])
    for rule, agent in in_force(project).values_list("rule", "agent"):
        agents[rule].append(agent)
    for rule, names in agents.items():
        chosen |= Q(rule=rule, session__in=project.sessions.filter(agent__in=names).values("pk"))
    return chosen


def open_findings(project: Project) -> QuerySet[Finding]:
    """Those that nobody has acknowledged, and whose risk is not accepted."""
    return project.findings.filter(acknowledged_at=None).exclude(covered(project))


def with_risks(project: Project, findings: Iterable[Finding]) -> list[Finding]:
    """Give each its `accepted`. They must have their sessions."""
    risks = by_rule_and_agent(project) if (found := list(findings)) else {}
    for each in found:
        each.accepted = risks.get((each.rule, each.session.agent))
    return found


def days_allowed(project: Project) -> tuple[date, date]:
    today = timezone.localdate(timezone=project.zone)
    return today, today + timedelta(MAX_DAYS)


@transaction.atomic
def accept_risk(project: Project, rule: str, agent: str, reason: str, until: date, *, by: str) -> AcceptedRisk:
    """It holds to the end of that day in the project's time zone. An empty `agent` is the sessions that name none."""
    reason, (first, last) = printable(reason.strip()), days_allowed(project)
    if not kind_of(rule).can_be_accepted:
        raise Refused(
            f"“{label(kind_of(rule).title)}” cannot be accepted in advance. Acknowledge each finding instead."
        )
    if not 0 < len(reason) <= LONGEST_REASON:
        raise Refused(f"Give a reason, of up to {LONGEST_REASON:,} characters.")
    if not first <= until <= last:
        raise Refused(f"Choose an end date from {first} to {last}.")
    if agent != printable(agent) or not project.sessions.filter(agent=agent).exists():
        raise Refused(f"No session of this project has the agent “{label(agent)}”.")
    lock_streams(project, [Stream.ADMINISTRATION])
    if held := in_force(project).filter(rule=rule, agent=agent).first():
        raise Conflict(f"This risk is accepted already, until {held.until}. Withdraw that first.")
    ends_at = bounds_of_days(until + timedelta(1), None, project.zone)["gte"]
    risk = project.accepted_risks.create(
        rule=rule, agent=agent, reason=reason, until=until, ends_at=ends_at, accepted_by=by
    )
    details = {"reason": reason, "until": until.isoformat(), "ends_at": ends_at.isoformat()}
    log_administration(project, "risk.accepted", by=by, risk=risk.pk, rule=rule, agent=agent, **details)
    announce(project.pk, "findings")
    return risk


@transaction.atomic
def withdraw_risk(risk: AcceptedRisk, *, by: str) -> None:
    project = risk.project
    lock_streams(project, [Stream.ADMINISTRATION])
    if not in_force(project).filter(pk=risk.pk).update(withdrawn_at=timezone.now(), withdrawn_by=by):
        raise Conflict("That acceptance has lapsed, or has been withdrawn already.")
    log_administration(project, "risk.withdrawn", by=by, risk=risk.pk, rule=risk.rule, agent=risk.agent)
    announce(project.pk, "findings")
    risk.refresh_from_db()
