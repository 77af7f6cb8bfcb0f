import math
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Any

from ninja import Field, Query, Router, Schema

from dashboard.costs.amounts import known
from dashboard.costs.listing import page_of
from dashboard.costs.spending import Row, groups_in
from dashboard.figures.parameters import Filters
from dashboard.figures.scope import Scope as TaskScope
from dashboard.health.comparison import Conclusion, Contrast, contrasts, sample_of
from dashboard.health.failure_shares import failure_shares
from dashboard.health.groups import health_by
from dashboard.health.intervals import Estimate
from dashboard.health.measures import Health
from dashboard.health.setup_changes import history_of
from dashboard.health.sides import read_sides
from sessions.access.models import Scope
from sessions.domain.exact_json import Json
from sessions.domain.money import exact
from sessions.domain.rows import Verdict
from sessions.web.access.bearer import KeyRequest, key_with
from sessions.web.paging import Paging
from sessions.web.parameters import refuse_unreadable
from sessions.web.sessions.shapes import Cost, cost_json, iso

MAX_FAILURES = 100

router = Router(tags=["Health"])


class HealthRow(Schema):
    key: str | list[str | None] | None = Field(description="With two groups, a list of two")
    session_id: str | None = Field(None, description="With `group=task`, the session of the task")
    tasks: int
    verdicts: dict[str, int] = Field(description="How many tasks have each verdict that any has")
    timed_tasks: int = Field(description="Those whose duration is known")
    p50_seconds: float | None
    p95_seconds: float | None
    waiting_seconds: float = Field(description="For people to decide on calls")
    cost: Cost
    cost_per_success: str | None


class HealthList(Schema):
    data: list[HealthRow]
    next: str | None


class Selections(Filters):
    by: str = Field("period", description="`period`, `date`, `agent`, `model` or `metadata.KEY`")
    a: str = Field("", description="The first agent, model or value. By default, one of the two busiest")
    b: str = Field("", description="The second")
    at: str = Field("", description="With `by=date`, the day or moment at which the second side begins")
    other_from: date | None = Field(None, description="With `by=period`, the first side. By default, the days before")
    other_to: date | None = None


class Side(Schema):
    name: str | None
    filters: dict[str, str] = Field(description="The parameters that choose its tasks on other routes")
    tasks: int
    sessions: int


class Interval(Schema):
    """At 95%. Money is a decimal string, and a limit that the data do not set is null."""

    value: float | str
    low: float | str | None
    high: float | str | None


class Compared(Schema):
    a: Interval | None
    b: Interval | None
    difference: Interval | None = Field(description="`b` less `a`")
    conclusion: Conclusion = Field(description="Of `b`, beside `a`")


class ComparedFailure(Compared):
    """The share of tasks that had a failure of this group."""

    id: str
    tool: str | None
    message: str


class Comparison(Schema):
    a: Side
    b: Side
    figures: dict[str, Compared]
    failures: list[ComparedFailure] = Field(description=f"The {MAX_FAILURES} that differ most")
    failure_count: int


class SetupChange(Schema):
    part: str = Field(description="`instructions`, `model`, `tools` or `skills`")
    at: str
    old_session_id: str
    new_session_id: str
    diff: list[dict[str, str]] = Field(description="Each line's `kind` and `text`")


class SetupChanges(Schema):
    data: list[SetupChange] = Field(description="The latest, newest first")
    earlier: int = Field(description="How many more the period has")
    varying: list[str] = Field(description="The parts that differ in nearly every session")
    unrecorded: list[str]


class AgentDays(Schema):
    agent: str = Field("", description="By default, the sessions that name none")
    first: date | None = Field(None, alias="from")
    to: date | None = None
    tz: str = ""


@router.get("/health", auth=key_with(Scope.READ), response=HealthList, exclude_unset=True)
def list_health(request: KeyRequest, paging: Query[Paging], filters: Query[Filters], group: str = "day") -> Json:
    """Verdicts, durations and costs, grouped as costs are."""
    scope, problems = TaskScope.read(request.auth.project, request.GET)
    refuse_unreadable(problems)
    groups = groups_in(group)
    rows, cursor = page_of(paging, scope, groups, partial(health_by, groups=groups), lambda pair: pair[0])
    return {"data": [_row(row, health, paired=len(groups) > 1) for row, health in rows], "next": cursor}


@router.get("/compare", auth=key_with(Scope.READ), response=Comparison)
def compare(request: KeyRequest, selections: Query[Selections]) -> Json:
    """Two selections of tasks side by side, with intervals. With no days given, the last 30 are used."""
    scope, problems = TaskScope.read(request.auth.project, request.GET)
    sides = read_sides(scope.or_recent().for_one_reply(), request.GET)
    refuse_unreadable(problems | sides.problems)
    samples = [sample_of(each) for each in sides.scopes]
    failures, failure_count = failure_shares(samples, MAX_FAILURES)
    return {
        **{
            side: {
                "name": name or None,
                "filters": each.scope.query,
                "tasks": each.health.tasks,
                "sessions": each.sessions,
            }
            for side, name, each in zip("ab", sides.names, samples, strict=True)
        },
        "figures": {each.name: _compared(each) for each in contrasts(samples)},
        "failures": [
            {"id": group.id, "tool": group.tool or None, "message": group.message, **_compared(contrast)}
            for group, _, contrast in failures
        ],
        "failure_count": failure_count,
    }


@router.get("/changes", auth=key_with(Scope.READ), response=SetupChanges)
def list_changes(request: KeyRequest, days: Query[AgentDays]) -> Json:
    """When an agent's instructions, model, tools or skills changed."""
    scope, problems = TaskScope.read(request.auth.project, request.GET)
    refuse_unreadable(problems)
    history = history_of(scope.where("agent", scope.filters.get("agent")))
    changes = [
        {
            "part": each.part,
            "at": iso(each.at),
            "old_session_id": each.old.key,
            "new_session_id": each.new.key,
            "diff": [{"kind": line.kind, "text": line.text + line.changed + line.rest} for line in each.diff],
        }
        for each in history.changes
    ]
    return {"data": changes, "earlier": history.earlier, "varying": history.varying, "unrecorded": history.unrecorded}


def _row(row: Row, health: Health, *, paired: bool) -> Json:
    names: Json = {"key": [row.key, row.second_key] if paired else row.key}
    names |= {"session_id": row.session_id} if row.session_id else {}
    cost = known(row.total_cost, row) if health.succeeded else None
    return names | {
        "tasks": health.tasks,
        "verdicts": {each.value: health.verdicts[each] for each in Verdict if health.verdicts[each]},
        "timed_tasks": len(health.milliseconds),
        "p50_seconds": health.seconds_at(50),
        "p95_seconds": health.seconds_at(95),
        "waiting_seconds": round(health.waiting_seconds, 3),
        "cost": cost_json(row),
        "cost_per_success": None if cost is None else exact(round(cost / health.succeeded, 12)),
    }


def _compared(contrast: Contrast) -> Json:
    def number(value: float) -> Any:
        if math.isinf(value):
            return None
        return exact(round(Decimal(value), 9)) if contrast.name == "cost_per_task" else round(value, 6)

    estimates = zip(("a", "b", "difference"), [*contrast.sides, contrast.difference], strict=True)
    found = {name: each and dict(zip(Estimate._fields, map(number, each), strict=True)) for name, each in estimates}
    return found | {"conclusion": contrast.conclusion}
