"""Add tasks' costs up by day, model or anything else. Pages, charts and the API all read these same rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from typing import Any

from django.db import connection
from django.db.models import Count, F, OuterRef, Q, QuerySet, Subquery, Sum, Value
from django.db.models.expressions import RawSQL

from dashboard.costs.scope import Scope
from sessions.domain.lenient import label
from sessions.domain.money import ZERO
from sessions.domain.prices import ChargeKind
from sessions.domain.times import QUARTER_HOUR
from sessions.domain.usage import Usage
from sessions.infrastructure.errors import Refused
from sessions.projections.costs.models import Charge
from sessions.projections.models import Label, Task
from sessions.projections.money import UNCONVERTED, money_sum, summed

MONEY = ("token_cost", "container_cost", "tool_cost", "total_cost", "high_cost")
INSIGHTS = ("cache_savings", "delegated_cost", "minimum_cost")
_MAX_DAYS_LISTED = 1000
GROUPS = {
    "day": "quarter_hour",
    "task": "key",
    "session": "session__key",
    "model": "model",
    "agent": "session__agent",
    "verdict": "verdict",
    "tool": "",
}


@dataclass
class Row:
    key: str | None
    tasks: int = 0
    incomplete_tasks: int = 0
    usage: Usage | None = None
    container_minutes: int = 0
    token_cost: Decimal = ZERO
    container_cost: Decimal = ZERO
    tool_cost: Decimal = ZERO
    total_cost: Decimal = ZERO
    high_cost: Decimal = ZERO
    cache_savings: Decimal = ZERO
    delegated_cost: Decimal = ZERO
    minimum_cost: Decimal = ZERO
    session_id: str | None = None
    """Set on the row of a task, whose id is unique only within its session."""

    @property
    def cost_complete(self) -> bool:
        return not self.incomplete_tasks

    def add(self, other: "Row") -> None:
        if other.usage:
            self.usage = other.usage.plus(self.usage or Usage())
        for name in ("tasks", "incomplete_tasks", "container_minutes", *MONEY, *INSIGHTS):
            setattr(self, name, getattr(self, name) + getattr(other, name))


def spending(scope: Scope, group: str, amounts: tuple[str, ...] = MONEY + INSIGHTS) -> list[Row]:
    """Whatever the grouping, the rows add up to the same total."""
    rows: dict[tuple[str | None, str | None], Row] = {}
    tasks = scope.tasks()
    for row in [*_sums(tasks, group, scope, amounts), *_moves(tasks, group)]:
        rows.setdefault((row.key, row.session_id), Row(row.key, session_id=row.session_id)).add(row)
    return sorted(rows.values(), key=lambda row: (row.key is None, row.key, row.session_id))


def add_up(rows: Iterable[Row]) -> Row:
    total = Row(None)
    for row in rows:
        total.add(row)
    return total


def total_in(scope: Scope) -> Row:
    """It leaves out the INSIGHTS."""
    return add_up(_sums(scope.tasks(), "tool", scope, MONEY))  # Without `_moves`, that is one row.


def tool_name(subject: str) -> str:
    return subject.removeprefix("function/").removeprefix("mcp/")


def _key(group: str, scope: Scope) -> Any:
    """What the database groups by."""
    if group.startswith("metadata."):
        labels = Label.objects.filter(session=OuterRef("session"), name=label(group.removeprefix("metadata.")))
        return Subquery(labels.values("value")[:1])
    if group not in GROUPS:
        raise Refused(f"`group` must be one of {', '.join(GROUPS)} or metadata.KEY.")
    if group == "day" and connection.vendor == "postgresql" and 0 < scope.length <= _MAX_DAYS_LISTED:
        # It is slow to hand over many groups. SQLite is not, and would have to sort for this.
        return RawSQL("(%s::int[])[width_bucket(quarter_hour, %s::int[])]", [scope.day_starts()] * 2)
    return F(GROUPS[group] or "project")


def _sums(tasks: QuerySet[Task], group: str, scope: Scope, amounts: tuple[str, ...]) -> Iterator[Row]:
    aggregates = {
        "count": Count("pk", filter=Q(turn_count__gt=0)),
        "incomplete": Count("pk", filter=Q(cost_complete=False)),
        "counted": Count("input_tokens"),
        **{f"all_{name}": Sum(name, output_field=UNCONVERTED) for name in ("container_minutes", *Usage._fields)},
        **money_sum(*amounts),
    }
    parts = defaultdict(list)
    session = F("session__key") if group == "task" else Value("")
    grouped = tasks.values_list(_key(group, scope), session).annotate(**aggregates)
    for name, session_id, *figures in grouped:
        if group == "day":
            name = datetime.fromtimestamp(name * QUARTER_HOUR, scope.zone).date().isoformat()
        parts[None if group == "tool" else name or None, session_id or None].append(figures)
    for (name, session_id), rows in parts.items():
        sums = {each: int(sum(filter(None, column))) for each, *column in zip(aggregates, *rows, strict=True)}
        usage = Usage(*(sums[f"all_{each}"] for each in Usage._fields)) if sums["counted"] else None
        money: Any = {each: summed(sums, each) for each in amounts}
        counts = sums["count"], sums["incomplete"], usage, sums["all_container_minutes"]
        yield Row(name, *counts, **money, session_id=session_id)


def _moves(tasks: QuerySet[Task], group: str) -> Iterator[Row]:
    """A task can use several models and tools. Each part is moved out of the task's row and into its own."""
    if group == "tool":
        charges: Any = Charge.objects.filter(task__in=tasks, kind=ChargeKind.TOOLS).values("subject")
        for sums in charges.annotate(count=Count("task", distinct=True), **money_sum("amount")):
            cost = summed(sums, "amount")
            part = Row(
                tool_name(sums["subject"]) or None, sums["count"], tool_cost=cost, total_cost=cost, high_cost=cost
            )
            yield from (part, _taken_from(None, part))
    elif group == "model":
        columns = ("model", "usage_by_model", "cost_by_model", "cost_complete")
        for own, usages, costs, complete in tasks.filter(cost_by_model__isnull=False).values_list(*columns):
            for model, (total, high) in costs.items():
                money: Any = {"token_cost": Decimal(total), "total_cost": Decimal(total), "high_cost": Decimal(high)}
                part = Row(model, 1, int(not complete), Usage(*usages[model]), **money)
                yield from (part, _taken_from(own or None, part))


def _taken_from(key: str | None, part: Row) -> Row:
    usage = Usage(*(-count for count in part.usage)) if part.usage else None
    money: Any = {name: -getattr(part, name) for name in MONEY}
    return replace(Row(key, usage=usage), **money)
