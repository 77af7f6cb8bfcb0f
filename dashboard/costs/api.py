from datetime import date
from typing import Annotated

from ninja import Query, Router, Schema

from dashboard.costs.spending import Period, spending
from sessions.access.bearer import KeyRequest, key_with
from sessions.access.models import Scope
from sessions.api.paging import Paging
from sessions.api.shapes import Cost, Tokens, cost_json, usage_json
from sessions.days import require_zone
from sessions.formats.exact_json import Json

router = Router(tags=["Costs"])


class CostRow(Schema):
    key: str | None
    usage: Tokens | None
    cost: Cost


class CostList(Schema):
    data: list[CostRow]
    next: str | None


@router.get("/costs", auth=key_with(Scope.READ), response=CostList)
def list_costs(
    request: KeyRequest,
    paging: Query[Paging],
    group: str = "day",
    first: Annotated[date | None, Query(alias="from")] = None,
    to: date | None = None,
    tz: str = "UTC",
) -> Json:
    """Costs by `day`, `task`, `session`, `model`, `agent`, `verdict` or `metadata.KEY`. Both days are included."""
    rows, cursor = paging.of_list(spending(request.auth.project, Period(first, to, require_zone(tz)), group))
    return {"data": [{"key": r.key, "usage": usage_json(r.usage), "cost": cost_json(r)} for r in rows], "next": cursor}
