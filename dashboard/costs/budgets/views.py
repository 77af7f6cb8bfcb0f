from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

from django import forms
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from dashboard.costs.breakdowns import tasks_address
from dashboard.costs.budgets.models import Budget
from dashboard.costs.budgets.watching import check_again, current_period
from dashboard.costs.spending import total_in
from sessions.access.models import Project, Role
from sessions.domain.money import ZERO
from sessions.domain.notes import NoteKind
from sessions.domain.rows import Verdict
from sessions.log.segments import log_administration
from sessions.projections.models import Note
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.rendering import render

SHOWN = 20


class BudgetForm(forms.Form):
    limit = forms.DecimalField(label="Limit, $", min_value=Decimal("0.01"), max_value=10**6, decimal_places=2)
    per = forms.ChoiceField(choices=Budget.Per.choices, initial=Budget.Per.SESSION)
    agent = forms.CharField(label="Only this agent (optional)", max_length=200, required=False)
    metadata = forms.RegexField(
        r"^[^=]+=.+$",
        label="Only this metadata (optional)",
        max_length=700,
        strip=True,
        required=False,
        help_text="Such as team=support.",
        error_messages={"invalid": "Write it as key=value."},
    )
    thresholds = forms.RegexField(
        r"^[1-9][0-9]{0,2}(\s*,\s*[1-9][0-9]{0,2})*$",
        label="Alert at, %",
        initial="80, 100",
        max_length=60,
        strip=True,
        error_messages={"invalid": "Write whole percentages with commas, such as 50, 80, 100."},
    )
    cancels = forms.BooleanField(required=False, label="At the limit, cancel the running turns")

    def budget(self, project: Project) -> Budget:
        given = self.cleaned_data
        key, _, value = given["metadata"].partition("=")
        filters = {"agent": given["agent"], f"metadata.{key.strip()}": value.strip()}
        thresholds = sorted({*map(int, given["thresholds"].split(",")), *[100] * given["cancels"]})
        terms = {name: given[name] for name in ("limit", "per", "cancels")}
        return Budget(project=project, filters={k: v for k, v in filters.items() if v}, thresholds=thresholds, **terms)


@dataclass
class Gauge:
    budget: Budget
    total_cost: Decimal
    cost_complete: bool
    what: str
    address: str

    @property
    def percent(self) -> int:
        return int(100 * self.total_cost / self.budget.limit)

    @property
    def tone(self) -> str:
        return "bad" if self.percent >= 100 else "warn" if self.percent >= self.budget.thresholds[0] else "good"


def gauges(project: Project) -> list[Gauge]:
    return [_gauge(budget) for budget in project.budgets.order_by("pk")]


def budgets(request: ProjectRequest) -> HttpResponse:
    project = request.project
    limited = project.sessions.exclude(service_limit_cents=None).defer("packed_state").order_by("-started_at")
    events = Note.objects.filter(session__project=project, kind=NoteKind.BUDGET).select_related("session__project")
    context = {
        "gauges": gauges(project),
        "limited": limited[:SHOWN],
        "events": events.order_by("-at")[:SHOWN],
        "shown": SHOWN,
    }
    return render(request, "costs/budgets.html", context)


@requires(Role.ADMIN)
def add_budget(request: ProjectRequest) -> HttpResponse:
    form = BudgetForm(request.POST or None)
    if not form.is_valid():
        return render(request, "costs/add_budget.html", {"form": form})
    with transaction.atomic():
        (budget := form.budget(request.project)).save()
        terms = {"budget": str(budget), "thresholds": budget.thresholds, "cancels": budget.cancels}
        log_administration(request.project, "budget.added", by=request.member.actor, **terms)
        check_again(request.project.sessions.filter(verdict=Verdict.UNFINISHED).defer("packed_state"))
    return redirect("budgets", request.project.slug)


@requires(Role.ADMIN)
@require_POST
@transaction.atomic
def remove_budget(request: ProjectRequest, budget_id: int) -> HttpResponse:
    budget = get_object_or_404(request.project.budgets, pk=budget_id)
    log_administration(request.project, "budget.removed", by=request.member.actor, budget=str(budget))
    budget.delete()
    return redirect("budgets", request.project.slug)


def _gauge(budget: Budget) -> Gauge:
    period = current_period(budget)
    if budget.per in (Budget.Per.DAY, Budget.Per.MONTH):
        what = "today" if budget.per == Budget.Per.DAY else "this month"
        total = total_in(period)
        return Gauge(budget, total.total_cost, total.cost_complete, what, tasks_address(period))
    recent = period.during(period.today - timedelta(1), period.today)
    of = "" if budget.per == Budget.Per.TASK else "session__"
    costs = recent.tasks().order_by(f"-{of}total_cost", f"{of}cost_complete")
    cost, complete = costs.values_list(f"{of}total_cost", f"{of}cost_complete").first() or (ZERO, True)
    return Gauge(budget, cost, complete, f"in the most expensive {budget.per} since yesterday", tasks_address(recent))
