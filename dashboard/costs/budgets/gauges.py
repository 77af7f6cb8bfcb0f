"""How each budget stands, and what would keep it from working."""

from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from functools import cached_property

from django.db.models import Exists, OuterRef, QuerySet
from django.urls import reverse

from dashboard.costs.breakdowns import parts_address, tasks_address
from dashboard.costs.budgets.models import Budget
from dashboard.costs.budgets.names import recorded_spelling
from dashboard.costs.budgets.periods import current_period
from dashboard.costs.spending import total_in
from dashboard.figures.scope import Scope
from sessions.access.models import Project
from sessions.connectors.models import Connection
from sessions.domain.money import ZERO
from sessions.domain.notes import NoteKind
from sessions.infrastructure.days import between_days
from sessions.projections.models import Note, Session, Task
from sessions.web.display import usd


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

    @cached_property
    def warnings(self) -> list[str]:
        budget, found = self.budget, []
        if budget.filters and not self.total_cost and not current_period(budget).during(None, None).tasks().exists():
            spellings = (
                recorded_spelling(budget.project, *each) for each in budget.filters.items() if each[0] != "key"
            )
            hints = [f"Capitals count, and sessions have “{each}”." for each in spellings if each]
            found.append(" ".join(["No task so far matches it.", *hints]))
        if budget.cancels and not Connection.objects.filter(project=budget.project).exists():
            found.append("It cannot cancel anything, because the project has no connection to OpenAI.")
        if budget.stops and (estimated := self._estimated()):
            found.append(f"The gateway also counts {usd(estimated)} for requests that have reported no usage.")
        return found

    def _estimated(self) -> Decimal:
        return self.budget.reservations.filter(period=current_period(self.budget).first).total()


def gauges(project: Project) -> list[Gauge]:
    return [gauge_of(budget) for budget in project.budgets.order_by("pk")]


def gauge_of(budget: Budget) -> Gauge:
    period = current_period(budget)
    if budget.is_for_a_period:
        what = "today" if budget.per == Budget.Per.DAY else "this month"
        total = total_in(period)
        return Gauge(budget, total.total_cost, total.cost_complete, what, tasks_address(period))
    recent = period.during(period.today - timedelta(1), period.today)
    read = _of_tasks if budget.per == Budget.Per.TASK else _of_sessions
    found = [gauge for tasks in (recent.tasks(), _alerted_about(recent)) for gauge in read(budget, tasks)]
    nothing = Gauge(budget, ZERO, True, "since yesterday", tasks_address(recent))
    return max(found, key=lambda gauge: gauge.total_cost, default=nothing)


def _alerted_about(recent: Scope) -> QuerySet[Task]:
    """Work that began earlier can pass its limit now."""
    notes = budget_notes(recent.project).filter(between_days("at", recent.first, None, recent.zone))
    return recent.during(None, None).tasks_among(session__in=notes.values("session"))


def budget_notes(project: Project) -> QuerySet[Note]:
    """With a join, SQLite would start from all of the project's sessions."""
    return Note.objects.filter(Exists(project.sessions.filter(pk=OuterRef("session"))), kind=NoteKind.BUDGET)


def _of_tasks(budget: Budget, tasks: QuerySet[Task]) -> list[Gauge]:
    what = "in the most expensive task since yesterday"
    highest = tasks.filter(turn_count__gt=0).order_by("-total_cost", "cost_complete")[:1]
    return [Gauge(budget, task.total_cost, task.cost_complete, what, parts_address(task)) for task in highest]


def _of_sessions(budget: Budget, tasks: QuerySet[Task]) -> list[Gauge]:
    """The highest by the estimate, and by OpenAI's own count, since the budget goes by whichever is more."""
    what = "in the most expensive session since yesterday"
    sessions = Session.objects.filter(pk__in=tasks.values("session")).defer("packed_state")
    estimated = sessions.order_by("-total_cost", "cost_complete")[:1]
    counted = sessions.filter(service_spent_cents__gt=0).order_by("-service_spent_cents")[:1]
    return [
        *(Gauge(budget, each.total_cost, each.cost_complete, what, _costs_of(each)) for each in estimated),
        *(
            Gauge(budget, counted_by_openai(each), True, f"{what}, by OpenAI's count", _costs_of(each))
            for each in counted
        ),
    ]


def counted_by_openai(session: Session) -> Decimal:
    """Its `spend_control` is rough, but it can arrive while a turn still has no token count."""
    return Decimal(session.service_spent_cents or 0) / 100


def _costs_of(session: Session) -> str:
    return reverse("session-costs", args=[session.project.slug, session.key])
