from datetime import date
from functools import partial

from ninja import Field, Query, Router, Schema

from dashboard.costs.change.periods import earlier_period, spent_in
from dashboard.costs.change.splitting import Cause, Part, split
from dashboard.costs.listing import page_of
from dashboard.costs.spending import Row, groups_in, spending
from dashboard.figures.parameters import Filters
from dashboard.figures.scope import Scope as TaskScope
from sessions.access.models import Scope
from sessions.domain.exact_json import Json
from sessions.domain.money import exact
from sessions.infrastructure.errors import Refused
from sessions.web.access.bearer import KeyRequest, key_with
from sessions.web.paging import Paging
from sessions.web.parameters import refuse_unreadable
from sessions.web.sessions.shapes import Cost, Tokens, cost_json, usage_json

router = Router(tags=["Costs"])


class CostRow(Schema):
    key: str | list[str | None] | None = Field(description="With two groups, a list of two")
    session_id: str | None = Field(None, description="With `group=task`, the session of the task")
    usage: Tokens | None
    cost: Cost


class CostList(Schema):
    data: list[CostRow]
    next: str | None


class ChangeFilters(Filters):
    before_from: date | None = Field(None, description="By default, the earlier period is as many days just before")
    before_to: date | None = None


class ChangeSource(Schema):
    agent: str | None
    model: str | None = Field(description="The tasks' own")
    subject: str | None = Field(description="A container, a tool, or another model that those tasks used")
    amount: str


class ChangePart(Schema):
    cause: str = Field(description=", ".join(Cause))
    amount: str
    sources: list[ChangeSource]


class ChangePeriod(Schema):
    first: str | None = Field(alias="from")
    to: str | None
    tasks: int
    incomplete_tasks: int


class CostChange(Schema):
    before: str
    after: str
    complete: bool = Field(description="If false, some cost is unknown, and only the rest is split")
    periods: dict[str, ChangePeriod] = Field(description="`before` and `after`")
    parts: list[ChangePart]


@router.get("/costs", auth=key_with(Scope.READ), response=CostList, exclude_unset=True)
def list_costs(request: KeyRequest, paging: Query[Paging], filters: Query[Filters], group: str = "day") -> Json:
    """Costs by `day`, `task`, `session`, `model`, `agent`, `verdict`, `tool` or `metadata.KEY`, or by two of them."""
    scope, problems = TaskScope.read(request.auth.project, request.GET)
    refuse_unreadable(problems)
    first, *second = groups = groups_in(group)
    rows, cursor = page_of(paging, scope, groups, partial(spending, group=first, then="".join(second)), lambda row: row)
    return {"data": [_json(row, paired=bool(second)) for row in rows], "next": cursor}


@router.get("/costs/change", auth=key_with(Scope.READ), response=CostChange, by_alias=True)
def cost_change(request: KeyRequest, filters: Query[ChangeFilters]) -> Json:
    """Why one period cost more or less than another. The parts add up to `after` less `before` exactly."""
    scope, problems = TaskScope.read(request.auth.project, request.GET)
    scope = scope.or_recent().for_one_reply()
    earlier, more_problems = earlier_period(scope, request.GET)
    refuse_unreadable(problems | more_problems)
    if scope.first and scope.last and scope.last < scope.first:
        raise Refused("to: It is earlier than from.")
    if earlier is None:
        raise Refused("Give both `from` and `to`, or give `before_from` or `before_to`.")
    spent = {"before": spent_in(earlier), "after": spent_in(scope)}
    periods = {
        name: {
            "from": each.scope.query.get("from"),
            "to": each.scope.query.get("to"),
            "tasks": each.tasks,
            "incomplete_tasks": each.incomplete_tasks,
        }
        for name, each in spent.items()
    }
    return {
        **{name: exact(each.total_cost) for name, each in spent.items()},
        "complete": all(each.cost_complete for each in spent.values()),
        "periods": periods,
        "parts": [_part_json(part) for part in split(spent["before"].work, spent["after"].work)],
    }


def _part_json(part: Part) -> Json:
    sources = [
        {"agent": agent or None, "model": model or None, "subject": subject or None, "amount": exact(amount)}
        for ((agent, model), subject), amount in part.sources.items()
    ]
    return {"cause": part.cause.value, "amount": exact(part.amount), "sources": sources}


def _json(row: Row, *, paired: bool) -> Json:
    names: Json = {"key": [row.key, row.second_key] if paired else row.key}
    names |= {"session_id": row.session_id} if row.session_id else {}
    return names | {"usage": usage_json(row.usage), "cost": cost_json(row)}
