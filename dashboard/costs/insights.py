"""What the cost page says about a total: its trend, and where it went."""

import calendar
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal

from django.db.models import Max, Q, QuerySet
from django.utils import timezone

from approvals.models import ApprovalRequest
from dashboard.costs.amounts import known
from dashboard.costs.spending import Row, add_up, total_in
from dashboard.figures.changes import is_nearly_empty, recorded_from, relative_change
from dashboard.figures.scope import Scope
from sessions.projections.models import Session, Task


@dataclass
class Change:
    before: Row
    words: str
    """Empty if the earlier period is too nearly empty to compare with."""
    recorded_from: date | None
    """Set where the project's records begin inside the earlier period, which makes the change look larger."""


@dataclass
class Projection:
    so_far: Row
    cost: Decimal


def change_on_previous(scope: Scope, total: Row) -> Change | None:
    previous = scope.previous()
    if known(total.total_cost, total) is None:
        return None
    if previous is None or not (before := total_in(previous)).total_cost:
        return None
    too_little = is_nearly_empty(previous, before.tasks, beside=total.tasks)
    return Change(
        before, "" if too_little else relative_change(before.total_cost, total.total_cost), recorded_from(previous)
    )


def steepest_rise(days: list[Row]) -> date | None:
    """The day whose cost rose the most over that of the day before it."""
    costs = {date.fromisoformat(row.key or ""): row.total_cost for row in days}
    rises = {day: costs[day] - costs.get(day - timedelta(1), 0) for day in sorted(costs)[1:]}
    return max((day for day in rises if rises[day] > 0), key=rises.__getitem__, default=None)


def projection(scope: Scope, days_in_scope: list[Row]) -> Projection | None:
    """This month, if the rest of it goes as it has so far. Less than a day is too little to go on."""
    first = scope.today.replace(day=1)
    if (scope.first or first) <= first and scope.last == scope.today:
        so_far = add_up(day for day in days_in_scope if str(day.key) >= first.isoformat())
    else:
        so_far = total_in(scope.during(first, scope.today))
    days = Decimal((timezone.now() - datetime.combine(first, time(), scope.zone)).total_seconds()) / 86_400
    if days < 1 or not so_far.total_cost:
        return None
    return Projection(
        so_far, so_far.total_cost * max(Decimal(1), calendar.monthrange(first.year, first.month)[1] / days)
    )


def container_seconds_waiting(tasks_among: Callable[..., QuerySet[Task]], requests: QuerySet[ApprovalRequest]) -> float:
    """How long hosted containers stood waiting for a reviewer. OpenAI does not say whether it bills that time."""
    reviewed = requests.filter(approvals_needed__gt=0)
    if not reviewed.exists():
        return 0
    asking = Session.objects.filter(project__in=reviewed.values("project"), key__in=reviewed.values("session_id"))
    hosted = tasks_among(session__in=asking.exclude(environment_key=""))
    denied_at = Max("decisions__at", filter=Q(decisions__approve=False))
    times = reviewed.values("session_id", "created_at", "approved_at", "expires_at").annotate(denied_at=denied_at)
    waits = defaultdict(list)
    for request in times.filter(session_id__in=hosted.values("session__key")):
        decided_at = request["approved_at"] or request["denied_at"] or request["expires_at"]
        waits[request["session_id"]].append((request["created_at"], decided_at))
    total = timedelta()
    for session_id, start, end in hosted.values_list("session__key", "started_at", "ended_at"):
        counted_to = start
        for asked_at, decided_at in sorted(waits[session_id]):
            if start and end and counted_to and start <= asked_at < end:
                total += max(timedelta(), min(decided_at, end) - max(asked_at, counted_to))
                counted_to = max(counted_to, decided_at)
    return total.total_seconds()
