"""The Tools page, the list of failure groups, and a group's own page."""

from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from dashboard.figures.figure import render_figures
from dashboard.figures.toolbar import choice_of, toolbar
from dashboard.tools import trends, triage
from dashboard.tools.counting import counted, failure_parts, failures_in, waste_of
from dashboard.tools.failures import FailureStatus, Groups, find_group, groups_in
from dashboard.tools.usage import ToolUsage, usage_in
from sessions.access.models import Role
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.display import places_for
from sessions.web.rendering import render

GROUPS_PER_PAGE, TOOLS_PER_PAGE, EXAMPLES, AGENTS = 25, 100, 10, 5
SHOWN: dict[str, tuple[str, Callable[[Groups], Groups]]] = {
    "unresolved": ("Unresolved", lambda groups: groups.with_status(FailureStatus.OPEN, FailureStatus.REGRESSED)),
    "new": ("New or back", Groups.new_or_back),
    "resolved": ("Resolved", lambda groups: groups.with_status(FailureStatus.RESOLVED)),
}
GROUP_ORDERS: dict[str, tuple[str, Callable[[Groups], Groups]]] = {
    "count": ("Most frequent first", lambda groups: groups),
    "last_seen": ("Last seen first", Groups.last_seen_first),
    "first_seen": ("Newest first", Groups.newest_first),
}
TOOL_ORDERS: dict[str, tuple[str, Callable[[ToolUsage], Any]]] = {
    "failed": ("Most failures first", lambda tool: tool.failed),
    "rate": ("Highest failure rate first", lambda tool: tool.failure_rate or 0),
    "calls": ("Most called first", lambda tool: tool.calls),
    "duration": ("Slowest first", lambda tool: tool.p95_ms or 0),
    "fees": ("Highest fees first", lambda tool: tool.fees),
}


def tools(request: ProjectRequest) -> HttpResponse:
    scope, context = toolbar(request, "sort")
    order = choice_of(request, "sort", TOOL_ORDERS, context)
    found = sorted(usage_in(scope), key=TOOL_ORDERS[order][1], reverse=True)
    page = Paginator(found, TOOLS_PER_PAGE).get_page(request.GET.get("page"))
    rows = [
        {
            "tool": tool,
            "percent": None if tool.failure_rate is None else 100 * tool.failure_rate,
            "seconds": [None if each is None else each / 1000 for each in (tool.p50_ms, tool.p95_ms)],
            "calls_address": scope.tasks_address(called=tool.name),
            "failed_address": scope.tasks_address(failing=tool.name),
            "fees_address": scope.tasks_address(tool=tool.charged_as),
            "causes_address": reverse(
                "failures", args=[scope.project.slug], query=scope.narrowed("failing", tool.name).query
            ),
        }
        for tool in page
    ]
    return render(request, "tools/tools.html", context | {"page": page, "rows": rows, **_orders(TOOL_ORDERS, order)})


def failures(request: ProjectRequest) -> HttpResponse:
    scope, context = toolbar(request, "sort", "show")
    order, shown = choice_of(request, "sort", GROUP_ORDERS, context), choice_of(request, "show", SHOWN, context)
    groups = groups_in(scope)
    tabs = {name: choose(groups) for name, (_, choose) in SHOWN.items()}
    chosen: Any = GROUP_ORDERS[order][1](tabs[shown])
    page = Paginator(chosen, GROUPS_PER_PAGE).get_page(request.GET.get("page"))
    ids = [group.id for group in page]
    waste, sparklines = waste_of(scope, ids), trends.sparklines(scope, ids)
    context |= _orders(GROUP_ORDERS, order) | {
        "page": page,
        "rows": [(group, waste[group.id], sparklines[group.id]) for group in page],
        "places": places_for(each.total_cost for each in waste.values()),
        "shown": shown,
        "choices": [(name, words, len(tabs[name])) for name, (words, _) in SHOWN.items()],
        "any_groups": bool(groups),
        "narrowed": {"show": shown} if "show" in request.GET else {},
    }
    return render(request, "tools/failures.html", context)


def failure(request: ProjectRequest, failure_id: str) -> HttpResponse:
    scope, context = toolbar(request)
    if not (group := find_group(scope, failure_id)):
        raise Http404
    found = failures_in(scope).filter(group=group.id)
    latest = list(found.order_by("-at", "-pk").values_list("pk", flat=True)[:EXAMPLES])
    examples = scope.project.failures.filter(pk__in=latest).select_related("task__session__project", "item")
    agents = sorted(counted(failure_parts(scope, [group.id]), "agent").items(), key=lambda pair: (-pair[1], pair[0]))
    own = scope.narrowed("failure", group.id)
    waste = waste_of(scope, [group.id])[group.id]
    context |= {
        "group": group,
        "waste": waste,
        "places": places_for([waste.total_cost]),
        "by_day": trends.by_day(group),
        "examples": examples.order_by("-at", "-pk"),
        "by_agent": [(name, count, own.where("agent", name).tasks_address()) for name, count in agents[:AGENTS]],
    }
    return render_figures(request, "tools/failure.html", context)


@requires(Role.OPERATOR)
@require_POST
def resolve_failure(request: ProjectRequest, failure_id: str) -> HttpResponse:
    if "reopen" in request.POST:
        triage.reopen(request.project, failure_id, by=request.member.actor)
        messages.success(request, "The failure is open again.")
    else:
        triage.resolve(request.project, failure_id, by=request.member.actor)
        messages.success(request, "Resolved. If it happens again, it will be marked as having come back.")
    route, arguments = ("failures", []) if "from_list" in request.POST else ("failure", [failure_id])
    return redirect(reverse(route, args=[request.project.slug, *arguments], query=request.GET))


def _orders(orders: dict[str, Any], order: str) -> dict[str, Any]:
    return {"orders": {name: words for name, (words, _) in orders.items()}, "order": order}
