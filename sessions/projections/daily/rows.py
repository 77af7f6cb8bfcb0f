"""Tasks, calls, charges and failures, each with the columns of a rollup that stands for it alone."""

from typing import Any

from django.db.models import Case, DateField, F, Q, QuerySet, Value, When
from django.db.models.functions import Cast, Coalesce
from django.db.models.lookups import GreaterThan

from sessions.domain.configuration import SELF_HOSTED
from sessions.domain.money import ZERO
from sessions.domain.prices import LONG_CONTEXT_TOKENS
from sessions.projections.calls.models import Call, Failure
from sessions.projections.costs.models import Charge
from sessions.projections.daily.models import OF_THE_TASK
from sessions.projections.models import Task

TASKS_OWN = {name: F(f"task__{name}") for name in OF_THE_TASK}
_IS_HOSTED = ~Q(session__environment_type__in=("none", SELF_HOSTED))
DOUBTS = {
    "uncounted": Q(cost_complete=False) & (Q(usage_complete=False) | Q(model="")),
    "unmetered": Q(cost_complete=False, ended_at=None, turn_count__gt=0) & _IS_HOSTED,
    "delegating": Q(delegated_cost__gt=ZERO, cost_by_model__isnull=True),
    "auto_tier": Q(tier="auto"),
}
"""What can make the bill differ from a task's estimate."""


def task_rows(tasks: QuerySet[Task]) -> QuerySet[Any]:
    return tasks.alias(weight=Value(1), durations=F("duration_ms"), costs=F("total_cost"))


def doubt_rows(tasks: QuerySet[Task]) -> QuerySet[Any]:
    counts = {name: Case(When(test, then=1), default=0) for name, test in DOUBTS.items()}
    rows: QuerySet[Any] = task_rows(tasks).annotate(**counts)
    return rows


def call_rows(tasks: QuerySet[Task]) -> QuerySet[Any]:
    return Call.objects.filter(task__in=tasks).alias(weight=Value(1), durations=F("duration_ms"))


def charge_rows(tasks: QuerySet[Task]) -> QuerySet[Any]:
    return Charge.objects.filter(task__in=tasks).annotate(has_rate=Q(rate__isnull=False), **TASKS_OWN)


def billed_rows(tasks: QuerySet[Task]) -> QuerySet[Any]:
    """Charges with `long_tier`, their tier if the task may have had a long request whose length is not known.

    And with `ended_on`, the day in UTC on which the task ended, if it began on an earlier one.
    """
    may_be_long = Q(task__input_tokens__gt=LONG_CONTEXT_TOKENS, task__requests=[])
    began, ended = (Cast(f"task__{name}", DateField()) for name in ("dated_at", "ended_at"))
    rows: QuerySet[Any] = charge_rows(tasks).annotate(
        quarter_hour=F("task__quarter_hour"),
        long_tier=Coalesce(Case(When(may_be_long, then="rate__tier")), Value("")),
        ended_on=Case(When(GreaterThan(ended, began), then=ended)),
    )
    return rows


def failure_rows(failures: QuerySet[Failure]) -> QuerySet[Any]:
    return failures.alias(weight=Value(1), first_at=F("at"), last_at=F("at"))
