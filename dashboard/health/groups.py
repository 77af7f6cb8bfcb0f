"""Health for the same groups that costs are given for."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from dashboard.costs.spending import Row, group_columns, grouped_by, row_names, spending, tool_name
from dashboard.figures.scope import Scope
from dashboard.health.measures import Health, measure, measure_waiting
from sessions.domain.prices import ChargeKind
from sessions.projections.daily.number_lists import run_of

Names = dict[str, Any]


def health_by(scope: Scope, groups: Sequence[str]) -> list[tuple[Row, Health]]:
    """A task also counts for each tool that it paid for, and for the models of its subagents."""
    scope = grouped_by(scope, groups)
    found, columns, waits = defaultdict[Any, Health](Health), group_columns(scope, groups), scope.waits()
    for key, health in [*measure(scope, *columns).items(), *measure_waiting(scope, waits, *columns).items()]:
        found[tuple(row_names(scope, groups, key).values())].add(health)
    for names, (pk, verdict, milliseconds) in _shared_tasks(scope, groups):
        task = Health(Counter([verdict]), [run_of([milliseconds])], waiting_seconds=waits.get(pk, 0))
        found[tuple(names.values())].add(task)
    rows = spending(scope, groups[0], then="".join(groups[1:]))
    return [(row, found[row.key, row.second_key, row.session_id]) for row in rows]


def _shared_tasks(scope: Scope, groups: Sequence[str]) -> Iterator[tuple[Names, Sequence[Any]]]:
    tasks, columns = (
        scope.tasks().filter(turn_count__gt=0),
        (*group_columns(scope, groups), "pk", "verdict", "duration_ms"),
    )
    if "tool" in groups:
        paying = tasks.filter(charges__kind=ChargeKind.TOOLS).values_list(*columns, "charges__subject")
        for *found, tool in {(*found, tool_name(subject)) for *found, subject in paying}:
            yield row_names(scope, groups, found, tool=tool), found[3:]
    if "model" in groups:
        mixed = scope.tasks_of_several_models().filter(turn_count__gt=0).values_list(*columns, "cost_by_model")
        for *found, models in mixed:
            yield from ((row_names(scope, groups, found, model=model), found[3:]) for model in models)
