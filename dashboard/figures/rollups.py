"""A scope's rows in as few as will do: rollups for the months and days that have them, and tasks' own for the rest.

Ask each part the same query, count with `Sum("weight")`, and add the answers up.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from django.db.models import F, QuerySet, Value

from dashboard.figures.cover import cover_of
from dashboard.figures.scope import Scope
from sessions.domain.exact_json import Json
from sessions.projections.daily.models import OF_THE_TASK, CallRollup, ChargeRollup, LabelRollup, Rollup, TaskRollup
from sessions.projections.daily.number_lists import Listed, Run, from_listed, unpacked
from sessions.projections.daily.rows import call_rows, charge_rows, task_rows
from sessions.projections.models import Task

Parts = list[QuerySet[Any]]
Key = tuple[Any, ...]
_FIRST_LABEL = "label_0__value"


def divided(scope: Scope, rollup: type[Rollup], *columns: Any) -> tuple[Parts, list[QuerySet[Task]]]:
    """The rollups if any will do, and the tasks that are not in them. `columns` are those that the query groups by."""
    if all(map(_is_in_rollups, columns)) and (cover := cover_of(scope, by_day=any(map(_is_of_days, columns)))):
        return [cover.rollups(rollup)], cover.other_tasks()
    return [], [scope.tasks()]


def parts(
    scope: Scope, rollup: type[Rollup], rows_of: Callable[[QuerySet[Task]], QuerySet[Any]], *columns: Any
) -> Parts:
    rollups, others = divided(scope, rollup, *columns)
    return [*rollups, *map(rows_of, others)]


def task_parts(scope: Scope, *columns: Any) -> Parts:
    return parts(scope, TaskRollup, task_rows, *columns)


def call_parts(scope: Scope) -> Parts:
    return parts(scope, CallRollup, call_rows)


def charge_parts(scope: Scope) -> Parts:
    return parts(scope, ChargeRollup, charge_rows)


def spending_parts(scope: Scope, *columns: Any) -> Parts:
    """As `task_parts`, for a query that reads no lists. One of the columns can then be a key of metadata."""
    others = [each for each in columns if _name_of(each) != _FIRST_LABEL]
    is_by_label = len(others) < len(columns) and all(map(_is_in_rollups, others))
    if not (is_by_label and (cover := cover_of(scope, by_day=any(map(_is_of_days, others))))):
        return task_parts(scope, *columns)
    of_key = LabelRollup.objects.filter(period__in=cover.periods, name=scope.labels[0])
    if of_key.filter(value=None).exists():
        return task_parts(scope, *columns)
    labelled = cover.rollups(LabelRollup).filter(name=scope.labels[0]).alias(**{_FIRST_LABEL: F("value")})
    unlabelled = cover.without({*of_key.values_list("period", flat=True).distinct()}).rollups(TaskRollup)
    return [labelled, unlabelled.alias(**{_FIRST_LABEL: Value("")}), *map(task_rows, cover.other_tasks())]


def is_rollup(part: QuerySet[Any]) -> bool:
    return issubclass(part.model, Rollup)


def with_lists(
    part: QuerySet[Any], columns: Sequence[Any], aggregates: Json, listed: str
) -> Iterator[tuple[Key, Json, list[Run]]]:
    """For each set of values in the columns, the aggregates, and the numbers that are in the column `listed`."""
    runs, size = defaultdict(list), len(columns)
    if is_rollup(part):
        for row in part.exclude(**{listed: b""}).values_list(*columns, listed):
            runs[row[:size]].append(unpacked(row[size]))
    else:
        aggregates = aggregates | {"listed": Listed(listed)}
    for row in part.values_list(*columns).annotate(**aggregates):
        sums = dict(zip(aggregates, row[size:], strict=True))
        yield row[:size], sums, [from_listed(sums["listed"])] if "listed" in sums else runs[row[:size]]


def all_of(parts: Parts, listed: str) -> Iterator[Run]:
    """The numbers that are in that column."""
    for part in parts:
        if is_rollup(part):
            yield from map(unpacked, part.values_list(listed, flat=True))
        else:
            yield from (from_listed(each) for _, each in part.values_list("project").annotate(listed=Listed(listed)))


def _name_of(column: Any) -> str | None:
    """A constant has none, and neither has a day's number."""
    return column if isinstance(column, str) else getattr(column, "name", None)


def _is_in_rollups(column: Any) -> bool:
    return _name_of(column) in (None, "project", "quarter_hour", *OF_THE_TASK)


def _is_of_days(column: Any) -> bool:
    return _name_of(column) in (None, "quarter_hour") and not isinstance(column, Value)
