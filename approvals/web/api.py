"""The API routes for approvals."""

from datetime import UTC, datetime, timedelta
from typing import Any

from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404
from ninja import Query, Router
from ninja import Status as Reply

from approvals.core import asking, releasing, screening, voting
from approvals.core.calls import sessions_of
from approvals.core.earlier_calls import context_of
from approvals.core.requesters import Directory, all_known
from approvals.core.restoring import recent_blind_restore
from approvals.core.transitions import apply_deadlines, bring_up_to_date
from approvals.models import ApprovalRequest, Status
from approvals.policy.rules import Call
from approvals.web.filters import NEWEST_FIRST, RequestFilter, sift
from approvals.web.schemas import (
    Approval,
    ApprovalInContext,
    ApprovalList,
    Filters,
    PagedFilters,
    Question,
    Result,
    Vote,
)
from approvals.web.spreadsheet import as_csv
from sessions.access.models import Scope
from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.lenient import identifier, label
from sessions.domain.steps import qualified
from sessions.infrastructure.errors import Forbidden
from sessions.projections.models import Session
from sessions.web.access.bearer import KeyRequest, key_with
from sessions.web.paging import cursor_after
from sessions.web.parameters import left_out, refuse_unreadable
from sessions.web.sessions.shapes import Error, iso

MAX_WAIT_SECONDS = 60
_CSV: Json = {"content": {"text/csv": {}}}

router = Router(tags=["Approvals"])
asker, reader = key_with(Scope.ASK), key_with(Scope.READ, Scope.ASK, Scope.REVIEW)
_WHILE: Any = Query(Status.PENDING, alias="while", description="The status to wait through")  # type: ignore[type-arg]


@router.post("/approvals", auth=asker, response={201: Approval, 200: Approval, 204: None, 409: Error})
def ask(request: KeyRequest, response: HttpResponse, question: Question) -> Any:
    """Ask before running a call. Asking again about the same call returns the same request."""
    namespace = question.namespace or ""
    tool = qualified(namespace, question.tool.removeprefix(f"{namespace}.") if namespace else question.tool)
    project, call_id = request.auth.project, identifier(question.call_id)
    tool = screening.unflattened_name(project, tool) if question.flattened_name else tool
    call = Call(identifier(tool), question.arguments, label(question.agent) or None, question.metadata)
    if question.only_if_matched and not screening.needs_request(project, question.session_id, call_id, call):
        response["Watchbill-Policy"] = "unmatched"  # So that a proxy's own 204 is not taken for leave to run.
        return Reply(204, None)
    approval, opened = asking.ask(
        project,
        question.session_id,
        call_id,
        call,
        by=request.auth.actor,
        requested_by=identifier((question.requested_by or "").strip()),
        reason=question.reason or "",
        turn_id=identifier(question.turn_id or ""),
        editable=question.editable_names,
        expires_in=timedelta(seconds=question.expires_in) if question.expires_in else None,
        only_if_matched=question.only_if_matched,
    )
    return Reply(201 if opened else 200, _json(approval))


@router.get("/approvals", auth=reader, response=ApprovalList, exclude_unset=True)
def list_approvals(request: KeyRequest, query: Query[PagedFilters]) -> Json:
    """Newest first."""
    project, found = request.auth.project, _filtered(request)
    rows = found.qs.prefetch_related("decisions__member__user", "policy", "edits")
    if found.condition:
        ahead = query.past_cursor(rows, NEWEST_FIRST)
        sifted = sift(ahead, found.condition, query.limit, only_unevaluated=found.only_unevaluated)
        page = list(rows.filter(pk__in=sifted.ids).order_by(*NEWEST_FIRST))
        cursor = cursor_after(sifted.stopped_after, NEWEST_FIRST) if sifted.stopped_after else None
        counts = {"unevaluated": len(sifted.unevaluated), "unevaluated_ids": sifted.unevaluated}
    else:
        (page, cursor), counts = query.of_rows(rows, NEWEST_FIRST), {}
    shared = sessions_of(project, page), Directory(project), recent_blind_restore(project)
    return {"data": [_listed(approval, *shared) for approval in page], "next": cursor, **counts}


@router.get("/approvals.csv", auth=key_with(Scope.READ), openapi_extra={"responses": {200: _CSV}})
def download_approvals(request: KeyRequest, query: Query[Filters]) -> StreamingHttpResponse:
    """All that the list would give, in one file. A file has no `ignored`, so an unknown parameter is refused."""
    found = _filtered(request)
    refuse_unreadable(left_out(found.data, found.filters))
    return as_csv(request.auth.project, found, by=request.auth.actor)


