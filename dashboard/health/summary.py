"""A scope's health in all, over time and by agent, beside that of the period before."""

import math
from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from django.db.models import Max, Min
from django.utils import timezone

from dashboard.figures.changes import is_nearly_empty
from dashboard.figures.rollups import task_parts
from dashboard.figures.scope import Scope
from dashboard.figures.steps import StepNumber
from dashboard.health.measures import Health, combined, measure, measure_waiting
from dashboard.health.wording import days_of
from sessions.domain.times import quarter_hour_of, start_of_quarter_hour
from sessions.infrastructure.days import bounds_of_days

MAX_STEPS = 62


@dataclass
class Series:
    total: Health
    steps: list[Health]


@dataclass
class Summary:
    steps: list[Scope]
    """A day each, or several days if the period is long."""
    whole: Series
    agents: dict[str, Series]
    before: Health | None
    """None if too little is recorded of the period before to give a change from it."""

    @cached_property
    def step_names(self) -> list[str]:
        return list(map(days_of, self.steps))


def summarise(scope: Scope) -> Summary:
    steps, previous = _steps(scope), scope.previous()
    starts = [quarter_hour_of(bounds_of_days(step.first, None, scope.zone)["gte"]) for step in steps]
    columns, waits = (StepNumber(starts), "agent"), (previous or scope).waits()
    by_agent = defaultdict[str, list[Health]](lambda: [Health() for _ in steps])
    for (number, agent), health in [
        *measure(scope, *columns).items(),
        *measure_waiting(scope, waits, *columns).items(),
    ]:
        by_agent[agent][number].add(health)
    whole = _series([combined(each[number] for each in by_agent.values()) for number in range(len(steps))])
    before = combined([measure(previous)[()], *measure_waiting(previous, waits).values()]) if previous else None
    if previous and before and is_nearly_empty(previous, before.tasks, beside=whole.total.tasks):
        before = None
    return Summary(steps, whole, {agent: _series(each) for agent, each in by_agent.items()}, before)


def _series(steps: list[Health]) -> Series:
    return Series(combined(steps), steps)


def _steps(scope: Scope) -> list[Scope]:
    first, last = scope.first, scope.last
    if not (first and last):
        ends = [part.aggregate(Min("quarter_hour"), Max("quarter_hour")) for part in task_parts(scope, "quarter_hour")]
        times = [start_of_quarter_hour(each) for pair in ends for each in pair.values() if each is not None]
        first = first or timezone.localdate(min(times, default=None), scope.zone)
        last = last or timezone.localdate(max(times, default=None), scope.zone)
    length = max(1, (last - first).days + 1)
    days = math.ceil(length / MAX_STEPS)
    return [
        scope.during(first + timedelta(start), first + timedelta(min(start + days, length) - 1))
        for start in range(0, length, days)
    ]
