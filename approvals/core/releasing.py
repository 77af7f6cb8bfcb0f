"""Handing an approved call to the one party that runs it, and hearing how it went."""

from typing import Any

from django.conf import settings
from django.utils.crypto import constant_time_compare

from approvals.core.arguments import released_arguments
from approvals.core.dead_calls import withdraw_if_dead
from approvals.core.freezes import freeze_on_request, lock_freezes_shared
from approvals.core.reviewers import has_its_approvals
from approvals.core.same_call import RELEASED_ELSEWHERE, has_twin_that_is, take_release, was_released
from approvals.core.tallies import count_as_released
from approvals.core.tightening import reassess
from approvals.core.transitions import change_status, locked, log_step, status_in_words, update, withdraw
from approvals.models import RELEASED, ApprovalRequest, Kind, Showing, Status
from sessions.domain import exact_json
from sessions.domain.lenient import digest
from sessions.infrastructure.errors import Conflict, Refused
from sessions.ingest.redaction import Redactor
from sessions.log.segments import WATCHBILL
from sessions.projections.aliases import is_erased
from sessions.projections.backlog import project_followed


class Frozen(Conflict):
    code, retry_after_seconds = "frozen", 1


class AlreadyClaimed(Conflict):
    code = "already_claimed"


class NotApproved(Conflict):
    code = "not_approved"


def claim(request: ApprovalRequest, *, by: str, idempotency_key: str = "", by_gateway: bool = False) -> Any:
    """Release the arguments to one caller. Only that caller's own key lets it ask again, after a lost reply."""
    key_digest = digest(idempotency_key).hex() if idempotency_key else ""
    if not by_gateway:  # The call may be recorded under another session's name.
        project_followed(request.project)
    with locked(request, settle_before_claim):
        if request.kind != Kind.FUNCTION and by != WATCHBILL:
            raise Conflict("Watchbill gives OpenAI this decision itself, so it cannot be claimed.")
        is_offered = request.is_offered and not by_gateway
        again = is_offered or (key_digest and constant_time_compare(key_digest, request.claim_digest))
        if request.status != Status.APPROVED and not (request.status == Status.CLAIMED and again):
            refusal = AlreadyClaimed if request.status in RELEASED or was_released(request) else NotApproved
            raise refusal(
                f"This request is {status_in_words(request)}, so it cannot be claimed. {request.refusal}".strip()
            )
        lock_freezes_shared(request.project)
        if settings.WATCHBILL_RESTORING.exists():
            raise Frozen("Watchbill is being restored from a backup.")
        if freeze := freeze_on_request(request):
            raise Frozen(f"An operator has frozen {freeze}: {freeze.reason}")
        if is_offered:
            update(request, showing=Showing.TAKEN, claim_digest=key_digest)
            log_step(request, "handed_over", by)
        if request.status == Status.CLAIMED:
            return released_arguments(request)
        if take_release(request):
            update(request, claim_digest=key_digest, released_at=request.now)
            count_as_released(request)
            change_status(request, Status.CLAIMED, by, revision=request.revision)
            return released_arguments(request)
        _void_approval(request, RELEASED_ELSEWHERE)
    raise AlreadyClaimed(request.refusal)


def is_frozen(request: ApprovalRequest) -> bool:
    return settings.WATCHBILL_RESTORING.exists() or bool(freeze_on_request(request))


def settle_before_claim(request: ApprovalRequest) -> None:
    """Check the request once more, and withdraw or tighten it if it must be.

    Whatever this finds stands, although the claim is then refused.
    """
    reassess(request)
    withdraw_if_dead(request)
    if request.status != Status.APPROVED:
        return
    if not has_its_approvals(request):
        _void_approval(request, "Someone who approved it is no longer allowed to.")
    elif has_twin_that_is(request, Status.DENIED):
        _void_approval(request, "The same call was denied in another session.")


def _void_approval(request: ApprovalRequest, reason: str) -> None:
    update(request, approved_at=None)
    withdraw(request, reason)


def report(request: ApprovalRequest, *, by: str, success: bool, output: Any = None) -> None:
    status = Status.SUCCEEDED if success else Status.FAILED
    with locked(request):
        if request.status == status:
            return
        if request.status not in (Status.CLAIMED, Status.OUTCOME_UNKNOWN) or request.kind != Kind.FUNCTION:
            raise Conflict(f"This request is {status_in_words(request)}, so it takes no result.")
        if not is_erased(request.project, request.session_id):
            update(request, output_json=exact_json.dumps(Redactor(request.project).mask(output)))
        change_status(request, status, by, output=output)


def record_outcome(request: ApprovalRequest, *, by: str, success: bool, note: str) -> None:
    """Record an operator's word on a call that was released and never reported."""
    with locked(request):
        if request.status != Status.OUTCOME_UNKNOWN:
            raise Conflict(f"This request is {status_in_words(request)}, so there is nothing to record.")
        if not note.strip():
            raise Refused("Describe how you confirmed the outcome.")
        change_status(request, Status.SUCCEEDED if success else Status.FAILED, by, reason=note.strip())
