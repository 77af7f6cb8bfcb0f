"""Refuse a request once a budget that stops is used up.

Each request reserves an estimate, which is released when its real usage is committed. So requests that are under way
count, and one that never reports its usage stays counted.
"""

import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from datetime import date, timedelta
from decimal import Decimal

from django.db import transaction
from django.db.models import Max, Q
from django.utils import timezone

from dashboard.costs.budgets.models import Budget
from dashboard.costs.budgets.periods import current_period, period_of
from dashboard.costs.spending import total_in
from dashboard.figures.scope import NONE
from dashboard.gateway.admission import Admitted
from dashboard.gateway.continuing import Continued
from dashboard.gateway.database import query
from dashboard.gateway.errors import GatewayError, UpstreamError, may_be_billed
from dashboard.gateway.models import Reservation, is_counted
from sessions.access.models import Project
from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.lenient import label, mapping, whole_number
from sessions.domain.money import ZERO
from sessions.domain.prices import STANDARD_TIER, Meter
from sessions.domain.times import EPOCH, SECOND, to_datetime
from sessions.infrastructure import sql
from sessions.projections.backlog import project_followed
from sessions.projections.costs.book import price_book
from sessions.projections.models import Session, Task
from sessions.web.display import usd

BYTES_PER_TOKEN, OUTPUT_TOKENS = 4, 1000
KEPT_AFTER_PERIOD = timedelta(days=100)
_OUTPUT_LIMITS = ("max_output_tokens", "max_completion_tokens", "max_tokens")


def has_budget_that_stops(project: Project) -> bool:
    return project.budgets.filter(stops=True).exists()


def reserve(
    admitted: Admitted, request: Json, continued: Continued, *, has_output: bool = True, agent: str = ""
) -> str:
    """Return the id of what was reserved, which is empty if no such budget covers the request."""
    project = admitted.project
    if not (budgets := sql.select(Budget, "project_id = %s AND stops", project.pk)):
        return ""
    project_followed(project)
    session, task = continued.session_and_task(project)
    labels = _labels_of(admitted, request, session) | ({"agent": agent} if agent else {})
    if not (
        budgets := [
            each for each in budgets if all(labels.get(name, NONE) == value for name, value in each.filters.items())
        ]
    ):
        return ""
    estimate, id = _estimate(admitted, request, has_output=has_output), secrets.token_hex(16)
    with transaction.atomic():
        sql.lock(f"budgets {project.pk}")
        for budget in budgets:
            budget.project = project
            for day, spent in _spends(budget, session, task):
                _require_room(budget, spent + _reserved(budget, day, session, task))
            today = current_period(budget).first if budget.is_for_a_period else None
            Reservation.objects.create(
                budget=budget, request_id=id, amount=estimate, period=today, response_id=continued.response_id
            )
    return id


def settle_reservation(project: Project, id: str, response_id: str, reply: Json) -> None:
    """Release a committed reply's estimate if its real cost now counts, and otherwise keep it."""
    if _has_a_cost(project, reply):
        cancel_reservation(id)
    else:
        Reservation.objects.filter(request_id=id).update(response_id=response_id, has_reply=True)


def keep_until_counted(project: Project, id: str, session_id: str, sent_at: int) -> None:
    """Keep a reservation until an Agents API turn reports its usage.

    A turn's end is stated in whole seconds, and must not be taken for the last one's.
    """
    if id:
        last = project.tasks.filter(session__key=session_id).aggregate(end=Max("ended_at"))["end"]
        since = max(to_datetime(sent_at - sent_at % SECOND), last + timedelta(microseconds=1) if last else EPOCH)
        Reservation.objects.filter(request_id=id).update(session_id=session_id, since=since)


def delete_spent_reservations() -> None:
    """Delete those whose turns are counted now, and those of periods that no request can be charged to any more."""
    Reservation.objects.exclude(session_id="").filter(is_counted()).delete()
    Reservation.objects.filter(period__lt=timezone.now().date() - KEPT_AFTER_PERIOD).delete()


def cancel_reservation(id: str) -> None:
    Reservation.objects.filter(request_id=id).delete()


