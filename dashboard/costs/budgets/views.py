from datetime import datetime
from typing import NamedTuple

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from dashboard.costs.budgets import editing
from dashboard.costs.budgets.forms import BudgetForm
from dashboard.costs.budgets.gauges import budget_notes, gauge_of, gauges
from dashboard.costs.budgets.models import Crossing
from sessions.access.models import Project, Role
from sessions.domain.notes import Notice
from sessions.projections.models import Session
from sessions.projections.search.choices import values_in
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.rendering import render

SHOWN = 20


class Event(NamedTuple):
    at: datetime
    message: str | None
    session: Session | None = None


def budgets(request: ProjectRequest) -> HttpResponse:
    project = request.project
    limited = project.sessions.filter(service_limit_cents__isnull=False).defer("packed_state").order_by("-started_at")
    context = {"gauges": gauges(project), "limited": limited[:SHOWN], "events": _events(project), "shown": SHOWN}
    return render(request, "costs/budgets.html", context)


@requires(Role.ADMIN)
def add_budget(request: ProjectRequest) -> HttpResponse:
    form = BudgetForm(request.project, request.POST or None)
    if not form.is_valid():
        return render(request, "costs/add_budget.html", {"form": form, "agents": values_in(request.project, "agent")})
    editing.add_budget(budget := form.budget(), by=request.member.actor)
    if gauge_of(budget).percent >= 100:
        messages.warning(request, f"The budget of {budget} is added, and spending has reached it already.")
    return redirect("budgets", request.project.slug)


@requires(Role.ADMIN)
@require_POST
@transaction.atomic
def remove_budget(request: ProjectRequest, budget_id: int) -> HttpResponse:
    editing.remove_budget(get_object_or_404(request.project.budgets, pk=budget_id), by=request.member.actor)
    return redirect("budgets", request.project.slug)


def _events(project: Project) -> list[Event]:
    notes = budget_notes(project).prefetch_related("session__project")
    crossings = Crossing.objects.filter(budget__project=project).exclude(message="")
    events = [Event(note.at, note.facts_as(Notice).message, note.session) for note in notes.order_by("-at")[:SHOWN]]
    events += [Event(each.at, each.message) for each in crossings.order_by("-at")[:SHOWN]]
    return sorted(events, key=lambda event: event.at, reverse=True)[:SHOWN]
