"""How many failures each day had."""

from collections.abc import Collection
from datetime import date, timedelta

from django.db.models import Sum

from dashboard.figures.charts import COUNT_AXIS, Series, bars, day_axis
from dashboard.figures.figure import Figure, Line
from dashboard.figures.scope import Scope
from dashboard.figures.sparklines import sparkline
from dashboard.figures.steps import StepNumber
from dashboard.tools.counting import failure_parts
from dashboard.tools.failures import Group

MAX_DAYS, MAX_BARS = 366, 31


def _charted_days(scope: Scope) -> tuple[date, date]:
    """The first and the last, though either end of the scope can be open."""
    last = scope.last or max(scope.today, scope.first or date.min)
    earliest = date.fromordinal(max(1, last.toordinal() - MAX_DAYS + 1))
    return max(scope.first or earliest, earliest), last


def _counts(days: Scope, ids: Collection[str], step: int = 1) -> dict[str, list[int]]:
    """By group, for each `step` days. A failure is on the day that its task started, as a cost is."""
    every_day = days.day_starts()
    starts = [every_day[max(0, end - step)] for end in range(len(every_day), 0, -step)][::-1]
    counts = {id: [0] * len(starts) for id in ids}
    for part in failure_parts(days, ids, by_day=True) if starts else ():
        for id, number, count in part.values_list("group", StepNumber(starts)).annotate(count=Sum("weight")):
            counts[id][number] += count
    return counts


def sparklines(scope: Scope, ids: Collection[str]) -> dict[str, str]:
    """By group. Several days share a bar in a long period."""
    days = scope.during(*_charted_days(scope))
    counts = _counts(days, ids, step=days.length // (MAX_BARS + 1) + 1)
    return {id: sparkline([each or None for each in counts[id]], style="failure-spark") for id in ids}


def by_day(group: Group) -> Figure:
    scope, (first, last) = group.scope, _charted_days(group.scope)
    counts = _counts(scope.during(first, last), [group.id])[group.id]
    days = [first + timedelta(number) for number in range(len(counts))]
    lines = [
        Line(day.isoformat(), scope.during(day, day).tasks_address(failure=group.id), [count])
        for day, count in zip(days, counts, strict=True)
    ]
    traces = bars([Series("Failures", "--bad", int)], counts, lines, x=[line.name for line in lines])
    whole_numbers = {"dtick": 1} if max(counts, default=0) < 6 else {}
    layout = {"xaxis": day_axis(first, last), "yaxis": COUNT_AXIS | whole_numbers, "height": 200}
    return Figure("by-day", "Failures by day", ["Day", "Failures"], lines, traces, layout)
