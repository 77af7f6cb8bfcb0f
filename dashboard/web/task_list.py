"""The tasks behind any figure."""

from decimal import Decimal
from typing import Any

import django_filters
from django.core.paginator import Paginator
from django.db.models import F, Q, Sum
from django.http import HttpResponse

from dashboard.costs import breakdowns
from dashboard.costs.change.periods import change_address
from dashboard.figures.figure import render_figures
from dashboard.figures.largest import largest_tasks
from dashboard.figures.rollups import Parts, task_parts
from dashboard.figures.toolbar import choice_of, toolbar
from sessions.projections.daily.rows import task_rows
from sessions.web.access.middleware import ProjectRequest

TASKS_PER_PAGE = 50
ORDERS: dict[str, tuple[str, tuple[Any, ...]]] = {
    "newest": ("Newest first", ("-quarter_hour", "-dated_at", "-pk")),
    "cost": ("Most expensive first", ("-total_cost", "pk")),
    "duration": ("Slowest first", (F("duration_ms").desc(nulls_last=True), "pk")),
}
_RANKED_BY = {"cost": "total_cost", "duration": "duration_ms"}
_AMOUNT = {"min_value": Decimal(0), "max_value": Decimal(10**6)}
_NARROWING = ("min_cost", "under", "incomplete")


class CostBand(django_filters.FilterSet):
    min_cost = django_filters.NumberFilter("total_cost", "gte", **_AMOUNT)
    under = django_filters.NumberFilter("total_cost", "lt", **_AMOUNT)


def tasks(request: ProjectRequest, usual_order: str = "newest") -> HttpResponse:
    scope, context = toolbar(request, "sort", *_NARROWING)
    band = CostBand(request.GET, scope.tasks())
    context["problems"] |= {name: errors[0] for name, errors in band.errors.items()}
    order = choice_of(request, "sort", ORDERS, context, usual_order)
    chosen = band.qs.order_by(*ORDERS[order][1])
    chosen = chosen.filter(cost_complete=False) if request.GET.get("incomplete") else chosen
    chosen = chosen.filter(breakdowns.MEASURED) if request.GET.get("under") else chosen
    if "csv" in request.GET:
        context["by_task"] = breakdowns.by_task(list(chosen.prefetch_related("session__project")), "By task")
    is_narrowed = any(map(request.GET.get, _NARROWING))
    count, remainders = _count([task_rows(chosen)] if is_narrowed else task_parts(scope))
    page: Any = Paginator(range(count), TASKS_PER_PAGE).get_page(request.GET.get("page"))
    places = page.object_list
    if order in _RANKED_BY and not is_narrowed:
        chosen = largest_tasks(scope, _RANKED_BY[order], places.stop)
    page.object_list = chosen.prefetch_related("session__project")[places.start : places.stop]
    context |= {
        "page": page,
        "orders": {name: words for name, (words, _) in ORDERS.items()},
        "order": order,
        "narrowed": {
            name: request.GET[name] for name in _NARROWING if request.GET.get(name) and name not in band.errors
        },
        "shares": breakdowns.shares_of_filters(scope),
        "task_count": count - remainders,
        "remainders": remainders,
        "change_address": change_address(scope) if scope.length and order == "cost" else "",
    }
    return render_figures(request, "dashboard/tasks.html", context)


def _count(parts: Parts) -> tuple[int, int]:
    """All the rows, and those that are only a session's unassigned tokens."""
    sums = {"rows": Sum("weight"), "remainders": Sum("weight", filter=Q(turn_count=0))}
    found = [row for part in parts for row in part.order_by().values("project").annotate(**sums)]
    return sum(row["rows"] for row in found), sum(row["remainders"] or 0 for row in found)
