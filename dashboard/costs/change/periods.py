"""The two periods that are compared, and what was bought in each."""

from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal

from django import forms
from django.db.models import Q, Sum
from django.http import QueryDict

from dashboard.costs.change.splitting import Bought, Item, Period, Work, Worker, cost_of
from dashboard.figures.rollups import charge_parts, task_parts
from dashboard.figures.scope import Scope
from sessions.domain.money import ZERO
from sessions.infrastructure.days import DayField
from sessions.projections.money import UNCONVERTED, money_sum, summed

PARAMETERS = ("before_from", "before_to")
_WORKER = ("agent", "model")


class EarlierDays(forms.Form):
    before_from = DayField()
    before_to = DayField()


@dataclass
class Spent:
    scope: Scope
    work: Period
    tasks: int
    incomplete_tasks: int

    @property
    def total_cost(self) -> Decimal:
        return cost_of(self.work)

    @property
    def cost_complete(self) -> bool:
        return not self.incomplete_tasks


def earlier_period(scope: Scope, query: QueryDict) -> tuple[Scope | None, dict[str, str]]:
    """The days that were asked for, or else as many again just before, with the parameters that could not be read."""
    form = EarlierDays(query)
    problems = {name: str(errors[0]) for name, errors in form.errors.items()}
    first, last = (form.cleaned_data.get(name) for name in PARAMETERS)
    if first and last and last < first:
        return scope.previous(), {"before_to": "It is earlier than before_from."}
    return scope.during(first, last) if first or last else scope.previous(), problems


def change_address(scope: Scope, before: Scope | None = None) -> str:
    days = zip(PARAMETERS, (before.first, before.last), strict=True) if before else ()
    return scope.address("cost-change", **{name: day.isoformat() for name, day in days if day})


def spent_in(scope: Scope) -> Spent:
    work: dict[Worker, Work] = defaultdict(Work)
    spent = Spent(scope, work, tasks=0, incomplete_tasks=0)
    real, has_tokens = Q(turn_count__gt=0), Q(input_tokens__isnull=False) | Q(token_cost__gt=ZERO)
    counts = {
        "real": Sum("weight", default=0, filter=real),
        "incomplete": Sum("weight", default=0, filter=Q(cost_complete=False)),
        "measured": Sum("weight", default=0, filter=real & (has_tokens | Q(total_cost__gt=ZERO))),
        "with_tokens": Sum("weight", default=0, filter=has_tokens),
    }
    for part in task_parts(scope):
        for agent, model, tasks, incomplete, measured, with_tokens in part.values_list(*_WORKER).annotate(**counts):
            worker = work[Worker(agent, model)]
            worker.tasks += measured
            worker.tasks_with_tokens += with_tokens
            spent.tasks += tasks
            spent.incomplete_tasks += incomplete
    sums = {"units": Sum("quantity", output_field=UNCONVERTED), **money_sum("amount")}
    for part in charge_parts(scope):
        for row in part.filter(quantity__gt=0).values(*_WORKER, *Item._fields).annotate(**sums):
            bought, item = work[Worker(*map(row.get, _WORKER))].bought, Item(*map(row.get, Item._fields))
            quantity, amount = bought.get(item, (0, ZERO))
            bought[item] = Bought(quantity + int(row["units"]), amount + summed(row, "amount"))
    return spent
