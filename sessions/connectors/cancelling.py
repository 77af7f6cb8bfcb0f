from contextlib import suppress

from django.db import transaction

from sessions.connectors.errands import Done, Kind, NotYet, register, send_errand, send_input
from sessions.connectors.models import Connection, Errand
from sessions.connectors.remote import Remote
from sessions.connectors.settling import ENDED
from sessions.infrastructure.errors import Conflict
from sessions.ingest.storing import record_action
from sessions.log.segments import WATCHBILL
from sessions.projections.models import Session


@transaction.atomic
def cancel_turn(session: Session, turn_id: str, *, by: str, reason: str = "") -> None:
    if not Connection.objects.filter(project=session.project_id).exists():
        raise Conflict("Only a project that is connected to OpenAI can cancel a turn.")
    if not session.turns.filter(key=turn_id, subagent_key="").exclude(status__in=ENDED).exists():
        raise Conflict("That turn is no longer running.")
    act = {"type": "turn.cancel_requested", "turn_id": turn_id, "reason": reason or None}
    record_action(session.project, session.key, act, by=by)
    send_errand(session.project, session.key, CANCEL.name, turn_id)


def cancel_turn_once(session: Session, turn_id: str, *, reason: str) -> None:
    """Watchbill's own cancel, which does nothing if it cannot, or if someone has asked already."""
    if not session.project.errands.filter(session_id=session.key, kind=CANCEL.name, subject=turn_id).exists():
        with suppress(Conflict):
            cancel_turn(session, turn_id, by=WATCHBILL, reason=reason)


async def _attempt(errand: Errand, remote: Remote) -> Done:
    """A cancel names no turn, so it is sent only while OpenAI says that this turn is the one running."""
    turn = await remote.call(remote.sessions.turns.retrieve, errand.subject, session_id=errand.session_id, attempts=1)
    if turn.body.get("status") in ENDED:
        return Done([{"type": "turn.cancel_settled", "turn_id": errand.subject, "status": turn.body["status"]}])
    await send_input(errand, remote, {"type": "agent.session.input.cancel"})
    raise NotYet("OpenAI accepted the cancel, but the turn is still running.")


CANCEL = register(Kind("cancel", _attempt))
