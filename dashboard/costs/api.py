from datetime import date
from typing import Annotated

from ninja import Field, Query, Router, Schema

from dashboard.costs.spending import Period, Row, spending
from sessions.access.bearer import KeyRequest, key_with
from sessions.access.models import Scope
from sessions.api.paging import Paging
from sessions.api.shapes import Cost, Tokens, cost_json, usage_json
from sessions.days import require_zone
from sessions.formats.exact_json import Json

router = Router(tags=["Costs"])


class CostRow(Schema):
    key: str | None
    session_id: str | None = Field(None, description="With `group=task`, the session of the task")
    usage: Tokens | None
    cost: Cost


class CostList(Schema):
    data: list[CostRow]
    next: str | None


@router.get("/costs", auth=key_with(Scope.READ), response=CostList, exclude_unset=True)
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
    return {"data": [_json(row) for row in rows], "next": cursor}


def _json(row: Row) -> Json:
    names = {"key": row.key} | ({"session_id": row.session_id} if row.session_id else {})
    return names | {"usage": usage_json(row.usage), "cost": cost_json(row)}
