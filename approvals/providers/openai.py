"""Give OpenAI a decision. It counts as delivered only once OpenAI has stopped listing the action."""

from enum import StrEnum

from django.db.models import Q

from approvals.core.calls import digest_of
from approvals.core.notifying import ANSWER, alert
from approvals.core.releasing import claim
from approvals.core.transitions import apply_deadlines, change_status, lapse, locked, log_step, withdraw
from approvals.models import UNRELEASED, WITHHELD, ApprovalRequest, Kind, Status
from approvals.policy.facts import same_tool
from sessions.connectors.calls import OpenAICall, input_key, send_input
from sessions.connectors.remote import Remote, RemoteError
from sessions.domain.exact_json import Json
from sessions.domain.facts import RequiredAction
from sessions.formats.agents_api import required_actions
from sessions.infrastructure.errors import Conflict, Refused
from sessions.log.segments import WATCHBILL
from sessions.outbox.models import AlertKind, Message
from sessions.outbox.sending import OnHold, TryAgain, register


class Progress(StrEnum):
    UNSENT = "unsent"
    """It was never sent, or OpenAI refused it each time."""
    SENDING = "sending"
    """It may have arrived."""
    ACCEPTED = "accepted"


def _request(message: Message) -> ApprovalRequest:
    waiting_there = Q(session_id=message.session_id) | Q(listed_in=message.session_id)
    return message.project.approval_requests.filter(waiting_there, call_id=message.subject).earliest("listed_in")


def _progress(message: Message) -> Progress:
    """Return how far the answer has got.

    Rows from earlier releases have a word of their own for an answer that was refused.
    """
    stored = message.details.get("progress")
    return Progress(stored) if stored in (Progress.SENDING, Progress.ACCEPTED) else Progress.UNSENT


def _is_to_be_sent(message: Message) -> bool:
    """Whether this attempt should send the answer.

    An answer that OpenAI accepted goes again only under a new key, as after an operator's retry.
    """
    accepted_key = message.details.get("accepted_key", str(message.idempotency_key))
    return _progress(message) != Progress.ACCEPTED or input_key(message) != accepted_key


def _prepare(message: Message) -> None:
    request, progress, held = apply_deadlines(_request(message)), _progress(message), ""
    if request.status in (Status.APPROVED, Status.CLAIMED) and _is_to_be_sent(message):
        try:
            claim(request, by=WATCHBILL, idempotency_key=str(message.idempotency_key))
        except Conflict as conflict:
            held = str(conflict) if request.status in (Status.APPROVED, Status.CLAIMED) else ""
    if request.status == Status.PENDING:
        raise OnHold("The request needs to be decided again.")
    # An approval that ran out before OpenAI took it is not sent late, and the agent is not left waiting for it.
    if request.status == Status.OUTCOME_UNKNOWN and progress == Progress.UNSENT:
        message.details["lapsed"] = True
    # A call that lost its approvals before release is refused too. An approval that may have arrived is left alone.
    refused = request.status in (*WITHHELD, Status.WITHDRAWN) or "lapsed" in message.details
    answer = _answer(request, approve=not refused) if refused or request.status == Status.CLAIMED else None
    if progress == Progress.UNSENT and not held:
        # If the worker dies during the attempt, nobody can know whether the answer went.
        Message.objects.filter(pk=message.pk).update(details=message.details | {"progress": Progress.SENDING})
    # An erasure empties the digest. A refusal can go without that check, and an approval cannot.
    digest = None if refused and not request.digest else request.digest
    message.details |= {"tool": request.tool, "digest": digest, "answer": answer, "held": held}
    message.details["progress"] = progress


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


async def _attempt(message: Message, remote: Remote) -> list[Json]:
    answer, tool, digest, held = (message.details.pop(name) for name in ("answer", "tool", "digest", "held"))
    action = await _still_listed(message, remote)
    if action is None:
        return []
    if held:  # A freeze stops the sending, and not the looking.
        raise TryAgain(held)
    if answer is None:
        raise Refused("The time to deliver this approval has passed.")
    if not same_tool(action.tool, tool) or digest not in (None, digest_of(tool, action.arguments)):
        raise Refused("OpenAI lists this action with other arguments than the ones that were decided.")
    conflict = ""
    if _is_to_be_sent(message):
        turn = {"turn_id": action.turn_id} if action.kind == Kind.FUNCTION else {}
        conflict = await _send(message, remote, answer | turn | {"type": f"agent.session.input.{answer['type']}"})
    if await _still_listed(message, remote):
        raise TryAgain(conflict or "OpenAI has the answer, but still lists the action.")
    return []


async def _send(message: Message, remote: Remote, event: Json) -> str:
    """Return the words of a 409, which is final only if the action has gone."""
    if (before := _progress(message)) == Progress.UNSENT:
        message.details["progress"] = Progress.SENDING
    try:
        await send_input(message, remote, event)
    except RemoteError as error:
        if 400 <= error.status < 500:
            message.details["progress"] = before
        if error.status == 400 and "Unknown pending" in str(error):
            raise TryAgain("OpenAI has not registered the call yet.") from None
        if error.status != 409:
            raise
        return str(error)
    message.details |= {"progress": Progress.ACCEPTED, "accepted_key": input_key(message)}
    return ""


async def _still_listed(message: Message, remote: Remote) -> RequiredAction | None:
    try:
        session = await remote.call(remote.sessions.retrieve, message.session_id, attempts=1)
    except RemoteError as error:
        if error.status == 404:
            return None
        raise
    actions = required_actions(session.body.get("required_actions"))
    return next((action for action in actions if action.id == message.subject), None)


def _conclude(message: Message) -> None:
    request, progress = _request(message), _progress(message)
    with locked(request):
        released = request.status == Status.CLAIMED
        if message.status == Message.Status.FAILED:
            log_step(request, "not_delivered", WATCHBILL, reason=message.problem)
            alert(request, "A decision was not delivered", message.problem, AlertKind.OUTCOME)
        elif progress == Progress.ACCEPTED:
            log_step(request, "delivered", WATCHBILL)
            if request.status == Status.OUTCOME_UNKNOWN and "lapsed" in message.details:
                change_status(
                    request, Status.FAILED, WATCHBILL, reason="The approval expired, so OpenAI was told to refuse."
                )
            elif released or request.status == Status.OUTCOME_UNKNOWN:
                change_status(request, Status.SUCCEEDED, WATCHBILL, reason="OpenAI took the approval.")
        elif released and progress == Progress.SENDING:
            lapse(request)
        elif released or request.status in UNRELEASED:
            withdraw(request, "Someone else answered first, or the turn ended.")


register(OpenAICall(ANSWER, _attempt, prepare=_prepare, conclude=_conclude))
