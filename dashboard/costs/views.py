import gzip
from functools import cache

from django import forms
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.views.decorators.cache import cache_control
from django.views.decorators.vary import vary_on_headers
from plotly.offline import get_plotlyjs

from dashboard.costs.charts import chart_by_day, chart_by_task
from dashboard.costs.spending import Period, add_up, spending
from sessions.access.middleware import ProjectRequest
from sessions.days import DayField
from sessions.pages.session import find_session, page_of_tasks
from sessions.rendering import render

DEAREST_SHOWN = 12


class PeriodForm(forms.Form):
    to = DayField()


PeriodForm.base_fields["from"] = DayField()


def costs(request: ProjectRequest) -> HttpResponse:
    project, zone, form = request.project, timezone.get_current_timezone(), PeriodForm(request.GET)
    period = Period.up_to_latest_task(project, zone)
    form.full_clean()  # A day that cannot be read is left out, and the other still applies.
    if any(form.cleaned_data.values()):
        period = Period(form.cleaned_data.get("from"), form.cleaned_data.get("to"), zone)
    days = spending(project, period, "day")
    dearest = list(period.tasks(project).select_related("session__project").order_by("-total_cost")[:DEAREST_SHOWN])
    context = {"form": form, "period": period, "days": days, "total": add_up(days), "dearest": dearest}
    charts = {"by_day": chart_by_day(project, days, period), "by_task": chart_by_task(dearest)}
    return render(request, "dashboard/costs.html", context | charts)


def session_costs(request: ProjectRequest, session_id: str) -> HttpResponse:
    session = find_session(request, session_id)
    tasks = page_of_tasks(session.tasks.prefetch_related("charges__rate"), request.GET.get("page"))
    context = {"session": session, "view": "costs", "tasks": tasks, "chart": chart_by_task(list(tasks))}
    return render(request, "dashboard/session_costs.html", context)


@cache_control(private=True, max_age=365 * 86_400, immutable=True)
@vary_on_headers("Accept-Encoding")
def plotly_script(request: HttpRequest, version: str) -> HttpResponse:
    """The copy inside the plotly package. Its version is in the address only so that an upgrade is fetched."""
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        return HttpResponse(_compressed_plotly(), "text/javascript", headers={"Content-Encoding": "gzip"})
    return HttpResponse(get_plotlyjs(), "text/javascript")


@cache
def _compressed_plotly() -> bytes:
    return gzip.compress(get_plotlyjs().encode(), compresslevel=5)
