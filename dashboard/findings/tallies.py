"""Findings counted by rule and agent, from rollups where there are some."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from typing import Any

from django.db.models import Count, Exists, F, Max, Min, OuterRef, Q, QuerySet, Sum

from dashboard.figures.cover import Cover, cover_of
from dashboard.figures.scope import NONE, Scope
from dashboard.findings.choosing import ACCEPTED, ACKNOWLEDGED, STATES, Choice
from sessions.domain.exact_json import Json
from sessions.domain.findings.kinds import Kind, kind_of
from sessions.domain.findings.rules import SEVERITIES
from sessions.domain.money import ZERO
from sessions.domain.times import start_of_quarter_hour
from sessions.infrastructure.days import between_days
from sessions.projections.daily.models import OF_THE_TASK, FindingRollup
from sessions.projections.findings.models import AcceptedRisk, Finding
from sessions.projections.findings.ranking import RANK
from sessions.projections.findings.risks import by_rule_and_agent
from sessions.projections.money import money_sum, summed

_SUMS = {"incomplete": Count("pk", filter=Q(cost_complete=False)), **money_sum("total_cost")}


@dataclass
class Row:
    """The findings of one rule in one agent's sessions."""

    rule: str
    kind: Kind
    agent: str
    severity: str
    """The worst among them."""
    mildest: str
    count: int
    sessions: int
    first_seen: datetime
    last_seen: datetime
    total_cost: Decimal
    cost_complete: bool
    accepted: AcceptedRisk | None

    @property
    def agent_filter(self) -> str:
        return self.agent or NONE


@dataclass
class Tally:
    """The findings of one kind."""

    rule: str
    kind: Kind
    severity: str
    """The worst among them."""
    count: int = 0
    is_mixed: bool = False
    """Some are milder."""


def rows_of(choice: Choice) -> list[Row]:
    """The most severe first, then the dearest, then the commonest."""
    risks, found = by_rule_and_agent(choice.scope.project), defaultdict(list)
    for sums in _sums(choice):
        names = sums["rule"], sums["agent"]
        if choice.state == ACKNOWLEDGED or (names in risks) == (choice.state == ACCEPTED):
            found[names].append(sums)
    rows = [_row(*names, parts, risks.get(names)) for names, parts in found.items()]
    return sorted(
        rows, key=lambda row: (SEVERITIES.index(row.severity), -row.total_cost, -row.count, row.rule, row.agent)
    )


def open_by_kind(scope: Scope) -> list[Tally]:
    """In the scope's whole project. The most severe first."""
    rows, kinds = rows_of(Choice(scope.all_time())), dict[str, Tally]()
    for row in sorted(rows, key=lambda row: (SEVERITIES.index(row.severity), row.rule)):
        tally = kinds.setdefault(row.rule, Tally(row.rule, row.kind, row.severity))
        tally.count += row.count
        tally.is_mixed |= row.mildest != tally.severity
    return list(kinds.values())


def _row(rule: str, agent: str, parts: list[Json], accepted: AcceptedRisk | None) -> Row:
    return Row(
        rule=rule,
        kind=kind_of(rule),
        agent=agent,
        severity=min((each["severity"] for each in parts), key=SEVERITIES.index),
        mildest=max((each.get("mildest") or each["severity"] for each in parts), key=SEVERITIES.index),
        count=sum(each["count"] for each in parts),
        sessions=sum(each["new_sessions"] or 0 for each in parts),
        first_seen=min(each["first"] for each in parts),
        last_seen=max(each["last"] for each in parts),
        total_cost=sum((summed(each, "total_cost") for each in parts), ZERO),
        cost_complete=not any(each["incomplete"] for each in parts),
        accepted=accepted,
    )


def _sums(choice: Choice) -> Iterator[Json]:
    scope = choice.scope
    has_rollups = choice.state in STATES and not choice.severity and scope.filters.keys() <= {*OF_THE_TASK}
    if not (has_rollups and (cover := cover_of(scope))):
        yield from _of_findings(choice.findings(), Q())
        return
    yield from _of_rollups(choice, cover)
    for span in cover.spans:
        start, stop = map(start_of_quarter_hour, (span.start, span.stop))
        earlier = Finding.objects.filter(
            between_days("at", scope.first, None, scope.zone),
            session=OuterRef("session"),
            rule=OuterRef("rule"),
            acknowledged_at__isnull=choice.state != ACKNOWLEDGED,
            at__lt=start,
        )
        found = replace(choice, scope=scope.during(None, None)).findings()
        yield from _of_findings(found.filter(at__gte=start, at__lt=stop), ~Q(Exists(earlier)))


def _of_findings(found: QuerySet[Finding], session_is_new: Q) -> Iterator[Json]:
    sessions = Count("session", distinct=True, filter=session_is_new or None)
    sums = _SUMS | {"count": Count("pk"), "new_sessions": sessions, "first": Min("at"), "last": Max("at")}
    # Not grouped by severity, under several of which a session would count twice.
    for row in found.values("rule", agent=F("session__agent")).annotate(worst=Min(RANK), least=Max(RANK), **sums):
        yield row | {"severity": SEVERITIES[row["worst"]], "mildest": SEVERITIES[row["least"]]}


def _of_rollups(choice: Choice, cover: Cover) -> Iterator[Json]:
    wanted, is_new = cover.wanted, Q(follows=None)
    if (start := choice.scope.quarter_hours().get("quarter_hour__gte")) is not None:
        is_new |= Q(follows__lt=start)
    rollups: Any = FindingRollup.objects.filter(
        Q(rule=choice.rule) if choice.rule else Q(),
        Q(agent=wanted["agent"]) if "agent" in wanted else Q(),
        period__in=cover.periods,
        is_acknowledged=choice.state == ACKNOWLEDGED,
    )
    counts = {"count": Sum("weight"), "new_sessions": Sum("sessions", filter=is_new)}
    sums = _SUMS | counts | {"first": Min("first_at"), "last": Max("last_at")}
    if wanted.keys() <= {"agent"}:
        yield from rollups.values("rule", "agent", "severity").annotate(**sums)
        return
    for row in rollups.values("rule", "agent", "severity", "task_kinds").annotate(**sums):
        if any(_is_wanted(wanted, *pair) for pair in json.loads(row["task_kinds"])):
            yield row


def _is_wanted(wanted: dict[str, str], verdict: str, model: str) -> bool:
    return verdict in wanted.get("verdict", verdict).split(",") and model == wanted.get("model", model)
