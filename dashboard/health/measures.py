"""Count tasks' verdicts, durations and costs."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any

from django.db.models import Q, Sum

from dashboard.figures.percentiles import Ascending, percentile
from dashboard.figures.rollups import Key, task_parts, with_lists
from dashboard.figures.scope import Scope
from sessions.domain.money import ZERO
from sessions.domain.rows import Verdict
from sessions.projections.daily.number_lists import Run
from sessions.projections.money import money_sum, summed


@dataclass
class Health:
    verdicts: Counter[str] = field(default_factory=Counter)
    runs: list[Run] = field(default_factory=list)
    """Milliseconds, of the tasks whose duration is known."""
    total_cost: Decimal = ZERO
    incomplete_tasks: int = 0
    waiting_tasks: int = 0
    waiting_seconds: float = 0
    _percentiles: dict[int, float | None] = field(default_factory=dict, init=False, compare=False)

    def add(self, other: "Health") -> None:
        self.verdicts.update(other.verdicts)
        self.runs += other.runs
        self.total_cost += other.total_cost
        self.incomplete_tasks += other.incomplete_tasks
        self.waiting_tasks += other.waiting_tasks
        self.waiting_seconds += other.waiting_seconds

    @property
    def tasks(self) -> int:
        return self.verdicts.total()

    @property
    def ended(self) -> int:
        return self.tasks - self.verdicts[Verdict.UNFINISHED]

    @property
    def succeeded(self) -> int:
        return self.verdicts[Verdict.COMPLETED]

    @property
    def cost_complete(self) -> bool:
        return not self.incomplete_tasks

    @property
    def cost_per_success(self) -> Decimal | None:
        """What was spent on the other tasks counts too, since it is part of the price of getting one done."""
        is_known = self.total_cost or self.cost_complete
        return self.total_cost / self.succeeded if self.succeeded and is_known else None

    @cached_property
    def milliseconds(self) -> Ascending:
        return Ascending(self.runs)

    def share(self, verdict: str) -> float | None:
        return self.verdicts[verdict] / self.ended if self.ended else None

    def seconds_at(self, percent: int) -> float | None:
        if percent not in self._percentiles:
            known = self.milliseconds
            self._percentiles[percent] = float(percentile(known, percent)) / 1000 if known else None
        return self._percentiles[percent]


def combined(parts: Iterable[Health]) -> Health:
    total = Health()
    for part in parts:
        total.add(part)
    return total


def measure(scope: Scope, *columns: Any) -> dict[Key, Health]:
    """For each set of values that the tasks have in these columns."""
    aggregates = {
        **{each.value: Sum("weight", filter=Q(verdict=each.value, turn_count__gt=0)) for each in Verdict},
        "incomplete": Sum("weight", filter=Q(cost_complete=False)),
        **money_sum("total_cost"),
    }
    found = defaultdict[Key, Health](Health)
    for part in task_parts(scope, *columns):
        for key, sums, runs in with_lists(part, (*columns, "project"), aggregates, "durations"):
            found[key[:-1]].add(_health(sums, runs))
    return found


def measure_waiting(scope: Scope, waits: dict[int, float], *columns: Any) -> dict[Key, Health]:
    """The same groups, with nothing but their waits. `waits` are those of a scope that begins no later."""
    found = defaultdict[Key, Health](Health)
    for pk, *key in scope.tasks_among(pk__in=waits).values_list("pk", *columns):
        found[tuple(key)].waiting_tasks += 1
        found[tuple(key)].waiting_seconds += waits[pk]
    return found


def _health(sums: dict[str, Any], runs: list[Run]) -> Health:
    return Health(
        Counter({each.value: sums[each] for each in Verdict if sums[each]}),
        runs,
        summed(sums, "total_cost"),
        sums["incomplete"] or 0,
    )
