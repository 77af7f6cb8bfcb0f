"""Add tasks' costs up by day, model or anything else. Pages, charts and the API all read these same rows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from typing import Any

from django.db import connection
from django.db.models import Count, F, Q, Sum, Value
from django.db.models.expressions import RawSQL

from dashboard.figures.rollups import divided, spending_parts
from dashboard.figures.scope import Scope
from sessions.domain.lenient import label
from sessions.domain.money import ZERO
from sessions.domain.prices import ChargeKind
from sessions.domain.times import QUARTER_HOUR
from sessions.domain.usage import Usage
from sessions.infrastructure.errors import Refused
from sessions.projections.daily.models import ChargeRollup
from sessions.projections.money import UNCONVERTED, money_sum, summed

MONEY = ("token_cost", "container_cost", "tool_cost", "total_cost", "high_cost")
INSIGHTS = ("cache_savings", "delegated_cost", "minimum_cost")
_QUANTITIES = ("container_minutes", *Usage._fields)
_MAX_DAYS_LISTED = 1000
GROUPS = {
    "day": "quarter_hour",
    "task": "key",
    "session": "session__key",
    "model": "model",
    "agent": "agent",
    "verdict": "verdict",
    "tool": "",
}
_BEFORE_A_GROUP = re.compile(rf", ?(?=metadata\.|(?:{'|'.join(GROUPS)})(?:,|$))")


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
    second_key: str | None = None
    """Where there are two groups."""

    @property
    def cost_complete(self) -> bool:
        return not self.incomplete_tasks

    def add(self, other: "Row") -> None:
        if other.usage:
            self.usage = other.usage.plus(self.usage or Usage())
        for name in ("tasks", "incomplete_tasks", "container_minutes", *MONEY, *INSIGHTS):
            setattr(self, name, getattr(self, name) + getattr(other, name))


def spending(scope: Scope, group: str, amounts: tuple[str, ...] = MONEY + INSIGHTS, then: str = "") -> list[Row]:
    """Whatever the grouping, the rows add up to the same total. `then` is a second group.

    Tokens and container minutes are added up only along with their costs.
    """
    rows: dict[tuple[str | None, ...], Row] = {}
    groups = (group, then) if then else (group,)
    scope = grouped_by(scope, groups)
    for row in [*_sums(scope, groups, amounts), *_tool_moves(scope, groups), *_model_moves(scope, groups)]:
        names = row.key, row.second_key, row.session_id
        rows.setdefault(names, Row(row.key, second_key=row.second_key, session_id=row.session_id)).add(row)
    return [rows[names] for names in sorted(rows, key=lambda names: [(each is None, each) for each in names])]


def has_two_groups(asked: str) -> bool:
    return bool(_BEFORE_A_GROUP.search(asked))


def groups_in(asked: str) -> list[str]:
    """A comma parts groups only where a group follows it, since a key of metadata can hold one."""
    groups = _BEFORE_A_GROUP.split(asked)
    if len(groups) > 2 or len(set(groups)) < len(groups):
        raise Refused("`group` takes one group, or two different ones with a comma between them.")
    return groups


def add_up(rows: Iterable[Row]) -> Row:
    total = Row(None)
    for row in rows:
        total.add(row)
    return total


def total_in(scope: Scope) -> Row:
    """It leaves out the INSIGHTS."""
    return add_up(_sums(scope, ["tool"], MONEY))  # Without the moves, that is one row.


def tool_name(subject: str) -> str:
    return subject.removeprefix("function/").removeprefix("mcp/")


def grouped_by(scope: Scope, groups: Sequence[str]) -> Scope:
    """The scope whose tasks have the `group_columns`."""
    return replace(scope, labels=tuple(_label_of(group) for group in groups if group.startswith("metadata.")))


def _label_of(group: str) -> str:
    return label(group.removeprefix("metadata."))


def _key(group: str, scope: Scope) -> Any:
    """What the database groups by."""
    if group.startswith("metadata."):
        return F(f"label_{scope.labels.index(_label_of(group))}__value")
    if group not in GROUPS:
        raise Refused(f"`group` must be one of {', '.join(GROUPS)} or metadata.KEY.")
    if group == "day" and connection.vendor == "postgresql" and 0 < scope.length <= _MAX_DAYS_LISTED:
        # It is slow to hand over many groups. SQLite is not, and would have to sort for this.
        return RawSQL("(%s::int[])[width_bucket(quarter_hour, %s::int[])]", [scope.day_starts()] * 2)
    return F(GROUPS[group] or "project")


def group_columns(scope: Scope, groups: Sequence[str]) -> list[Any]:
    """The two keys and the session, of which those that are not wanted are empty."""
    keys = [_key(group, scope) for group in groups]
    return [*keys, *[Value("")] * (2 - len(keys)), F("session__key") if "task" in groups else Value("")]


def row_names(scope: Scope, groups: Sequence[str], columns: Sequence[Any], **instead: str) -> dict[str, Any]:
    """What names the row of a task with these `group_columns`, or of a part of it that has another model or a tool."""
    keys: list[Any] = [None, None]
    for place, (group, name) in enumerate(zip(groups, columns, strict=False)):
        if group == "day":
            name = datetime.fromtimestamp(name * QUARTER_HOUR, scope.zone).date().isoformat()
        keys[place] = instead.get(group, None if group == "tool" else name) or None
    return {"key": keys[0], "second_key": keys[1], "session_id": columns[2] or None}


def _sums(scope: Scope, groups: Sequence[str], amounts: tuple[str, ...]) -> Iterator[Row]:
    aggregates = {
        "count": Sum("weight", filter=Q(turn_count__gt=0)),
        "incomplete": Sum("weight", filter=Q(cost_complete=False)),
        **money_sum(*amounts),
    }
    if "token_cost" in amounts:
        aggregates["counted"] = Count("input_tokens")
        aggregates |= {f"all_{name}": Sum(name, output_field=UNCONVERTED) for name in _QUANTITIES}
    by_name, columns = defaultdict(list), group_columns(scope, groups)
    for part in spending_parts(scope, *columns):
        for found in part.values_list(*columns, "project").annotate(**aggregates):  # The columns can all be constants.
            by_name[tuple(row_names(scope, groups, found).items())].append(found[4:])
    for names, rows in by_name.items():
        sums = {each: int(sum(filter(None, column))) for each, *column in zip(aggregates, *rows, strict=True)}
        usage = Usage(*(sums[f"all_{each}"] for each in Usage._fields)) if sums.get("counted") else None
        money: Any = {each: summed(sums, each) for each in amounts}
        counts: Any = {"tasks": sums["count"], "incomplete_tasks": sums["incomplete"]}
        yield Row(**dict(names), **counts, **money, usage=usage, container_minutes=sums.get("all_container_minutes", 0))


def _tool_moves(scope: Scope, groups: Sequence[str]) -> Iterator[Row]:
    """A task can use several tools. Each one's fees are moved out of the task's row and into its own."""
    if "tool" not in groups:
        return
    for found, count, amount in _fees(scope, group_columns(scope, groups)):
        money: Any = dict.fromkeys(("tool_cost", "total_cost", "high_cost"), amount)
        part = Row(**row_names(scope, groups, found, tool=tool_name(found[3])) | money, tasks=count)
        yield from (part, _taken_from(row_names(scope, groups, found), part))


def _fees(scope: Scope, columns: list[Any]) -> Iterator[tuple[Sequence[Any], int, Decimal]]:
    """The columns with each subject, how many tasks paid for it, and how much."""
    rollups, others = divided(scope, ChargeRollup, *columns)
    queries = [
        (tasks.filter(charges__kind=ChargeKind.TOOLS), "charges__", Count("pk", distinct=True)) for tasks in others
    ]
    for part, of, count in [*queries, *((each.filter(kind=ChargeKind.TOOLS), "", Sum("tasks")) for each in rollups)]:
        aggregates = {"count": count, **money_sum(f"{of}amount")}
        for found in part.values_list(*columns, f"{of}subject").annotate(**aggregates):
            sums = dict(zip(aggregates, found[4:], strict=True))
            yield found, sums["count"], summed(sums, f"{of}amount")


def _model_moves(scope: Scope, groups: Sequence[str]) -> Iterator[Row]:
    """Likewise the tokens of subagents that had a model of their own."""
    if "model" not in groups:
        return
    mixed = scope.tasks_of_several_models()
    columns = (*group_columns(scope, groups), "usage_by_model", "cost_by_model", "cost_complete")
    for *found, usages, costs, complete in mixed.values_list(*columns):
        for model, (total, high) in costs.items():
            money: Any = {"token_cost": Decimal(total), "total_cost": Decimal(total), "high_cost": Decimal(high)}
            names = row_names(scope, groups, found, model=model)
            part = Row(**names | money, tasks=1, incomplete_tasks=int(not complete), usage=Usage(*usages[model]))
            yield from (part, _taken_from(row_names(scope, groups, found), part))


def _taken_from(names: dict[str, Any], part: Row) -> Row:
    usage = Usage(*(-count for count in part.usage)) if part.usage else None
    return Row(**names, **{name: -getattr(part, name) for name in MONEY}, usage=usage)
