"""Every change of a request's status: a conditional update and a log record, in one transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone
from django.utils.crypto import constant_time_compare, salted_hmac

from approvals.models import ApprovalRequest, Status
from sessions.access.models import Membership, Project, Role
from sessions.audit.log import WATCHBILL
from sessions.errors import Conflict, Forbidden
from sessions.formats import exact_json
from sessions.formats.lenient import digest, printable
from sessions.ingest import lock_session, record_act
from sessions.live import announce

TIME_TO_DECIDE = timedelta(hours=1)
TIME_TO_REPORT = timedelta(hours=1)


@transaction.atomic
def ask(
    project: Project,
    session_id: str,
    call_id: str,
    tool: str,
    arguments: Any,
    *,
    by: str,
    requested_by: str = "",
    reason: str = "",
) -> tuple[ApprovalRequest, bool]:
    """Return the call's request, and whether this opened it."""
    lock_session(project, session_id)
    bound_to = salted_hmac("watchbill.call", exact_json.canonical([tool, arguments]), algorithm="sha256").hexdigest()
    if known := project.approval_requests.filter(session_id=session_id, call_id=call_id).first():
        if known.digest != bound_to:
            raise Conflict("This call was already asked about, with another tool or other arguments.")
        return current(known), False
    expires_at = timezone.now() + TIME_TO_DECIDE
    request = project.approval_requests.create(
        session_id=session_id,
        call_id=call_id,
        tool=tool,
        arguments_json=exact_json.dumps(arguments),
        digest=bound_to,
        requested_by=requested_by,
        reason=printable(reason),
        asker=by,
        expires_at=expires_at,
        deadline=expires_at,
    )
    _log(request, "requested", by, arguments=arguments, digest=bound_to, requested_by=requested_by, reason=reason)
    return request, True


def decide(request: ApprovalRequest, *, by: Membership, approve: bool, reason: str = "") -> None:
    if objection := objection_to(request, by, approve=approve):
        raise Forbidden(objection)
    with _locked(request):
        if request.status != Status.PENDING:
            raise Conflict(f"It is too late to decide: this request is {_said(request)}.")
        request.decisions.create(member=by, approve=approve, reason=printable(reason))
        status = Status.APPROVED if approve else Status.DENIED
        _move(request, status, by.actor, within=request.use_within if approve else None, reason=reason)


def objection_to(request: ApprovalRequest, member: Membership, *, approve: bool = True) -> str:
    """Why this person may not decide this request, or nothing if they may."""
    if member.project_id != request.project_id or not member.has(Role.REVIEWER):
        return "Only a reviewer can decide."
    if approve and request.requested_by.casefold() == member.user.username.casefold():
        return "This was asked on your behalf, so someone else must approve it."
    return ""


def claim(request: ApprovalRequest, *, by: str, idempotency_key: str = "") -> None:
    """Release the arguments to one caller. Only that caller's own key lets it ask again, after a lost reply."""
    key_digest = digest(idempotency_key).hex() if idempotency_key else ""
    with _locked(request):
        if request.status == Status.CLAIMED and key_digest and constant_time_compare(key_digest, request.claim_digest):
            return
        if request.status != Status.APPROVED:
            raise Conflict(f"This request is {_said(request)}, so it cannot be claimed.")
        _move(request, Status.CLAIMED, by, within=TIME_TO_REPORT, columns={"claim_digest": key_digest})


def report(request: ApprovalRequest, *, by: str, success: bool, output: Any = None) -> None:
    status = Status.SUCCEEDED if success else Status.FAILED
    with _locked(request):
        if request.status == status:
            return
        if request.status not in (Status.CLAIMED, Status.OUTCOME_UNKNOWN):
            raise Conflict(f"This request is {_said(request)}, so it takes no result.")
        _move(request, status, by, output=output)


def current(request: ApprovalRequest) -> ApprovalRequest:
    """A deadline counts from the moment that it passes, and not from the next sweep."""
    if request.is_overdue(timezone.now()):
        with _locked(request):
            pass
    return request


def expire_overdue() -> None:
    for request in ApprovalRequest.objects.overdue().select_related("project"):
        current(request)


@contextmanager
def _locked(request: ApprovalRequest) -> Iterator[None]:
    """Hold the request's session, with the request read afresh and any lapsed deadline applied."""
    refusal = None
    with transaction.atomic():
        lock_session(request.project, request.session_id)
        request.refresh_from_db()
        if request.is_overdue(timezone.now()):
            _move(request, Status.OUTCOME_UNKNOWN if request.status == Status.CLAIMED else Status.EXPIRED, WATCHBILL)
        try:
            with transaction.atomic():
                yield
        except Conflict as conflict:
            refusal = conflict  # The expiry stands although what followed it was refused.
    if refusal:
        raise refusal


def _move(
    request: ApprovalRequest,
    status: Status,
    by: str,
    *,
    within: timedelta | None = None,
    columns: dict[str, str] | None = None,
    **details: Any,
) -> None:
    changes = {"status": status, "deadline": within and timezone.now() + within, **(columns or {})}
    if not ApprovalRequest.objects.filter(pk=request.pk, status=request.status).update(**changes):
        raise Conflict("This request has just changed.")
    request.refresh_from_db(fields=list(changes))
    _log(request, status, by, **details)


def _log(request: ApprovalRequest, step: str, by: str, **details: Any) -> None:
    about = {"approval_id": request.id, "call_id": request.call_id, "tool": request.tool, "status": request.status}
    record_act(request.project, request.session_id, {"type": f"approval.{step}", **about, **details}, by=by)
    announce(request.project_id, "approvals", f"approval/{request.id}")


def _said(request: ApprovalRequest) -> str:
    return "past the time for its result" if request.status == Status.OUTCOME_UNKNOWN else request.status
