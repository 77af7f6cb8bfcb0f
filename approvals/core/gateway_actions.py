"""Approvals for the gateway on the Agents API, where OpenAI keeps a call pending and can be asked about it again."""

from typing import Any, NamedTuple

from approvals.core import gateway_calls
from approvals.core.arguments import real_arguments
from approvals.core.ingest_hook import is_left_to_application, recheck_action
from approvals.models import RELEASED, UNRELEASED, ApprovalRequest, Status
from approvals.policy.rules import Call
from sessions.domain.facts import RequiredAction
from sessions.infrastructure.errors import Conflict
from sessions.projections.models import Session


class Visibility(NamedTuple):
    is_shown: bool = False
    is_awaited: bool = False
    """It is hidden for now, and may be shown later."""
    request: ApprovalRequest | None = None
    conflict: str = ""
    """Why it can be neither shown nor refused."""

    @property
    def is_edited(self) -> bool:
        return bool(self.request and self.request.revision)

    @property
    def arguments(self) -> Any:
        return self.request and real_arguments(self.request)


def show_pending_call(
    session: Session, turn_id: str, call_id: str, call: Call, *, by: str, requested_by: str, is_readable: bool
) -> Visibility:
    """Ask about it if the policy has a say, and claim it if it has been approved."""
    asking: dict[str, Any] = {"by": by, "requested_by": requested_by, "is_readable": is_readable, "turn_id": turn_id}
    try:
        request = gateway_calls.ask_before_showing(session.project, session.key, call_id, call, **asking)
    except Conflict as conflict:
        return Visibility(conflict=str(conflict))
    if request is None:
        return Visibility(is_shown=True)
    try:
        if gateway_calls.is_decided(request) and request.status == Status.APPROVED:
            gateway_calls.claim_by_showing(request, by=by)
    except Conflict:  # Another reader has claimed it, or it has just been frozen.
        request.refresh_from_db()
    return _as_decided(request, turn_id)


def show_past_call(session: Session, turn_id: str, call_id: str, call: Call, *, is_readable: bool) -> Visibility:
    """Decide whether a call that is no longer pending may be shown. It claims nothing."""
    if request := gateway_calls.request_for(session.project, session.key, call_id):
        return _as_decided(request, turn_id) if gateway_calls.is_about_call(request, call) else Visibility()
    return Visibility(is_shown=not gateway_calls.would_be_held(session.project, call, is_readable))


def show_result(session: Session, call_id: str) -> Visibility:
    """Decide whether a call's result may be shown. A denial's output would tell of the call."""
    request = gateway_calls.request_for(session.project, session.key, call_id)
    return Visibility(is_shown=not request or request.status in RELEASED)


def show_approval_request(session: Session, action: RequiredAction) -> Visibility:
    """Decide whether a request about an MCP call or the browser may be shown.

    If the policy applies, a request is opened and OpenAI is answered.
    """
    if gateway_calls.request_for(session.project, session.key, action.id):
        return Visibility()
    if is_left_to_application(session, action):
        return Visibility(is_shown=True)
    recheck_action(session, action)
    return Visibility(is_awaited=True)


def _as_decided(request: ApprovalRequest, turn_id: str) -> Visibility:
    if request.turn_id not in ("", turn_id):  # An approval does not cover a later call with the same id.
        return Visibility(conflict="A call in another turn had the same id.")
    return Visibility(request.status in RELEASED, request.status in UNRELEASED, request)
