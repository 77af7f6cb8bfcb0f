"""Count a scope's failures by group, from rollups where there are some."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from django.db.models import Count, Exists, Max, Min, OuterRef, Q, QuerySet, Sum

from dashboard.figures.cover import cover_of
from dashboard.figures.rollups import Parts, is_rollup
from dashboard.figures.scope import NONE, Scope
from sessions.domain.money import ZERO
from sessions.domain.rows import WENT_WRONG
from sessions.projections.calls.models import Failure
from sessions.projections.daily.models import FailureRollup
from sessions.projections.daily.rows import failure_rows
from sessions.projections.money import money_sum, summed


@dataclass
class Waste:
    """The whole cost of a group's tasks that failed or completed with errors. Each task counts once."""

    total_cost: Decimal = ZERO
    cost_complete: bool = True
    tasks: int = 0


class Sightings(NamedTuple):
    tool: str
    message: str
    """The patterns of a group can differ in an <id> for a <number>. The least is stable through a rebuild."""
    first_seen: datetime
    last_seen: datetime


def failures_in(scope: Scope) -> QuerySet[Failure]:
    """A filter that chooses tasks by a failure also leaves out their other failures."""
    chosen = Q(**scope.quarter_hours())
    if scope.filters.keys() - {"agent"}:
        chosen &= Q(Exists(scope.tasks_among(pk=OuterRef("task"))))
    elif agent := scope.filters.get("agent"):
        chosen &= Q(agent="" if agent == NONE else agent)
    for name, column in (("failure", "group"), ("failing", "tool")):
        if value := scope.filters.get(f"also_{name}") or scope.filters.get(name):
            chosen &= Q(**{column: value})
    return scope.project.failures.filter(chosen)


def failure_parts(scope: Scope, ids: Collection[str] | None = None, *, by_day: bool = False) -> Parts:
    """As `dashboard.figures.rollups` gives them. `ids` keeps them to some groups."""
    if cover := cover_of(scope, by_day=by_day):
        others = (failure_rows(Failure.objects.filter(task__in=tasks)) for tasks in cover.other_tasks())
        parts = [cover.rollups(FailureRollup), *others]
    else:
        parts = [failure_rows(failures_in(scope))]
    return parts if ids is None else [part.filter(group__in=ids) for part in parts]


def counted(parts: Parts, column: str) -> Counter[str]:
    counts = Counter[str]()
    for part in parts:
        counts.update(dict(part.values_list(column).annotate(count=Sum("weight"))))
    return counts


def tasks_by_group(scope: Scope) -> Counter[str]:
    counts = Counter[str]()
    for part in failure_parts(scope):
        counts.update(dict(part.values_list("group").annotate(count=_tasks(part))))
    return counts


def sizes_of(scope: Scope, ids: Collection[str]) -> dict[str, tuple[int, int]]:
    """By group, how many failures it has, and in how many tasks."""
    sizes = dict.fromkeys(ids, (0, 0))
    for part in failure_parts(scope, ids):
        for id, count, tasks in part.values_list("group").annotate(count=Sum("weight"), in_tasks=_tasks(part)):
            sizes[id] = sizes[id][0] + count, sizes[id][1] + tasks
    return sizes


def _tasks(part: QuerySet[Any]) -> Sum | Count:
    return Sum("tasks") if is_rollup(part) else Count("task", distinct=True)


def sightings_of(scope: Scope, ids: Collection[str]) -> dict[str, Sightings]:
    """Whatever the scope's days and filters."""
    found = defaultdict[str, list[Any]](list)
    for part in failure_parts(scope.all_time(), ids):
        for id, *row in part.values_list("group").annotate(
            least_tool=Min("tool"), least_pattern=Min("pattern"), first=Min("first_at"), last=Max("last_at")
        ):
            found[id].append(row)
    return {
        id: Sightings(*(pick(column) for pick, *column in zip((min, min, min, max), *rows, strict=True)))
        for id, rows in found.items()
    }


def waste_of(scope: Scope, ids: Collection[str]) -> dict[str, Waste]:
    sums = {id: Waste() for id in ids}
    for part in failure_parts(scope, ids):
        for id, cost, is_complete, tasks in _spoilt(part):
            sums[id].total_cost += cost
            sums[id].cost_complete &= is_complete
            sums[id].tasks += tasks
    return sums


def _spoilt(part: QuerySet[Any]) -> Iterator[tuple[str, Decimal, bool, int]]:
    if is_rollup(part):
        sums = {"count": Sum("tasks"), "incomplete": Sum("incomplete_tasks"), **money_sum("total_cost")}
        for row in part.filter(verdict__in=WENT_WRONG).values("group").annotate(**sums):
            yield row["group"], summed(row, "total_cost"), not row["incomplete"], row["count"]
    else:
        spoilt = part.filter(task__verdict__in=WENT_WRONG)
        for id, _, cost, is_complete in {
            *spoilt.values_list("group", "task", "task__total_cost", "task__cost_complete")
        }:
            yield id, cost, is_complete, 1
