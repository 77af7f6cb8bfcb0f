"""Give OpenAI a decision. It counts as delivered only once OpenAI has stopped listing the action."""

from enum import StrEnum

from approvals.calls import RequiredAction, digest_of, required_actions
from approvals.models import UNRELEASED, WITHHELD, ApprovalRequest, Kind, Status
from approvals.releasing import claim
from approvals.transitions import ANSWER, alert, current, lapse, locked, log, move, withdraw
from sessions.audit.log import WATCHBILL
from sessions.capture import errands
from sessions.capture.errands import Done, NotYet
from sessions.capture.models import Errand
from sessions.capture.remote import Remote, RemoteError
from sessions.errors import Conflict, Refused
from sessions.formats.exact_json import Json


class Progress(StrEnum):
    UNSENT = "unsent"
    SENDING = "sending"
    """It may have arrived."""
    ACCEPTED = "accepted"
    OUTDONE = "outdone"


def delivery_of(request: ApprovalRequest) -> Errand | None:
    return request.project.errands.filter(kind=ANSWER, session_id=request.session_id, subject=request.call_id).first()


def _request(errand: Errand) -> ApprovalRequest:
    return errand.project.approval_requests.get(session_id=errand.session_id, call_id=errand.subject)


def _prepare(errand: Errand) -> None:
    request = current(_request(errand))
    progress = errand.details.get("progress", Progress.UNSENT)
    # Once OpenAI has answered, all that is left is to look, which a freeze need not stop.
    if request.status in (Status.APPROVED, Status.CLAIMED) and progress in (Progress.UNSENT, Progress.SENDING):
        try:
            claim(request, by=WATCHBILL, idempotency_key=str(errand.idempotency_key))
        except Conflict as held:
            if request.status in (Status.APPROVED, Status.CLAIMED):
                raise NotYet(str(held)) from None
    # A call that lost its approvals before release is refused. One whose outcome is unknown is never sent again.
    refused = request.status in (*WITHHELD, Status.WITHDRAWN)
    answer = _answer(request, approve=not refused) if refused or request.status == Status.CLAIMED else None
    errand.details = {"digest": request.digest, "answer": answer, "progress": progress}
    if progress == Progress.UNSENT:
        # If the worker dies during the attempt, nobody can know whether the answer went.
        Errand.objects.filter(pk=errand.pk).update(details={"progress": Progress.SENDING})


def _answer(request: ApprovalRequest, *, approve: bool) -> Json:
    decision = {"decision": "approve" if approve else "deny"}
    if request.kind == Kind.FUNCTION:
        return {"type": "tool_result", "call_id": request.call_id, "success": False, "error": request.refusal}
    family, response = {
        Kind.MCP: ("mcp", {"type": "mcp_tool_call", **decision}),
        Kind.ORIGIN: ("computer_use", {"type": "browser_origin_access", **decision}),
        Kind.SIGN_IN: ("computer_use", {"type": "browser_authentication", "action": "cancel"}),
    }[Kind(request.kind)]
    return {"type": f"{family}_approval_request_result", "request_id": request.call_id, "response": response}


async def _attempt(errand: Errand, remote: Remote) -> Done:
    answer, digest = errand.details.pop("answer"), errand.details.pop("digest")
    action = await _still_listed(errand, remote)
    if action is None:
        return Done()
    if answer is None:
        raise Refused("The time to deliver this approval has passed.")
    if digest_of(action.tool, action.arguments) != digest:
        raise Refused("OpenAI lists this action with other arguments than the ones that were decided.")
    if errand.details["progress"] in (Progress.UNSENT, Progress.SENDING):
        turn = {"turn_id": action.turn_id} if action.kind == Kind.FUNCTION else {}
        await _send(errand, remote, answer | turn | {"type": f"agent.session.input.{answer['type']}"})
    if await _still_listed(errand, remote):
        raise NotYet("OpenAI has the answer, but still lists the action.")
    return Done()


async def _send(errand: Errand, remote: Remote, event: Json) -> None:
    before, errand.details["progress"] = errand.details["progress"], Progress.SENDING
    try:
        key = str(errand.idempotency_key)
        await remote.call(
            remote.sessions.events.create, errand.session_id, events=[event], idempotency_key=key, attempts=1
        )
        errand.details["progress"] = Progress.ACCEPTED
    except RemoteError as error:
        if 400 <= error.status < 500:
            errand.details["progress"] = Progress.OUTDONE if error.status == 409 else before
        if error.status == 400 and "Unknown pending" in str(error):
            raise NotYet("OpenAI has not registered the call yet.") from None
        if error.status != 409:
            raise


async def _still_listed(errand: Errand, remote: Remote) -> RequiredAction | None:
    try:
        session = await remote.call(remote.sessions.retrieve, errand.session_id, attempts=1)
    except RemoteError as error:
        if error.status == 404:
            return None
        raise
    actions = required_actions(session.body.get("required_actions"))
    return next((action for action in actions if action.id == errand.subject), None)


def _conclude(errand: Errand) -> None:
    request, progress = _request(errand), errand.details.get("progress", Progress.UNSENT)
    with locked(request):
        released = request.status == Status.CLAIMED
        if errand.status == Errand.Status.FAILED:
            log(request, "not_delivered", WATCHBILL, reason=errand.problem)
            alert(request, "A decision was not delivered", errand.problem)
        elif progress == Progress.ACCEPTED:
            log(request, "delivered", WATCHBILL)
            if released or request.status == Status.OUTCOME_UNKNOWN:
                move(request, Status.SUCCEEDED, WATCHBILL, reason="OpenAI took the approval.")
        elif released and progress == Progress.SENDING:
            lapse(request)
        elif released or request.status in UNRELEASED:
            withdraw(request, "Someone else answered first, or the turn ended.")


errands.register(errands.Kind(ANSWER, _attempt, prepare=_prepare, conclude=_conclude))
