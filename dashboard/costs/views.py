"""The cost page, the tasks behind its bars, and one session's costs."""

from decimal import Decimal
from typing import Any

import django_filters
from django.core.paginator import Paginator
from django.http import HttpResponse

from dashboard.costs import breakdowns, insights
from dashboard.costs.context_size import context_size
from dashboard.costs.figures import render_figures
from dashboard.costs.scope import PARAMETERS, SESSION_FILTERS, Scope
from dashboard.costs.spending import Row, add_up, has_two_groups, spending, total_in
from sessions.domain.lenient import identifier
from sessions.domain.prices import ChargeKind
from sessions.infrastructure.days import zone_choices
from sessions.projections.costs.models import Charge
from sessions.projections.models import Label
from sessions.projections.search.filters import REPEATABLE
from sessions.web.access.middleware import ProjectRequest
from sessions.web.parameters import left_out
from sessions.web.sessions.filter_controls import controls
from sessions.web.sessions.session import find_session, page_holding, page_of_tasks

MAX_TASKS_SHOWN = 12
TASKS_PER_PAGE = 25
GROUPS = ("agent", "model", "tool", "verdict")
_LARGEST_FIRST = {"cost": "-total_cost", "tokens": "-input_tokens", "minutes": "-container_minutes"}
_AMOUNT = {"min_value": Decimal(0), "max_value": Decimal(10**6)}
_NARROWING = ("min_cost", "under", "incomplete")
_TUCKED_AWAY = ("environment", *SESSION_FILTERS)
# The tabs pass each other's choices along.
_CHOICES = ("group", "measure", "csv", "by", "a", "b", "other_from", "other_to")


class CostBand(django_filters.FilterSet):
    min_cost = django_filters.NumberFilter("total_cost", "gte", **_AMOUNT)
    under = django_filters.NumberFilter("total_cost", "lt", **_AMOUNT)


def toolbar(request: ProjectRequest, *own: str) -> tuple[Scope, dict[str, Any]]:
    """`own` are the parameters that the page reads for itself."""
    query = request.GET.copy()
    for name in own:
        query.pop(name, None)
    scope, problems = Scope.read(request.project, query)
    problems |= left_out(request.GET, (*PARAMETERS, *_CHOICES, *own), REPEATABLE)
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
        "session_min_cost": scope.filters.get("session_min_cost"),
        "zone": str(scope.zone),
        "zones": zone_choices(),
        "agents": choices["agent"],
        "models": choices["model"],
        "verdicts": controls(request.project, scope.asked, ["verdict"])["verdict"],
        "more": controls(request.project, scope.asked, _TUCKED_AWAY),
        "more_open": any(name in scope.filters for name in _TUCKED_AWAY),
        "other_filters": {
            name: value
            for name, value in scope.filters.items()
            if name not in ("agent", "model", "verdict", *_TUCKED_AWAY)
        },
        "measure": request.GET["measure"] if request.GET.get("measure") in breakdowns.MEASURES else "cost",
    }


def costs(request: ProjectRequest) -> HttpResponse:
    scope, context = toolbar(request)
    keys = Label.objects.filter(session__project=request.project).order_by("name").values_list("name", flat=True)
    groups = [*GROUPS, *(f"metadata.{key}" for key in keys.distinct()[:100])]
    group, measure = identifier(request.GET.get("group")) or GROUPS[0], context["measure"]
    if not (group in GROUPS or group.startswith("metadata.")) or has_two_groups(group):
        context["problems"][f"group={group}"] = f"This page takes one of {', '.join(GROUPS)} or metadata.KEY."
        group = GROUPS[0]
    days, tasks = spending(scope, "day"), scope.tasks()
    total, includes_failed = add_up(days), "failed" in scope.asked.getlist("verdict", ["failed"])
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
    scope, context = toolbar(request, *_NARROWING)
    band = CostBand(request.GET, scope.tasks())
    context["problems"] |= {name: errors[0] for name, errors in band.errors.items()}
    chosen = band.qs.prefetch_related("session__project").order_by("-total_cost", "pk")
    chosen = chosen.filter(cost_complete=False) if request.GET.get("incomplete") else chosen
    chosen = chosen.filter(breakdowns.MEASURED) if request.GET.get("under") else chosen
    page = Paginator(chosen, TASKS_PER_PAGE).get_page(request.GET.get("page"))
    figure = breakdowns.by_task(list(chosen if "csv" in request.GET else page), "By task", context["measure"])
    remainders = chosen.filter(turn_count=0).count()
    narrowed = {name: request.GET[name] for name in _NARROWING if request.GET.get(name) and name not in band.errors}
    context |= {"page": page, "by_task": figure, "narrowed": narrowed, "shares": _shares(scope)}
    context |= {"task_count": page.paginator.count - remainders, "remainders": remainders}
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
