"""Delete OpenAI's own copy of a session, once everything that only OpenAI has is saved."""

from django.utils import timezone

from sessions.connectors.calls import OpenAICall
from sessions.connectors.completeness import AWAITED
from sessions.connectors.discovery import ACTIVE
from sessions.connectors.models import Watch, connection_for
from sessions.connectors.remote import Remote, RemoteError
from sessions.domain.exact_json import Json
from sessions.domain.notes import Artifact, NoteKind
from sessions.domain.rows import Verdict
from sessions.infrastructure.errors import Conflict
from sessions.outbox.models import Message
from sessions.outbox.sending import TryAgain, register
from sessions.projections.models import Session


def obstacle_to_deleting(session: Session) -> str:
    """Why OpenAI's copy may not be deleted yet, or nothing if it may."""
    watch = Watch.objects.filter(project=session.project_id, session_id=session.key).first()
    if session.held or session.project.legal_hold:
        return "It is under a legal hold."
    if not connection_for(session.project_id, session.key):
        return "The project is not connected to OpenAI."
    if watch and watch.gone_at:
        return "OpenAI no longer has it."
    if session.erased_at:
        return ""
    if not (watch and watch.progress) or watch.problem:
        return "Watchbill has not read all of it from OpenAI yet."
    if session.verdict == Verdict.UNFINISHED and session.task_count:
        return "A turn has not ended."
    if watch.awaiting:
        return f"Watchbill is still waiting for {', '.join(AWAITED[name] for name in watch.awaiting)}."
    unarchived = any(not note.facts_as(Artifact).sha256 for note in session.notes.filter(kind=NoteKind.ARTIFACT))
    return "Its artifacts are not archived." if unarchived else ""


def _prepare(message: Message) -> None:
    """Check again that the copy may be deleted.

    A hold can be placed, or a new turn started, while the message waits.
    """
    gone = Watch.objects.filter(project=message.project, session_id=message.session_id).exclude(gone_at=None)
    if (obstacle := obstacle_to_deleting(message.project.sessions.get(key=message.session_id))) and not gone.exists():
        raise Conflict(obstacle)


async def _attempt(message: Message, remote: Remote) -> list[Json]:
    try:
        if (await remote.call(remote.sessions.retrieve, message.session_id, attempts=1)).body.get("status") in ACTIVE:
            raise Conflict("It is running again.")
        await remote.call(remote.sessions.delete, message.session_id, attempts=1)
        await remote.call(remote.sessions.retrieve, message.session_id, attempts=1)
    except RemoteError as error:
        if error.status == 404:
            return [{"type": "openai_copy.deleted"}]
        raise
    raise TryAgain("OpenAI accepted the deletion, but still has the session.")


def _conclude(message: Message) -> None:
    if message.status == Message.Status.DONE:
        message.project.watches.update_or_create(session_id=message.session_id, defaults={"gone_at": timezone.now()})


DELETE = register(OpenAICall("delete", _attempt, prepare=_prepare, conclude=_conclude))
