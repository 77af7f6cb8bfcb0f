from datetime import date

from ninja import Field, Query, Router, Schema

from dashboard.figures.parameters import Filters
from dashboard.figures.scope import Scope as TaskScope
from dashboard.findings.choosing import Choice, choose
from dashboard.findings.tallies import Row, rows_of
from sessions.access.models import Scope
from sessions.domain.exact_json import Json
from sessions.projections.findings.risks import with_risks
from sessions.web.access.bearer import KeyRequest, key_with
from sessions.web.findings.shapes import AcceptedRisk, Finding, Waste, finding_json, risk_json, waste_json
from sessions.web.paging import Paging
from sessions.web.parameters import refuse_unreadable

router = Router(tags=["Findings"])


class FindingFilters(Filters):
    first: date | None = Field(None, alias="from", description="The first day of a finding")
    rule: str = ""
    severity: str = Field("", description="`critical`, `warning` or `hint`")
    show: str = Field("open", description="`open`, `accepted` or `acknowledged`")


class FindingGroup(Schema):
    rule: str
    title: str
    agent: str | None
    severity: str = Field(description="The worst among them")
    count: int
    sessions: int
    first_seen: str
    last_seen: str
    fix: str
    cost: Waste | None
    can_be_accepted: bool
    accepted: AcceptedRisk | None


class FindingGroupList(Schema):
    data: list[FindingGroup]
    next: str | None


class SessionsFinding(Finding):
    session_id: str
    agent: str | None
    at: str


class FindingList(Schema):
    data: list[SessionsFinding]
    next: str | None


class AcceptedRiskList(Schema):
    data: list[AcceptedRisk]
    next: str | None


@router.get("/findings/groups", auth=key_with(Scope.READ), response=FindingGroupList)
def list_finding_groups(request: KeyRequest, paging: Query[Paging], filters: Query[FindingFilters]) -> Json:
    """One row for each rule and agent, the most severe first."""
    rows, cursor = paging.of_list(rows_of(_chosen(request)))
    return {"data": [_group(row) for row in rows], "next": cursor}


@router.get("/findings", auth=key_with(Scope.READ), response=FindingList)
def list_findings(request: KeyRequest, paging: Query[Paging], filters: Query[FindingFilters]) -> Json:
    """The newest first. With a group's `rule` and `agent`, exactly its findings."""
    chosen = _chosen(request).findings()
    page, cursor = paging.of_rows(chosen.select_related("session").defer("session__packed_state"), ("-at", "id"))
    data = [
        finding_json(each)
        | {"session_id": each.session.key, "agent": each.session.agent or None, "at": each.at.isoformat()}
        for each in with_risks(request.auth.project, page)
    ]
    return {"data": data, "next": cursor}


@router.get("/accepted-risks", auth=key_with(Scope.READ), response=AcceptedRiskList)
def list_accepted_risks(request: KeyRequest, paging: Query[Paging]) -> Json:
    """The newest first, with those that have lapsed or were withdrawn."""
    page, cursor = paging.of_rows(request.auth.project.accepted_risks.all(), ("-id",))
    return {"data": [risk_json(each) for each in page], "next": cursor}


def _chosen(request: KeyRequest) -> Choice:
    scope, problems = TaskScope.read(request.auth.project, request.GET)
    chosen, unreadable = choose(scope, request.GET)
    refuse_unreadable(problems | {name: errors[0] for name, errors in unreadable.items()})
    return chosen


def _group(row: Row) -> Json:
    return {
        **{name: getattr(row, name) for name in ("rule", "severity", "count", "sessions")},
        **{name: getattr(row.kind, name) for name in ("title", "fix", "can_be_accepted")},
        "agent": row.agent or None,
        "first_seen": row.first_seen.isoformat(),
        "last_seen": row.last_seen.isoformat(),
        "cost": waste_json(row) if row.kind.has_cost else None,
        "accepted": risk_json(row.accepted) if row.accepted else None,
    }
