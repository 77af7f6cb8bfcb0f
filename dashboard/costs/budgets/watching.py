"""Check budgets as spending arrives. The check follows the commit, because container minutes do."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.dispatch import receiver
from django.utils import timezone
from django.utils.dateformat import format as date_format

from dashboard.costs.budgets.announcing import BudgetSpend, announce_not_cancelled, announce_thresholds
from dashboard.costs.budgets.gauges import counted_by_openai
from dashboard.costs.budgets.models import Budget, BudgetCheck
from dashboard.costs.budgets.periods import current_period, period_of
from dashboard.costs.spending import total_in
from sessions.access.models import Project
from sessions.connectors.cancelling import cancel_turn_once
from sessions.connectors.models import connection_for
from sessions.domain.lenient import digest
from sessions.domain.records import Channel, Origin
from sessions.domain.rows import Verdict
from sessions.domain.times import to_datetime
from sessions.infrastructure.workers import wake_worker
from sessions.projections.costs.metering import meter_due_environments
from sessions.projections.costs.models import MeteringDue
from sessions.projections.costs.repricing import session_repriced
from sessions.projections.hooks import Changed
from sessions.projections.locking import lock_session
from sessions.projections.models import Session, Task

HISTORY_AFTER = timedelta(hours=1)


def after_ingest(project: Project, batch: list[Changed], origin: Origin) -> None:
    live = [session for session, *_ in batch if _is_live(session)]
    if not live or not project.budgets.exists():
        return
    confirmed = origin.channel == Channel.CONNECTION
    known = {check.session_id: check for check in BudgetCheck.objects.filter(session__in=live)}
    for session in live:
        standing, check = _fingerprint(session), known.get(session.pk)
        if check is None or check.standing != standing or confirmed > check.confirmed:
            changes = {"standing": standing, "due": True, "confirmed": confirmed}
            BudgetCheck.objects.update_or_create(session=session, defaults=changes)
            wake_worker("dashboard.tasks.check_budgets")


def check_again(sessions: Iterable[Session]) -> None:
    """For when a price or a budget has changed, rather than the sessions."""
    checks = [BudgetCheck(session=each, due=True, confirmed=False) for each in sessions if _is_live(each)]
    if checks:
        BudgetCheck.objects.bulk_create(checks, update_conflicts=True, unique_fields=["session"], update_fields=["due"])
        wake_worker("dashboard.tasks.check_budgets")


def check_new_budget(budget: Budget) -> None:
    """What a day or a month has cost already is no one session's doing, so it is announced for the project."""
    if budget.is_for_a_period:
        period = current_period(budget)
        announce_thresholds(
            budget, BudgetSpend(str(period.first), total_in(period).total_cost, Task.objects.none(), None)
        )
    check_again(budget.project.sessions.filter(verdict=Verdict.UNFINISHED).defer("packed_state"))


@receiver(session_repriced)
def _after_repricing(session: Session, **_: object) -> None:
    if session.project.budgets.exists():
        check_again([session])


def check_due_sessions() -> None:
    meter_due_environments()
    for check in BudgetCheck.objects.filter(due=True).select_related("session__project"):
        project = check.session.project
        with transaction.atomic():
            lock_session(project, check.session.key)
            fresh = BudgetCheck.objects.filter(pk=check.pk, due=True).select_related("session__project").first()
            if fresh is None:
                continue
            # Records that came since the metering above have minutes still to be counted, so their check stays due.
            unmetered = MeteringDue.objects.filter(project=project, environment_key=fresh.session.environment_key)
            BudgetCheck.objects.filter(pk=check.pk).update(due=unmetered.exists())
            budgets, hindrance = project.budgets.order_by("pk"), _hindrance(fresh)
            over = [each for budget in budgets for each in _check(budget, fresh.session, hindrance)]
        for budget, tasks in over:
            for task in tasks.filter(verdict=Verdict.UNFINISHED).select_related("session__project"):
                cancel_turn_once(task.session, task.key, reason=f"The budget of {budget} is used up.")
        _check_neighbours(fresh.session)


