"""Withdraw a request whose call nothing waits for any more."""

from approvals.core.pairing import is_about, was_asked_as
from approvals.core.same_call import sessions_with_call
from approvals.core.transitions import withdraw
from approvals.models import UNRELEASED, ApprovalRequest
from sessions.domain.call_ids import is_provider_call_id, with_results
from sessions.domain.facts import ENDED
from sessions.domain.rows import AGENTS_SDK, CODEX, MODEL_APIS
from sessions.projections.models import Item, Session


def withdraw_if_dead(request: ApprovalRequest) -> None:
    """Withdraw a request if nothing waits for its answer. The caller holds the lock of the request's session."""
    if request.status in UNRELEASED and (reason := why_dead_anywhere(request)):
        withdraw(request, reason)


def why_dead_anywhere(request: ApprovalRequest) -> str:
    """Return `why_dead` for the first session with the call that gives a reason.

    An application can ask under a name of its own, while the call's fate is captured in another session.
    """
    return next(filter(None, (why_dead(session, request) for session in sessions_with_call(request))), "")


def why_dead(session: Session, request: ApprovalRequest) -> str:
    """Why nothing is waiting for this request's answer any more, or nothing if something may be."""
    items = own_items(session, request)
    turn_ids = {request.turn_id, *(item.turn.key for item in items if item.turn)}
    if any(item.kind == "result" for item in items) and session.runtime != AGENTS_SDK:
        return "Someone else answered the call."
    if session.runtime in MODEL_APIS:
        # A response ends as soon as it has made its call, which stays open until another follows, or if it is
        # async until it has an output.
        followed = session.turns.filter(follows__in=turn_ids - {""}).exists()
        return "A later response followed it." if followed and not any(item.call.is_async for item in items) else ""
    if session.runtime == AGENTS_SDK:
        return ""  # A run ends at its interruptions, and is resumed.
    ended = session.turns.filter(key__in=turn_ids, status__in=ENDED)
    # A response that the gateway recorded in a Codex thread has ended too, while its call is still held.
    if any(session.runtime != CODEX or not turn.facts.request for turn in ended):
        return "Its turn ended."
    if session.status in ("failed", "expired"):
        return f"Its session {session.status}."
    waiting_for = {action.id for action in session.facts.required_actions or ()}
    was_listed = request.listed and session.key == request.waiting_session_id
    return "OpenAI is no longer waiting for an answer." if was_listed and request.call_id not in waiting_for else ""


def own_items(session: Session, request: ApprovalRequest) -> list[Item]:
    """Return the request's call and its result.

    Responses can use an id again, and then they are the latest that it fits.
    """
    items = list(session.items.filter(call_id=request.call_id).select_related("turn").order_by(*Item.ORDER))
    calls = [item for item in items if item.kind != "result"]
    if session.runtime not in MODEL_APIS or is_provider_call_id(request.call_id) or not calls:
        return items
    own = [call for call in calls if is_about(request, call) and (not call.tool or was_asked_as(call, request))][-1:]
    return own + [result for call, result in with_results(items) if call in own]
