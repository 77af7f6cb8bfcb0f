"""Put a reply's calls to the policy, and turn the decisions into what is shown. These run on a database thread."""

from contextlib import suppress
from dataclasses import dataclass

from django.db.models import Q

from approvals.core import gateway_calls
from approvals.core.releasing import report
from approvals.models import RELEASED, UNRELEASED, ApprovalRequest, Showing, Status
from approvals.policy.rules import Call
from dashboard.gateway.admission import Admitted
from dashboard.gateway.amendments import find_amendment, save_amendments
from dashboard.gateway.calls import MCP, Decision, ProposedCall, mcp_answer, refusal_of, with_arguments
from dashboard.gateway.revocation import require_unrevoked_key
from sessions.domain.call_ids import is_provider_call_id
from sessions.domain.exact_json import Json
from sessions.domain.lenient import identifier, label
from sessions.formats.response_objects import input_of
from sessions.infrastructure.errors import Conflict
from sessions.projections.aliases import own_key

_CANNOT_BE_EDITED = "A reviewer edited this call, and it cannot be run as edited, so it did not run."
_DELIVERED = "The approval was given to the model's provider."


@dataclass
class AskedCall:
    call: ProposedCall
    request: ApprovalRequest | None = None
    """None if no rule applies, or if it could not be opened."""
    refusal: str = ""


def ask_about(admitted: Admitted, response_id: str, calls: list[ProposedCall], metadata: Json) -> list[AskedCall]:
    asked = list[AskedCall]()
    for call in calls:
        if any(each.request and each.call.call_id == call.call_id for each in asked):
            asked.append(AskedCall(call, refusal="Another call has the same id, so this one did not run."))
            continue
        try:
            request = gateway_calls.ask_before_showing(
                admitted.project,
                response_id,
                identifier(call.call_id),
                _as_policy_sees(call, admitted, metadata),
                by=admitted.key.actor,
                requested_by=admitted.requested_by,
                is_readable=bool(call.tool),
            )
            asked.append(AskedCall(call, request))
        except Conflict as conflict:
            asked.append(AskedCall(call, refusal=f"This call did not run. {conflict}"))
    return asked


def is_undecided(asked: list[AskedCall]) -> bool:
    """Whether any call must still wait.

    It reads every request afresh, so that whoever then waits does not wait on a stale status.
    """
    decided = [gateway_calls.is_decided(each.request) for each in asked if each.request]
    return not all(decided)


def release(admitted: Admitted, response_id: str, asked: list[AskedCall], *, again: bool = False) -> list[Decision]:
    """Claim or refuse each call.

    The caller has a transaction open, and rolls it back on a `Conflict`.

    With `again`, as when a response is polled, a call that it has been shown with before is repeated.
    """
    decisions = []
    for each in asked:
        call, request = each.call, each.request
        if request is None:
            decisions.append(refusal_of(call, each.refusal) if each.refusal else Decision(call, call.item))
        elif request.status in UNRELEASED:
            decisions.append(_claim(admitted, call, request))
        elif again and request.status in RELEASED and request.turn_id == response_id:
            decisions.append(_as_released(call, request, _released_arguments(request)))
        else:
            decisions.append(refusal_of(call, request.refusal or "This call was released already."))
    return decisions


def readable_item(admitted: Admitted, call: ProposedCall, response_id: str, metadata: Json) -> Json | None:
    """Return a call's item as a read may show it, claiming nothing.

    `response_id` is empty if the call was listed apart from its response.
    """
    project, call_id, judged = admitted.project, identifier(call.call_id), _as_policy_sees(call, admitted, metadata)
    if (request := gateway_calls.request_for(project, response_id, call_id)) is None:
        was_held = not response_id and gateway_calls.was_withheld(project, call_id, judged)
        return None if was_held or gateway_calls.would_be_held(project, judged, bool(call.tool)) else call.item
    is_same = gateway_calls.is_about_call(request, judged)
    if not (is_same and request.status in RELEASED):
        return None
    return _as_released(call, request, _released_arguments(request)).shown


def mcp_approvals_in(request: Json) -> list[str]:
    given = (item for item in input_of(request) if item.get("type") == "mcp_approval_response" and item.get("approve"))
    return [identifier(item.get("approval_request_id")) for item in given]


def confirm_mcp_approvals(admitted: Admitted, response_id: str, call_ids: list[str]) -> None:
    """Report MCP approvals as delivered, now that the upstream has accepted them.

    One that it never accepts ends with its outcome unknown.
    """
    project = admitted.project
    its_own = Q(call_id__in=list(filter(is_provider_call_id, call_ids))) | Q(session_id=own_key(project, response_id))
    unconfirmed = Q(status__in=(Status.CLAIMED, Status.OUTCOME_UNKNOWN), showing=Showing.BY_GATEWAY)
    for request in project.approval_requests.filter(its_own, unconfirmed, call_id__in=call_ids):
        with suppress(Conflict):  # An operator has just recorded its outcome.
            report(request, by=admitted.key.actor, success=True, output=_DELIVERED)


def _claim(admitted: Admitted, call: ProposedCall, request: ApprovalRequest) -> Decision:
    require_unrevoked_key(admitted)
    arguments = gateway_calls.claim_by_showing(request, by=admitted.key.actor)
    if request.revision and request.sealed_arguments:  # The request forgets its secrets when it ends.
        save_amendments(admitted.project, request.session_id, {f"released {request.id}": {"arguments": arguments}})
    if (decision := _as_released(call, request, arguments)).is_refusal:  # No application will say how it went.
        report(request, by=admitted.key.actor, success=False, output=_CANNOT_BE_EDITED)
    return decision


def _released_arguments(request: ApprovalRequest) -> object:
    """Return the arguments with which a call was released.

    The upstream has only what the model wrote, and the request shows an edit with its secrets masked.
    """
    kept = find_amendment(request.project, f"released {request.id}") if request.revision else {}
    return kept.get("arguments", request.arguments)


def _as_released(call: ProposedCall, request: ApprovalRequest, arguments: object) -> Decision:
    if not (item := with_arguments(call, arguments) if request.revision else call.item):
        return refusal_of(call, _CANNOT_BE_EDITED)
    return Decision(call, answers=[mcp_answer(call, approve=True)]) if item["type"] == MCP else Decision(call, item)


def _as_policy_sees(call: ProposedCall, admitted: Admitted, metadata: Json) -> Call:
    metadata = metadata | admitted.metadata
    tool = call.tool or identifier(call.item["type"])
    return Call(tool, call.arguments, label(metadata.get("agent")) or None, metadata or None)
