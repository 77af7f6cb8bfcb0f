"""Which rollups stand for a scope's tasks, and which of its tasks must be read themselves."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from django.db.models import Q, QuerySet
from django.db.models.expressions import RawSQL

from dashboard.figures.scope import NONE, Scope
from sessions.domain.times import quarter_hour_of, start_of_quarter_hour
from sessions.infrastructure.days import quarter_hours_of_day
from sessions.projections.daily.models import OF_THE_TASK, Rollup
from sessions.projections.daily.standing import ALL_TIME, standing_of
from sessions.projections.models import Task

_COLUMNS = (*OF_THE_TASK, "task_model")
_MAX_SPANS = 3


@dataclass(frozen=True)
class Cover:
    scope: Scope
    periods: list[int]
    spans: list[range]
    """Whole days that are in none of the periods, because they are stale or only partly in the scope."""
    may_mix_models: bool

    @property
    def wanted(self) -> dict[str, str]:
        return {name: "" if each == NONE else each for name, each in self.scope.filters.items() if name in _COLUMNS}

    def without(self, periods: Collection[int]) -> "Cover":
        return replace(self, periods=[each for each in self.periods if each not in periods])

    def rollups(self, rollup: type[Rollup]) -> QuerySet[Any]:
        chosen = [
            Q(verdict__in=value.split(",")) if name == "verdict" else Q(**{name.removeprefix("task_"): value})
            for name, value in self.wanted.items()
        ]
        return rollup._default_manager.filter(*chosen, period__in=one_of(self.periods))

    def other_tasks(self) -> list[QuerySet[Task]]:
        # With the scope's own days as well, SQLite could take those for the bounds of its search.
        tasks = [self.scope.during(None, None).tasks().filter(_within(span)) for span in self.spans]
        # A model also chooses the tasks of other models whose subagents used it.
        if "model" in self.wanted and self.may_mix_models:
            mixed = self.scope.tasks_of_several_models().filter(*self._fresh())
            tasks.append(mixed.exclude(model=self.wanted["model"]))
        return tasks

    def in_rollups(self) -> Q:
        """Of the scope's tasks, it chooses those that `other_tasks` leaves."""
        return Q(*self._fresh(), **{name: value for name, value in self.wanted.items() if name == "model"})

    def _fresh(self) -> list[Q]:
        return [~_within(span) for span in self.spans]


def cover_of(scope: Scope, *, by_day: bool = False) -> Cover | None:
    """None if it has a filter or a time zone that rollups know nothing of. Months are used unless it is `by_day`."""
    if scope.sessions is not None or not scope.filters.keys() <= {*_COLUMNS, "since", "before"}:
        return None
    whole, cut = _days(scope)
    standing = scope.standing or standing_of(scope.project, whole)
    if standing.zone != str(scope.zone):
        return None
    left_out = sorted({day for day in (*standing.stale_days, *cut) if day.start in whole}, key=lambda day: day.start)
    spans = list(_spans(left_out))
    inside = [each for each in standing.periods if whole.start <= each[1] and each[2] <= whole.stop]
    for span in spans:
        inside = [each for each in inside if each[2] <= span.start or span.stop <= each[1]]
    months = {} if by_day else {id: range(start, stop) for id, start, stop, is_month in inside if is_month}
    days = {id: start for id, start, _, is_month in inside if not is_month}
    for month in months.values():
        days = {id: start for id, start in days.items() if start not in month}
    periods = [*months, *days]
    return Cover(scope, periods, spans, standing.may_mix_models)


def one_of(numbers: Collection[int]) -> Any:
    """For an `in` lookup. The ORM takes longer to prepare hundreds of values than the database does to find them."""
    return RawSQL(",".join(f"{each:d}" for each in numbers), []) if numbers else []


def _days(scope: Scope) -> tuple[range, list[range]]:
    """The days that can have its tasks, and those of them that `since` or `before` cuts."""
    bounds, cut = scope.quarter_hours(), []
    start, stop = bounds.get("quarter_hour__gte", ALL_TIME.start), bounds.get("quarter_hour__lte", ALL_TIME[-1]) + 1
    for side in scope.filters.keys() & {"since", "before"}:
        moment = scope.moment(scope.filters[side])
        day = quarter_hours_of_day(quarter_hour_of(moment), scope.zone)
        is_cut = moment != start_of_quarter_hour(day.start)
        cut += [day] * is_cut
        if side == "since":
            start = max(start, day.start)
        else:
            stop = min(stop, day.stop if is_cut else day.start)
    return range(start, stop), cut


def _spans(days: list[range]) -> Iterator[range]:
    """Each span costs a query, so only the widest gaps are kept."""
    gaps = {place: days[place].start - days[place - 1].stop for place in range(1, len(days))}
    cuts = sorted(filter(gaps.get, gaps), key=gaps.__getitem__, reverse=True)[: _MAX_SPANS - 1]
    for first, after in pairwise([0, *sorted(cuts), len(days)] if days else []):
        yield range(days[first].start, days[after - 1].stop)


def _within(span: range) -> Q:
    return Q(quarter_hour__gte=span.start, quarter_hour__lt=span.stop)
