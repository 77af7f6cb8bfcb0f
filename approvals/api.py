import time
from typing import Annotated, Any, Literal

from django.db import close_old_connections, connection
from django.shortcuts import get_object_or_404
from ninja import Field, Query, Router, Schema
from ninja import Status as Reply
from pydantic import AfterValidator, StrictBool

from approvals import lifecycle
from approvals.models import ApprovalRequest, Status
from sessions.access.bearer import KeyRequest, key_with
from sessions.access.models import Scope
from sessions.api.paging import Paging
from sessions.api.shapes import Error, iso
from sessions.errors import Forbidden
from sessions.formats.exact_json import Json
from sessions.formats.lenient import identifier
from sessions.formats.limits import ID_LENGTH
from sessions.formats.records import SESSION_ID

LONGEST_WAIT_SECONDS = 60
POLL_SECONDS = 0.1

router = Router(tags=["Approvals"])
asker, reader = key_with(Scope.ASK), key_with(Scope.READ, Scope.ASK, Scope.REVIEW)


def _length(least: int, most: int) -> AfterValidator:
    """Pydantic's own length check refuses a lone surrogate, which a model can write."""

    def check(text: str) -> str:
        if not least <= len(text) <= most:
            raise ValueError(f"it must have {least} to {most:,} characters")
        return text

    return AfterValidator(check)


Name = Annotated[str, _length(1, ID_LENGTH)]
Reason = Annotated[str, _length(0, 10_000)]


class Question(Schema):
    session_id: str = Field(pattern=f"^(?-u:{SESSION_ID.pattern})$")
    call_id: Name
    tool: Name
    arguments: Any
    requested_by: Name | None = None
    reason: Reason | None = None


class Vote(Schema):
    decision: Literal["approve", "deny"]
    reason: Reason | None = None


class Result(Schema):
    success: StrictBool
    output: Any = None


class DecisionShape(Schema):
    decision: Literal["approve", "deny"]
    by: str
    reason: str
    at: str


class Approval(Schema):
    id: str
    status: str
    session_id: str
    call_id: str
    tool: str
    arguments: Any
    requested_by: str | None
    reason: str | None
    created_at: str
    expires_at: str
    decisions: list[DecisionShape]


class ApprovalList(Schema):
    data: list[Approval]
    next: str | None


@router.post("/approvals", auth=asker, response={201: Approval, 200: Approval, 409: Error})
def ask(request: KeyRequest, question: Question) -> Any:
    """Ask before running a call. Asking again about the same call returns the same request."""
    approval, opened = lifecycle.ask(
        request.auth.project,
        question.session_id,
        identifier(question.call_id),
        identifier(question.tool),
        question.arguments,
        by=request.auth.actor,
        requested_by=identifier((question.requested_by or "").strip()),
        reason=question.reason or "",
    )
    return Reply(201 if opened else 200, _json(approval))


@router.get("/approvals", auth=reader, response=ApprovalList)
def list_approvals(
    request: KeyRequest, paging: Query[Paging], status: Status | None = None, session_id: str = ""
) -> Json:
    """Newest first."""
    approvals = ApprovalRequest.objects.filter(project=request.auth.project)
    for overdue in approvals.overdue():
        lifecycle.current(overdue)
    wanted = {"status": status, "session_id": identifier(session_id)}
    approvals = approvals.filter(**{name: value for name, value in wanted.items() if value})
    page, cursor = paging.of_rows(approvals.prefetch_related("decisions__member__user"), ("-created_at", "id"))
    return {"data": [_json(approval) for approval in page], "next": cursor}


@router.get("/approvals/{approval_id}", auth=reader, response=Approval)
def get_approval(request: KeyRequest, approval_id: str, wait: float = 0) -> Json:
    """With `wait`, the reply comes as soon as the request leaves `pending`, or after that many seconds (60 at most)."""
    until = time.monotonic() + min(wait, LONGEST_WAIT_SECONDS)
    while (
        approval := lifecycle.current(_find(request, approval_id))
    ).status == Status.PENDING and time.monotonic() < until:
        if connection.vendor == "postgresql":
            close_old_connections()  # Waiting callers must not hold the pool's connections.
        time.sleep(POLL_SECONDS)
    return _json(approval)


@router.post("/approvals/{approval_id}/decisions", auth=key_with(Scope.REVIEW), response={200: Approval, 409: Error})
def decide(request: KeyRequest, approval_id: str, vote: Vote) -> Json:
    """Decide as the key's owner."""
    approval = _find(request, approval_id)
    if request.auth.owner is None:
        raise Forbidden("Only people decide, and this key has no owner.")
    lifecycle.decide(approval, by=request.auth.owner, approve=vote.decision == "approve", reason=vote.reason or "")
    return _json(approval)


@router.post("/approvals/{approval_id}/claim", auth=asker, response={200: Approval, 409: Error})
def claim(request: KeyRequest, approval_id: str) -> Json:
    """One caller gets 200, and runs the call with the `arguments` in the reply. Every other gets 409.

    Send a random `Idempotency-Key` header, held in memory only, to be able to retry after a lost reply.
    """
    approval = _find(request, approval_id)
    lifecycle.claim(approval, by=request.auth.actor, idempotency_key=request.headers.get("Idempotency-Key", ""))
    return _json(approval)


@router.post("/approvals/{approval_id}/result", auth=asker, response={200: Approval, 409: Error})
def report(request: KeyRequest, approval_id: str, result: Result) -> Json:
    approval = _find(request, approval_id)
    lifecycle.report(approval, by=request.auth.actor, success=result.success, output=result.output)
    return _json(approval)


def _find(request: KeyRequest, approval_id: str) -> ApprovalRequest:
    return get_object_or_404(request.auth.project.approval_requests, pk=identifier(approval_id))


def _json(approval: ApprovalRequest) -> Json:
    decisions = [
        {
            "decision": "approve" if each.approve else "deny",
            "by": str(each.member),
            "reason": each.reason,
            "at": iso(each.at),
        }
        for each in approval.decisions.all()
    ]
    return {
        **{name: getattr(approval, name) for name in ("id", "status", "session_id", "call_id", "tool", "arguments")},
        "requested_by": approval.requested_by or None,
        "reason": approval.reason or None,
        "created_at": iso(approval.created_at),
        "expires_at": iso(approval.expires_at),
        "decisions": decisions,
    }
