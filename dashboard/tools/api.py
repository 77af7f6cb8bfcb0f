from django.http import Http404
from ninja import Field, Query, Router, Schema

from dashboard.figures.parameters import Filters
from dashboard.figures.scope import Scope as TaskScope
from dashboard.tools import trends, triage
from dashboard.tools.counting import Waste, failures_in, waste_of
from dashboard.tools.failures import FailureStatus, Group, find_group, groups_in
from dashboard.tools.usage import ToolUsage, usage_in
from sessions.access.models import Scope
from sessions.domain.exact_json import Json
from sessions.domain.lenient import identifier
from sessions.domain.money import exact
from sessions.web.access.bearer import KeyRequest, key_with, operator_of
from sessions.web.paging import Paging
from sessions.web.parameters import refuse_unreadable
from sessions.web.sessions.shapes import Cost, cost_json, iso

EXAMPLES = 10
router = Router(tags=["Tools"])


class ToolRow(Schema):
    key: str
    calls: int
    failed: int
    denied: int
    unfinished: int = Field(description="Calls with no result in the capture")
    failure_rate: float | None = Field(description="From 0 to 1, among the calls that worked or failed")
    timed: int = Field(description="Calls whose duration is known, of which the percentiles are")
    p50_ms: int | None
    p95_ms: int | None
    cost: Cost


class ToolList(Schema):
    data: list[ToolRow]
    next: str | None


class WastedCost(Schema):
    total: str
    complete: bool
    tasks: int


class FailureRow(Schema):
    id: str
    tool: str | None = Field(description="Null for a failed turn")
    message: str = Field(description="With the parts that vary taken out")
    count: int
    tasks: int
    first_seen: str = Field(description="Whatever the filters, like `last_seen`")
    last_seen: str
    status: FailureStatus
    is_new: bool
    wasted_cost: WastedCost = Field(description="Of its tasks that failed or completed with errors, each once")


class FailureList(Schema):
    data: list[FailureRow]
    next: str | None


class Example(Schema):
    session_id: str
    task_id: str
    item_id: str | None
    message: str
    at: str


class FailureDetail(FailureRow):
    days: dict[str, int] = Field(description="The count on each day that has any, over at most a year")
    examples: list[Example] = Field(description="The latest")


@router.get("/tools", auth=key_with(Scope.READ), response=ToolList)
def list_tools(request: KeyRequest, paging: Query[Paging], filters: Query[Filters]) -> Json:
    """Calls, failures, durations and fees for each tool, most called first."""
    tools, cursor = paging.of_list(usage_in(_scope(request)))
    return {"data": [_tool_json(tool) for tool in tools], "next": cursor}


@router.get("/failures", auth=key_with(Scope.READ), response=FailureList)
def list_failures(
    request: KeyRequest, paging: Query[Paging], filters: Query[Filters], status: FailureStatus | None = None
) -> Json:
    """Failures grouped by cause, most frequent first."""
    scope = _scope(request)
    found = groups_in(scope)
    groups, cursor = paging.of_list(found.with_status(status) if status else found)
    waste = waste_of(scope, [group.id for group in groups])
    return {"data": [_group_json(group, waste[group.id]) for group in groups], "next": cursor}


@router.get("/failures/{failure_id}", auth=key_with(Scope.READ), response=FailureDetail)
def get_failure(request: KeyRequest, failure_id: str, filters: Query[Filters]) -> Json:
    """One group, with its trend and examples."""
    scope = _scope(request)
    described, group = _described(scope, failure_id)
    latest = failures_in(scope).filter(group=group.id).order_by("-at", "-pk")[:EXAMPLES]
    examples = [
        {"session_id": session, "task_id": task, "item_id": item, "message": message, "at": iso(at)}
        for session, task, item, message, at in latest.values_list(
            "task__session__key", "task__key", "item__key", "message", "at"
        )
    ]
    days = {line.name: line.cells[0] for line in trends.by_day(group).lines if line.cells[0]}
    return described | {"days": days, "examples": examples}


@router.post("/failures/{failure_id}/resolve", auth=key_with(Scope.INGEST), response=FailureRow)
def resolve_failure(request: KeyRequest, failure_id: str) -> Json:
    """Resolve it as the key's owner, who must be an operator."""
    triage.resolve(request.auth.project, identifier(failure_id), by=operator_of(request))
    return _described(_all_time(request), failure_id)[0]


@router.post("/failures/{failure_id}/reopen", auth=key_with(Scope.INGEST), response=FailureRow)
def reopen_failure(request: KeyRequest, failure_id: str) -> Json:
    """Undo a resolution, as the key's owner, who must be an operator."""
    triage.reopen(request.auth.project, identifier(failure_id), by=operator_of(request))
    return _described(_all_time(request), failure_id)[0]


def _scope(request: KeyRequest) -> TaskScope:
    scope, problems = TaskScope.read(request.auth.project, request.GET)
    refuse_unreadable(problems)
    return scope.for_one_reply()


def _all_time(request: KeyRequest) -> TaskScope:
    return TaskScope(request.auth.project, None, None, request.auth.project.zone)


def _described(scope: TaskScope, id: str) -> tuple[Json, Group]:
    if not (group := find_group(scope, identifier(id))):
        raise Http404
    return _group_json(group, waste_of(scope, [group.id])[group.id]), group


def _tool_json(tool: ToolUsage) -> Json:
    figures = ("calls", "failed", "denied", "unfinished", "failure_rate", "p50_ms", "p95_ms")
    named = {"key": tool.name, "timed": len(tool.durations), "cost": cost_json(tool.cost)}
    return named | {name: getattr(tool, name) for name in figures}


def _group_json(group: Group, waste: Waste) -> Json:
    return {name: getattr(group, name) for name in ("id", "message", "count", "tasks", "status", "is_new")} | {
        "tool": group.tool or None,
        "first_seen": iso(group.first_seen),
        "last_seen": iso(group.last_seen),
        "wasted_cost": {"total": exact(waste.total_cost), "complete": waste.cost_complete, "tasks": waste.tasks},
    }
