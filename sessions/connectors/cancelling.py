from contextlib import suppress

from django.db import transaction

from sessions.connectors.calls import OpenAICall, send_input
from sessions.connectors.models import connection_for
from sessions.connectors.remote import Remote
from sessions.domain.exact_json import Json
from sessions.domain.facts import ENDED
from sessions.infrastructure.errors import Conflict
from sessions.ingest.storing import record_action
from sessions.log.segments import WATCHBILL
from sessions.outbox.models import Message
from sessions.outbox.sending import TryAgain, enqueue, register
from sessions.projections.models import Session


@transaction.atomic
def cancel_turn(session: Session, turn_id: str, *, by: str, reason: str = "") -> None:
    if not connection_for(session.project_id, session.key):
        raise Conflict("Only a project that is connected to OpenAI can cancel a turn.")
    if not session.turns.filter(key=turn_id, subagent_key="").exclude(status__in=ENDED).exists():
        raise Conflict("That turn is no longer running.")
    action = {"type": "turn.cancel_requested", "turn_id": turn_id, "reason": reason or None}
    record_action(session.project, session.key, action, by=by)
    enqueue(session.project, CANCEL.name, turn_id, session_id=session.key)


def cancel_turn_once(session: Session, turn_id: str, *, reason: str) -> None:
    """Cancel a turn as Watchbill. Do nothing if it cannot be, or if someone has asked already."""
    if not session.project.outbox.filter(session_id=session.key, kind=CANCEL.name, subject=turn_id).exists():
        with suppress(Conflict):
            cancel_turn(session, turn_id, by=WATCHBILL, reason=reason)


async def _attempt(message: Message, remote: Remote) -> list[Json]:
    """Send a cancel, or record that the turn has ended.

    A cancel names no turn, so it is sent only while OpenAI says that this turn is the one running.
    """
    turn = await remote.call(remote.sessions.turns.retrieve, message.subject, session_id=message.session_id, attempts=1)
    if turn.body.get("status") in ENDED:
        return [{"type": "turn.cancel_settled", "turn_id": message.subject, "status": turn.body["status"]}]
    await send_input(message, remote, {"type": "agent.session.input.cancel"})
    raise TryAgain("OpenAI accepted the cancel, but the turn is still running.")


CANCEL = register(OpenAICall("cancel", _attempt))
