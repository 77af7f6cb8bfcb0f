"""Every change of a request's status: a conditional update and a log record, in one transaction."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.utils import timezone

from approvals.core.notifying import alert, answer_openai, queue_webhook
from approvals.core.tallies import lock_totals
from approvals.models import UNRELEASED, ApprovalRequest, Requests, Status
from sessions.domain.exact_json import Json
from sessions.domain.lenient import printable
from sessions.domain.times import to_micros
from sessions.infrastructure.errors import Conflict, Refused
from sessions.infrastructure.live import announce
from sessions.ingest.storing import record_action
from sessions.log.segments import WATCHBILL
from sessions.outbox.models import AlertKind
from sessions.projections.locking import lock_session

_LAPSES = {
    Status.PENDING: (Status.EXPIRED, "Nobody approved this call in time, so it did not run."),
    Status.APPROVED: (Status.EXPIRED, "This call's approval expired before it was used, so it did not run."),
    Status.CLAIMED: (Status.OUTCOME_UNKNOWN, "This call may or may not have run. Do not try it again."),
}
_step_hooks: list[Callable[[ApprovalRequest], None]] = []


@contextmanager
def locked(request: ApprovalRequest, first: Callable[[ApprovalRequest], None] | None = None) -> Iterator[None]:
    """Hold the request's session, with the request read afresh, the passing of time applied, and `first` done.

    `first` judges the request, so with it the limits' totals are held too, and the caller must hold no session yet.
    """
    refusal = None
    with transaction.atomic(), _locked_and_reloaded(request, judging=bool(first)):
        if request.is_overdue(request.now):
            lapse(request)
        elif request.is_due_to_escalate(request.now):
            _escalate(request)
        if first:
            first(request)
        try:
            with transaction.atomic():
                yield
        except Refused as refused:
            refusal = refused  # An expiry stands although what followed it was refused.
    if refusal:
        raise refusal


@contextmanager
def _locked_and_reloaded(request: ApprovalRequest, *, judging: bool) -> Iterator[None]:
    holds_totals = judging and lock_totals(request.project, request.policy)
    lock_session(request.project, request.session_id)
    request.refresh_from_db()
    request.locked_at, request.holds_totals = timezone.now(), holds_totals
    try:
        yield
    finally:
        request.locked_at, request.holds_totals = None, False


def apply_deadlines(request: ApprovalRequest) -> ApprovalRequest:
    """Expire or escalate the request if it is due, and return it.

    A deadline counts from the moment that it passes, and not from the next sweep.
    """
    if request.is_overdue(now := timezone.now()) or request.is_due_to_escalate(now):
        with locked(request):
            pass
    return request


def bring_up_to_date(requests: Requests) -> None:
    for overdue in requests.due():
        apply_deadlines(overdue)


def change_status(request: ApprovalRequest, status: Status, by: str, *, refusal: str = "", **details: Any) -> None:
    now, was = request.now, request.status
    within = {Status.APPROVED: request.use_within, Status.CLAIMED: request.report_within}.get(status)
    changes: dict[str, Any] = {"deadline": within and now + within, "escalates_at": None, "refusal": printable(refusal)}
    if not within:
        changes |= {"sealed_arguments": "", "sealed_text": ""}
    update(request, status=status, **changes, **({"approved_at": now} if status == Status.APPROVED else {}))
    log_step(request, status, by, **details)
    if was in UNRELEASED and status != Status.CLAIMED:
        queue_webhook(request)
        answer_openai(request, by_a_person=by != WATCHBILL)


def update(request: ApprovalRequest, **changes: Any) -> None:
    unchanged = ApprovalRequest.objects.filter(pk=request.pk, status=request.status, revision=request.revision)
    if not unchanged.update(**changes):
        raise Conflict("This request has just changed.")
    vars(request).update(changes)


def log_step(request: ApprovalRequest, step: str, by: str, **details: Any) -> None:
    about: Json = {
        "approval_id": request.id,
        "call_id": request.call_id,
        "tool": request.tool,
        "status": request.status,
    }
    about["deadline"] = request.deadline and to_micros(request.deadline)
    about |= {"item_id": request.item_key} if request.item_key else {}
    action = {"type": f"approval.{step}", **about, **details}
    record_action(request.project, request.session_id, action, by=by, at=request.now)
    announce(request.project_id, "approvals", f"approval/{request.id}")
    for hook in _step_hooks:
        hook(request)


def on_step(hook: Callable[[ApprovalRequest], None]) -> None:
    """Have it called in the transaction of each step that is logged."""
    if hook not in _step_hooks:
        _step_hooks.append(hook)


def lapse(request: ApprovalRequest) -> None:
    status, refusal = _LAPSES[Status(request.status)]
    change_status(request, status, WATCHBILL, refusal=refusal)
    if status == Status.OUTCOME_UNKNOWN:
        text = "It was released and no result came. An operator must find out what happened."
        alert(request, "Outcome unknown", text, AlertKind.OUTCOME)


def deny_by_policy(request: ApprovalRequest, reason: str = "") -> None:
    reason = reason or f"The rule “{request.rule}” forbids this call."
    change_status(request, Status.DENIED, WATCHBILL, refusal=reason, reason=reason)


def withdraw(request: ApprovalRequest, reason: str) -> None:
    change_status(
        request, Status.WITHDRAWN, WATCHBILL, refusal=f"The request for approval was withdrawn. {reason}", reason=reason
    )


def status_in_words(request: ApprovalRequest) -> str:
    return "past the time for its result" if request.status == Status.OUTCOME_UNKNOWN else request.status


def _escalate(request: ApprovalRequest) -> None:
    update(request, escalated=True, escalates_at=None)
    log_step(request, "escalated", WATCHBILL, to=request.escalate_to)
    alert(request, "Still waiting for approval", f"It has been escalated to {', '.join(request.escalate_to)}.")
