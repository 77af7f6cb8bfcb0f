"""How quickly requests are decided, and how often they are approved."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from statistics import median

from approvals.models import Decision, Status
from sessions.access.models import Project

NO_RULE = "No rule"


@dataclass
class DecisionCounts:
    approved: int = 0
    denied: int = 0
    expired: int = 0
    automatic: int = 0
    waits: list[float] = field(default_factory=list)

    def count(self, *, approve: bool, asked_at: datetime, decided_at: datetime) -> None:
        self.approved, self.denied = self.approved + approve, self.denied + (not approve)
        self.waits.append((decided_at - asked_at).total_seconds())

    @property
    def approval_percent(self) -> int | None:
        return round(100 * self.approved / len(self.waits)) if self.waits else None

    @property
    def median_wait(self) -> float | None:
        return median(self.waits) if self.waits else None

    @property
    def longest_wait(self) -> float | None:
        return max(self.waits, default=None)


def by_rule(project: Project, since: datetime) -> list[tuple[str, DecisionCounts]]:
    """Count decisions for each rule. A request's wait runs to the deciding vote."""
    tallies: defaultdict[str, DecisionCounts] = defaultdict(DecisionCounts)
    requests = project.approval_requests.filter(created_at__gte=since)
    denied_at = dict(Decision.objects.filter(request__in=requests, approve=False).values_list("request", "at"))
    columns = ("id", "rule", "status", "approvals_needed", "created_at", "approved_at")
    for id, rule, status, needed, asked_at, approved_at in requests.values_list(*columns):
        tally = tallies[rule or NO_RULE]
        if not needed:
            tally.automatic += 1
        elif decided_at := approved_at or denied_at.get(id):
            tally.count(approve=bool(approved_at), asked_at=asked_at, decided_at=decided_at)
        elif status == Status.EXPIRED:
            tally.expired += 1
    return sorted(tallies.items())


def by_reviewer(project: Project, since: datetime) -> list[tuple[str, DecisionCounts]]:
    """Count votes for each reviewer. Someone who voted again after an edit is counted once, by the later vote."""
    tallies: defaultdict[str, DecisionCounts] = defaultdict(DecisionCounts)
    votes = Decision.objects.filter(request__project=project, request__created_at__gte=since)
    columns = ("member__user__username", "request", "approve", "request__created_at", "at")
    latest = {row[:2]: row for row in votes.order_by("revision").values_list(*columns)}
    for name, _, approve, asked_at, at in latest.values():
        tallies[name].count(approve=approve, asked_at=asked_at, decided_at=at)
    return sorted(tallies.items())