def _check_neighbours(session: Session) -> None:
    """Metering one session can move minutes to another that shares its environment."""
    if not session.environment_key:
        return
    sharing = session.project.sessions.filter(environment_key=session.environment_key).exclude(pk=session.pk)
    sharing = sharing.filter(Q(last_seen_at__gte=timezone.now() - HISTORY_AFTER) | Q(verdict=Verdict.UNFINISHED))
    for check in BudgetCheck.objects.filter(session__in=sharing).select_related("session"):
        if _is_live(check.session) and (standing := _fingerprint(check.session)) != check.standing:
            BudgetCheck.objects.filter(pk=check.pk).update(standing=standing, due=True)
            wake_worker("dashboard.tasks.check_budgets")


def _is_live(session: Session) -> bool:
    """An import of history is past alerting about."""
    running = session.verdict == Verdict.UNFINISHED and session.unfinished_as != "cut_off"
    return running or timezone.now() - to_datetime(session.provider_clock) < HISTORY_AFTER


def _fingerprint(session: Session) -> str:
    """Of all that decides which budgets cover a session and how it stands. Most records change none of it."""
    about = (session.agent, session.status, session.service_spent_cents, session.environment_key)
    labels = session.labels.order_by("name").values_list("name", "value")
    tasks = session.tasks.order_by("key").values_list("key", "total_cost", "dated_at", "ended_at", "verdict")
    return digest(repr((about, list(labels), list(tasks)))).hex()


def _hindrance(check: BudgetCheck) -> str:
    """Why a budget cannot cancel on the strength of this check, if it cannot."""
    if not connection_for(check.session.project_id, check.session.key):
        return "the project has no connection to OpenAI"
    return "" if check.confirmed else "the project's connection to OpenAI has not reported this spending"


def _check(budget: Budget, session: Session, hindrance: str) -> Iterator[tuple[Budget, QuerySet[Task]]]:
    """Announce each threshold that is newly crossed, and yield the tasks to cancel if they still run."""
    for standing in _spends(budget, session):
        announce_thresholds(budget, standing, hindrance)
        if not budget.cancels or standing.spent < budget.limit:
            continue
        if hindrance:
            announce_not_cancelled(budget, session, standing.tasks, hindrance)
        else:
            yield budget, standing.tasks


def _spends(budget: Budget, session: Session) -> Iterator[BudgetSpend]:
    period = current_period(budget)
    all_days = period.during(None, None)
    covered, own = all_days.tasks(), all_days.tasks_among(session=session)
    if budget.per == Budget.Per.TASK:
        least = min(budget.limit, budget.limit * budget.thresholds[0] / 100)
        for key, cost in own.filter(turn_count__gt=0, total_cost__gte=least).values_list("key", "total_cost"):
            yield BudgetSpend(f"{session.key} {key}", cost, own.filter(key=key), session)
    elif not own.exists():
        return
    elif budget.per == Budget.Per.SESSION:
        yield BudgetSpend(session.key, max(session.total_cost, counted_by_openai(session)), own, session)
    else:
        # A task that ran over midnight is charged to the period before, which is past cancelling for.
        last = (period.first or period.today) - timedelta(1)
        before = period_of(budget, last)
        recent = Q(ended_at=None, turn_count__gt=0) | Q(ended_at__gte=timezone.now() - HISTORY_AFTER)
        if before.tasks_among(session=session).filter(recent).exists():
            when = date_format(last, r" \i\n F Y" if budget.per == Budget.Per.MONTH else r" \o\n j M Y")
            yield BudgetSpend(str(before.first), total_in(before).total_cost, covered.none(), session, when)
        running = covered.filter(session__status__in=("in_progress", "requires_action"))
        took_part = period.tasks_among(session=session).exists()
        yield BudgetSpend(str(period.first), total_in(period).total_cost, running, session if took_part else None)
