"""The cost page, and one session's costs."""

from contextlib import suppress
from decimal import Decimal

from django.http import HttpResponse, QueryDict

from dashboard.costs import breakdowns, insights
from dashboard.costs.change.periods import change_address
from dashboard.costs.context_size import context_size
from dashboard.costs.cross_table import CrossTable
from dashboard.costs.spending import MONEY, Row, add_up, groups_in, has_two_groups, spending, total_in
from dashboard.figures.figure import render_figures
from dashboard.figures.largest import largest_tasks
from dashboard.figures.percentiles import percentile
from dashboard.figures.toolbar import toolbar
from sessions.domain.lenient import identifier
from sessions.infrastructure.errors import Refused
from sessions.projections.search.choices import metadata_keys
from sessions.web.access.middleware import ProjectRequest
from sessions.web.sessions.session import find_session, page_holding, page_of_tasks

MAX_TASKS_SHOWN = 12
GROUPS = ("agent", "model", "tool", "verdict")
_RANKED_BY = {"cost": "total_cost", "tokens": "input_tokens", "minutes": "container_minutes"}


def costs(request: ProjectRequest) -> HttpResponse:
    scope, context = toolbar(request, "group", "then", "measure")
    groups = [*GROUPS, *(f"metadata.{key}" for key in metadata_keys(request.project))]
    group, then = _groupings(request.GET, context["problems"])
    measure = request.GET["measure"] if request.GET.get("measure") in breakdowns.MEASURES else "cost"
    days = spending(scope, "day")
    total, includes_failed = add_up(days), "failed" in scope.asked.getlist("verdict", ["failed"])
    costs = breakdowns.known_costs(scope)
    largest = largest_tasks(scope, _RANKED_BY[measure], MAX_TASKS_SHOWN)
    largest = largest.exclude(input_tokens=None) if measure == "tokens" else largest
    largest = largest.prefetch_related("session__project")[:MAX_TASKS_SHOWN]
    if day := insights.steepest_rise(days):
        context["steepest"] = {"day": day, "address": change_address(scope.during(day, day))}
    if then:
        cross = CrossTable(scope, group, then, in_full="csv" in request.GET)
        context |= {"cross": cross, "by_both": cross.figure()}
    else:
        context["by_group"] = breakdowns.by_group(scope, spending(scope, group, MONEY), group, measure)
    context |= {
        "groups": {name: name.replace("metadata.", "metadata: ") for name in [*groups, group, then] if name},
        "group": group,
        "then": then,
        "measure": measure,
        "total": total,
        "shares": breakdowns.shares_of_filters(scope),
        "change": insights.change_on_previous(scope, total),
        "change_address": change_address(scope),
        "projection": insights.projection(scope, days),
        "failed": total_in(scope.where("verdict", "failed")) if includes_failed else Row(None),
        "minimums": max(Decimal(0), total.minimum_cost),
        "waiting": insights.container_seconds_waiting(scope.tasks_among, request.project.approval_requests.all()),
        "median": costs and percentile(costs, 50),
        "p95": costs and percentile(costs, 95),
        "by_day": breakdowns.by_day(scope, days, measure),
        "by_task": breakdowns.by_task(
            list(largest), "Most expensive tasks" if measure == "cost" else "Largest tasks", measure
        ),
        "spread": breakdowns.spread(scope, costs),
        "tasks_address": breakdowns.tasks_address(scope),
        "failed_address": breakdowns.tasks_address(scope.where("verdict", "failed")),
        "incomplete_address": breakdowns.tasks_address(scope, incomplete="1"),
    }
    return render_figures(request, "costs/overview.html", context)


def _groupings(query: QueryDict, problems: dict[str, str]) -> tuple[str, str]:
    """`group` and `then`, or both in `group` as the API takes them."""
    asked = {name: identifier(query.get(name)) or "" for name in ("group", "then")}
    if has_two_groups(asked["group"]) and not asked["then"]:
        with suppress(Refused):
            asked["group"], asked["then"] = groups_in(asked["group"])
    for name, group in asked.items():
        if group and (not (group in GROUPS or group.startswith("metadata.")) or has_two_groups(group)):
            problems[f"{name}={group}"] = f"This page takes one of {', '.join(GROUPS)} or metadata.KEY."
            asked[name] = ""
    group = asked["group"] or GROUPS[0]
    if asked["then"] == group:
        problems[f"then={group}"] = "The second group must differ from the first."
        return group, ""
    return group, asked["then"]


def session_costs(request: ProjectRequest, session_id: str) -> HttpResponse:
    session = find_session(request, session_id)
    asked = session.tasks.filter(key=identifier(request.GET.get("task"))).first()
    number = request.GET.get("page") or page_holding(session.tasks.all(), asked)
    page = page_of_tasks(session.tasks.prefetch_related("charges__rate"), number)
    chosen = asked or session.tasks.order_by("-total_cost", "key").first()
    listed = list(session.tasks.order_by("dated_at", "key") if "csv" in request.GET else page)
    shown = f": {page.start_index():,} to {page.end_index():,} of {page.paginator.count:,}"
    requests = request.project.approval_requests.filter(session_id=session.key)
    context = {
        "session": session,
        "view": "costs",
        "tasks": page,
        "asked": asked,
        "by_task": breakdowns.by_task(listed, f"By task{shown}" if page.has_other_pages() else "By task"),
        "context_size": context_size(session),
        "parts": breakdowns.parts_of(chosen) if chosen and chosen.total_cost else None,
        "waiting": insights.container_seconds_waiting(session.tasks.filter, requests),
    }
    return render_figures(request, "costs/session.html", context)