def _filtered(request: KeyRequest) -> RequestFilter:
    approvals = ApprovalRequest.objects.filter(project=request.auth.project)
    bring_up_to_date(approvals)
    found = RequestFilter(request.GET, approvals, UTC)
    found.refuse_if_unreadable()
    return found


@router.get("/approvals/{approval_id}", auth=reader, response={200: ApprovalInContext, 204: None}, exclude_unset=True)
def get_approval(
    request: KeyRequest, approval_id: str, wait: float = 0, status: Status = _WHILE, quiet: bool = False
) -> Json:
    """With `wait`, the reply comes as soon as the request leaves `pending`, or after that many seconds (60 at most).

    With `quiet=true`, a wait that runs out may be answered with 204 and no body, which means "ask again".
    """
    # The waiting is over by now: `dashboard.web.long_poll` does it before Django gives the request a thread.
    approval = apply_deadlines(_find(request, approval_id))
    if not {Scope.READ, Scope.REVIEW} & set(request.auth.scopes):  # Such a key cannot read sessions.
        return _json(approval)
    context = context_of(approval)
    earlier = [vars(group) | {"latest": list(map(_in_brief, group.latest))} for group in context.earlier]
    return _json(approval) | {"limits": context.limits, "earlier_calls": earlier, "metadata": context.metadata}


def _in_brief(approval: ApprovalRequest) -> Json:
    return {"id": approval.id, "status": approval.status, "created_at": iso(approval.created_at)}


@router.post("/approvals/{approval_id}/decisions", auth=key_with(Scope.REVIEW), response={200: Approval, 409: Error})
def decide(request: KeyRequest, approval_id: str, vote: Vote) -> Json:
    """Decide as the key's owner."""
    approval = _find(request, approval_id)
    if request.auth.owner is None:
        raise Forbidden("Only people decide, and this key has no owner.")
    approve = vote.decision == "approve"
    voting.decide(approval, by=request.auth.owner, approve=approve, reason=vote.reason or "", revision=vote.revision)
    return _json(approval)


@router.post("/approvals/{approval_id}/claim", auth=asker, response={200: Approval, 409: Error})
def claim(request: KeyRequest, approval_id: str) -> Json:
    """One caller gets 200, and runs the call with the `arguments` in the reply. Every other gets 409.

    Send a random `Idempotency-Key` header, held in memory only, to be able to retry after a lost reply.
    """
    approval = _find(request, approval_id)
    released = releasing.claim(
        approval, by=request.auth.actor, idempotency_key=request.headers.get("Idempotency-Key", "")
    )
    return _json(approval) | {"arguments": released}


@router.post("/approvals/{approval_id}/result", auth=asker, response={200: Approval, 409: Error})
def report(request: KeyRequest, approval_id: str, result: Result) -> Json:
    approval = _find(request, approval_id)
    releasing.report(approval, by=request.auth.actor, success=result.success, output=result.output)
    return _json(approval)


def _find(request: KeyRequest, approval_id: str) -> ApprovalRequest:
    return get_object_or_404(request.auth.project.approval_requests, pk=identifier(approval_id))


def _json(approval: ApprovalRequest) -> Json:
    return _listed(approval, None, Directory(approval.project), recent_blind_restore(approval.project))


def _listed(
    approval: ApprovalRequest, sessions: dict[str, Session] | None, directory: Directory, restored_at: datetime | None
) -> Json:
    named = directory.identify(approval, sessions)
    decisions = [
        {
            "decision": "approve" if each.approve else "deny",
            "by": str(each.member),
            "reason": each.reason,
            "revision": each.revision,
            "at": iso(each.at),
        }
        for each in approval.decisions.all()
    ]
    reported = approval.status in (Status.SUCCEEDED, Status.FAILED)
    result = {"success": approval.status == Status.SUCCEEDED, "output": exact_json.loads(approval.output_json)}
    as_they_are = ("id", "status", "kind", "session_id", "call_id", "tool", "arguments", "revision", "approvals_needed")
    return {
        **{name: getattr(approval, name) for name in as_they_are},
        **{name: getattr(approval, name) or None for name in ("reason", "rule", "refusal")},
        "requested_by": named[0].name if named else None,
        "requester": str(named[0].person) if named and named[0].person else None,
        "requester_known": None if approval.is_erased else all_known(named),
        "erased": approval.is_erased,
        **({"status": Status.APPROVED} if approval.is_offered else {}),
        "editable": approval.editable or approval.can_be_edited,
        "asked_arguments": approval.asked_arguments,
        "restored_at": iso(restored_at),
        "result": result if reported else None,
        "created_at": iso(approval.created_at),
        "expires_at": iso(approval.expires_at),
        "decisions": decisions,
        "limits": approval.limits,
    }