@asynccontextmanager
async def released_unless_billed(id: str) -> AsyncIterator[None]:
    try:
        yield
    except (GatewayError, UpstreamError) as error:
        if not may_be_billed(error):
            await query(cancel_reservation, id)
        raise


def release_reservations(project: Project, response_id: str, reply: Json) -> None:
    """Release a response's reservations if this reply has its cost.

    A later read of the response can have its usage, as a poll of one in the background does.
    """
    if _has_a_cost(project, reply):
        Reservation.objects.filter(budget__project=project, response_id=response_id, has_reply=True).delete()


def _has_a_cost(project: Project, reply: Json) -> bool:
    """Whether a reply has usage that can be priced.

    Some servers write zeros where they have not counted, or answer as another model than was asked for.
    """
    if not any(whole_number(count) for count in mapping(reply.get("usage")).values()):
        return False
    book, today = price_book(project.pk), timezone.now().date()
    return bool(book.price(label(reply.get("model")), Meter.INPUT, today, _tier_of(reply)))


def _tier_of(body: Json) -> str:
    return label(body.get("service_tier")).replace("auto", "") or STANDARD_TIER


def _labels_of(admitted: Admitted, request: Json, session: Session | None) -> dict[str, str]:
    """Return a request's labels as a budget's filters name them.

    What the request leaves unsaid is as its session has it.
    """
    metadata = ((session and session.facts.metadata) or {}) | mapping(request.get("metadata")) | admitted.metadata
    labels = {f"metadata.{label(name)}": label(next(exact_json.leaves(value), "")) for name, value in metadata.items()}
    agent = labels.get("metadata.agent") or (session.agent if session else "")
    return {name: value for name, value in (labels | {"agent": agent, "key": admitted.key.name}).items() if value}


def _estimate(admitted: Admitted, request: Json, *, has_output: bool) -> Decimal:
    model, book, today = label(request.get("model")), price_book(admitted.project.pk), timezone.now().date()
    tier = _tier_of(request)
    limits = (whole_number(request.get(name)) for name in _OUTPUT_LIMITS)
    tokens = {Meter.INPUT: len(exact_json.dumps(request)) // BYTES_PER_TOKEN}
    tokens |= {Meter.OUTPUT: min([OUTPUT_TOKENS, *filter(None, limits)])} if has_output else {}
    total = ZERO
    for meter, count in tokens.items():
        if not (price := book.price(model, meter, today, tier)):
            at_tier = f" at the {tier} tier" if tier != STANDARD_TIER else ""
            what = f"{model or 'A request with no model'} has no price{at_tier}"
            raise GatewayError(400, "model_not_priced", f"{what}, so a budget cannot count it. An admin can set one.")
        total += price.times(count)
    return total


def _spends(budget: Budget, session: Session | None, task: Task | None) -> Iterator[tuple[date | None, Decimal]]:
    if not budget.is_for_a_period:
        spender = task if budget.per == Budget.Per.TASK else session
        yield None, spender.total_cost if spender else ZERO
        return
    today = current_period(budget)
    yield today.first, total_in(today).total_cost
    # A task is charged to the day that it began, and would otherwise run free after midnight.
    if task and (began := task.dated_at.astimezone(today.zone).date()) < (today.first or began):
        earlier = period_of(budget, began)
        yield earlier.first, total_in(earlier).total_cost


def _reserved(budget: Budget, period: date | None, session: Session | None, task: Task | None) -> Decimal:
    reserved = Reservation.objects.filter(budget=budget, period=period)
    if not budget.is_for_a_period:
        if not (spender := task if budget.per == Budget.Per.TASK else session):
            return ZERO
        turns = spender.session.turns.filter(task_key=spender.key) if isinstance(spender, Task) else spender.turns
        reserved = reserved.filter(Q(response_id__in=turns.values("key")) | Q(session_id=spender.key))
    return reserved.total()


def _require_room(budget: Budget, spent: Decimal) -> None:
    if spent >= budget.limit:
        counted = f"{usd(spent)} is spent, with estimates for requests that have reported no usage."
        raise GatewayError(429, "insufficient_quota", f"The budget of {budget} is used up: {counted}")
