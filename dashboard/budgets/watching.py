"""Check budgets as spending arrives. The check follows the commit, because container minutes do."""

from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from django.db import transaction
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from dashboard.budgets.models import Budget, BudgetCheck
from dashboard.costs.scope import Scope, reporting_zone
from dashboard.costs.spending import total_in
from sessions.access.models import Project
from sessions.alerts.sending import raise_alert
from sessions.audit.log import WATCHBILL, Origin
from sessions.audit.models import Channel
from sessions.capture.cancelling import cancel_turn_once
from sessions.derive import Derived, meter_due_environments
from sessions.display import usd
from sessions.formats.times import to_datetime
from sessions.ingest import lock_session, record_act
from sessions.live import announce
from sessions.tree.models import Session, Task, Verdict
from sessions.waking import wake

HISTORY_AFTER = timedelta(hours=1)


class Standing(NamedTuple):
    subject: str
    spent: Decimal
    tasks: QuerySet[Task]


def after_ingest(project: Project, batch: list[Derived], origin: Origin) -> None:
    live = [session for session, _ in batch if _is_live(session)]
    if not live or not project.budgets.exists():
        return
    confirmed = origin.channel == Channel.CONNECTION
    known = {check.session_id: check for check in BudgetCheck.objects.filter(session__in=live)}
    for session in live:
        figures = (
            session.total_cost.normalize(),
            session.service_spent_cents,
            session.task_count,
            session.active_seconds,
        )
        standing, check = f"{figures} {session.status[:40]}", known.get(session.pk)
        if check is None or check.standing != standing or confirmed > check.confirmed:
            changes = {"standing": standing, "due": True, "confirmed": confirmed}
            BudgetCheck.objects.update_or_create(session=session, defaults=changes)
            wake("dashboard.tasks.check_budgets")


def check_due_sessions() -> None:
    meter_due_environments()
    for check in BudgetCheck.objects.filter(due=True).select_related("session__project"):
        project = check.session.project
        with transaction.atomic():
            lock_session(project, check.session.key)
            check.refresh_from_db()
            if not BudgetCheck.objects.filter(pk=check.pk, due=True).update(due=False):
                continue
            over = [each for budget in project.budgets.order_by("pk") for each in _check(budget, check.session)]
        for budget, tasks in over if check.confirmed else ():
            for task in tasks.filter(verdict=Verdict.UNFINISHED).select_related("session__project"):
                cancel_turn_once(task.session, task.key, reason=f"The budget of {budget} is used up.")


def current_period(budget: Budget) -> Scope:
    """For a budget by the day or the month."""
    scope = Scope(budget.project, None, None, reporting_zone(budget.project), budget.filters)
    return scope.during(scope.today.replace(day=1) if budget.per == Budget.Per.MONTH else scope.today, scope.today)


def _is_live(session: Session) -> bool:
    """An import of history is past alerting about."""
    running = session.verdict == Verdict.UNFINISHED and session.unfinished_as != "cut_off"
    return running or timezone.now() - to_datetime(session.provider_clock) < HISTORY_AFTER


def _check(budget: Budget, session: Session) -> Iterator[tuple[Budget, QuerySet[Task]]]:
    """Announce each threshold that is newly crossed, and yield the tasks to cancel if they still run."""
    for standing in _standings(budget, session):
        reached = [each for each in budget.thresholds if standing.spent * 100 >= budget.limit * each]
        new = [n for n in reached if budget.crossings.get_or_create(subject=standing.subject, threshold=n)[1]]
        if new:
            _announce(budget, session, standing.spent, max(new))
        if budget.cancels and standing.spent >= budget.limit:
            yield budget, standing.tasks


def _standings(budget: Budget, session: Session) -> Iterator[Standing]:
    period = current_period(budget)
    own = period.during(None, None).tasks().filter(session=session)
    if budget.per == Budget.Per.TASK:
        for key, cost in own.filter(
            turn_count__gt=0, total_cost__gte=budget.limit * budget.thresholds[0] / 100
        ).values_list("key", "total_cost"):
            yield Standing(f"{session.key} {key}", cost, own.filter(key=key))
    elif not own.exists():
        return
    elif budget.per == Budget.Per.SESSION:
        # OpenAI's own figure is rough, but it can arrive while a turn still has no token count.
        yield Standing(session.key, max(session.total_cost, Decimal(session.service_spent_cents or 0) / 100), own)
    else:
        yield Standing(
            str(period.first),
            total_in(period).total_cost,
            period.during(None, None).tasks().filter(session__status__in=("in_progress", "requires_action")),
        )


def _announce(budget: Budget, session: Session, spent: Decimal, threshold: int) -> None:
    project, about_session = budget.project, budget.per in (Budget.Per.TASK, Budget.Per.SESSION)
    message = f"Spending reached {usd(spent)}, at least {threshold}% of the budget of {budget}."
    record_act(
        project, session.key, {"type": "budget.crossed", "threshold": threshold, "message": message}, by=WATCHBILL
    )
    address = session.get_absolute_url() if about_session else reverse("budgets", args=[project.slug])
    raise_alert(project, f"{threshold}% of a budget is spent", message, address)
    announce(project.pk, "budgets")
