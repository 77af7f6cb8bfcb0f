"""The cost page, the tasks behind its bars, and one session's costs."""

from decimal import Decimal
from typing import Any

import django_filters
from django.core.paginator import Paginator
from django.http import HttpResponse

from dashboard.costs import breakdowns, insights
from dashboard.costs.context_size import context_size
from dashboard.costs.figures import render_figures
from dashboard.costs.scope import Scope
from dashboard.costs.spending import Row, add_up, spending, total_in
from sessions.domain.lenient import identifier
from sessions.domain.prices import ChargeKind
from sessions.domain.rows import Verdict
from sessions.infrastructure.days import zone_choices
from sessions.projections.costs.models import Charge
from sessions.projections.models import Label
from sessions.web.access.middleware import ProjectRequest
from sessions.web.sessions.session import find_session, page_holding, page_of_tasks

MAX_TASKS_SHOWN = 12
TASKS_PER_PAGE = 25
GROUPS = ("agent", "model", "tool", "verdict")
_LARGEST_FIRST = {"cost": "-total_cost", "tokens": "-input_tokens", "minutes": "-container_minutes"}
_AMOUNT = {"min_value": Decimal(0), "max_value": Decimal(10**6)}


class CostBand(django_filters.FilterSet):
    min_cost = django_filters.NumberFilter("total_cost", "gte", **_AMOUNT)
    under = django_filters.NumberFilter("total_cost", "lt", **_AMOUNT)


def toolbar(request: ProjectRequest) -> tuple[Scope, dict[str, Any]]:
    scope, problems = Scope.read(request.project, request.GET)
    scope, sessions = scope.or_recent(), request.project.sessions
    choices = {
        name: sorted(
            {*sessions.exclude(**{name: ""}).values_list(name, flat=True).distinct()[:200], scope.filters.get(name, "")}
            - {""}
        )
        for name in ("agent", "model")
    }
    mixed = scope.unfiltered().tasks().filter(cost_by_model__isnull=False)
    of_subagents = Charge.objects.filter(task__in=mixed, kind=ChargeKind.TOKENS).values_list("subject", flat=True)
    choices["model"] += sorted({*of_subagents.distinct()[:200]} - {"", *choices["model"]})
    return scope, {
        "scope": scope,
        "problems": problems,
        "zone": str(scope.zone),
        "zones": zone_choices(),
        "agents": choices["agent"],
        "models": choices["model"],
        "verdicts": Verdict.choices(),
        "other_filters": {
            name: value for name, value in scope.filters.items() if name not in ("agent", "model", "verdict")
        },
        "measure": request.GET["measure"] if request.GET.get("measure") in breakdowns.MEASURES else "cost",
    }


def costs(request: ProjectRequest) -> HttpResponse:
    scope, context = toolbar(request)
    keys = Label.objects.filter(session__project=request.project).order_by("name").values_list("name", flat=True)
    groups = [*GROUPS, *(f"metadata.{key}" for key in keys.distinct()[:100])]
    group = identifier(request.GET.get("group"))
    group, measure = group if group in GROUPS or group.startswith("metadata.") else GROUPS[0], context["measure"]
    days, tasks = spending(scope, "day"), scope.tasks()
    total, includes_failed = add_up(days), scope.filters.get("verdict", "failed") == "failed"
    costs = breakdowns.known_costs(tasks)
    largest = tasks.exclude(input_tokens=None) if measure == "tokens" else tasks
    largest = largest.prefetch_related("session__project").order_by(_LARGEST_FIRST[measure], "pk")[:MAX_TASKS_SHOWN]
    context |= {
        "groups": {name: name.replace("metadata.", "metadata: ") for name in [*groups, group]},
        "group": group,
        "total": total,
        "shares": _shares(scope),
        "change": insights.change_on_previous(scope, total),
        "projection": insights.projection(scope, days),
        "failed": total_in(scope.where("verdict", "failed")) if includes_failed else Row(None),
        "minimums": max(Decimal(0), total.minimum_cost),
        "waiting": insights.container_seconds_waiting(tasks, request.project.approval_requests.all()),
        "median": costs and breakdowns.percentile(costs, 50),
        "p95": costs and breakdowns.percentile(costs, 95),
        "by_day": breakdowns.by_day(scope, days, measure),
        "by_group": breakdowns.by_group(scope, spending(scope, group), group, measure),
        "by_task": breakdowns.by_task(
            list(largest), "Most expensive tasks" if measure == "cost" else "Largest tasks", measure
        ),
        "spread": breakdowns.spread(scope, costs),
        "tasks_address": breakdowns.tasks_address(scope),
        "failed_address": breakdowns.tasks_address(scope.where("verdict", "failed")),
        "incomplete_address": breakdowns.tasks_address(scope, incomplete="1"),
    }
    return render_figures(request, "costs/overview.html", context)


def tasks(request: ProjectRequest) -> HttpResponse:
    scope, context = toolbar(request)
    chosen = CostBand(request.GET, scope.tasks()).qs.prefetch_related("session__project").order_by("-total_cost", "pk")
    chosen = chosen.filter(cost_complete=False) if request.GET.get("incomplete") else chosen
    chosen = chosen.filter(breakdowns.MEASURED) if request.GET.get("under") else chosen
    page = Paginator(chosen, TASKS_PER_PAGE).get_page(request.GET.get("page"))
    figure = breakdowns.by_task(list(chosen if "csv" in request.GET else page), "By task", context["measure"])
    narrowed = any(request.GET.get(name) for name in ("min_cost", "under", "incomplete"))
    context |= {"page": page, "by_task": figure, "narrowed": narrowed, "shares": _shares(scope)}
    return render_figures(request, "costs/tasks.html", context)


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
        "waiting": insights.container_seconds_waiting(session.tasks.all(), requests),
    }
    return render_figures(request, "costs/session.html", context)


def _shares(scope: Scope) -> dict[str, Row | None]:
    return {group: breakdowns.share_of_filter(scope, group) for group in ("model", "tool")}
