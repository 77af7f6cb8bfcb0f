"""What a request continues, as far as that can be told before it is sent."""

from dataclasses import dataclass

from dashboard.gateway.admission import Admitted
from dashboard.gateway.errors import session_erased
from sessions.access.models import Project
from sessions.domain.exact_json import Json
from sessions.formats.registry import recognise
from sessions.formats.responses import REQUEST
from sessions.ingest.continuations import response_resent_by
from sessions.projections.aliases import is_erased, session_named
from sessions.projections.locking import lock_session
from sessions.projections.models import Session, Task


@dataclass(frozen=True)
class Continued:
    names: tuple[str, ...] = ()
    """Any of them finds its session."""
    response_id: str = ""
    task_id: str = ""

    def session_and_task(self, project: Project) -> tuple[Session | None, Task | None]:
        """Look up the session and the task.

        It continues a task only if it names it, or if that is waiting for the application.
        """
        session = next(filter(None, (session_named(project, name).first() for name in self.names)), None)
        if session is None:
            return None, None
        if self.task_id:
            return session, session.tasks.filter(key=self.task_id).first()
        turns = session.turns.filter(key=self.response_id) if self.response_id else session.turns.order_by("dated_at")
        last = turns.last()
        return session, session.tasks.filter(key=last.task_key).first() if last and last.awaits else None


def require_not_erased(project: Project, response_id: str) -> None:
    """Lock a response's session before its content is kept, and refuse if it was erased.

    No erasure can then begin until the caller's transaction ends.
    """
    key = lock_session(project, response_id)
    if is_erased(project, key):
        raise session_erased(key)


def continued_by(admitted: Admitted, request: Json) -> Continued:
    """Find what a request continues.

    An erased session is refused. A match of content alone passes on no erasure, and its marks are gone.
    """
    record = {"type": REQUEST, "request": request}
    if not (format := recognise(record)):
        return Continued()
    named = list(format.predecessors(record))
    previous = named[0] if request.get("previous_response_id") and named else ""
    previous = previous or response_resent_by(admitted.project, format.resends(record))
    names = tuple(dict.fromkeys(filter(None, [admitted.session_id, *named, previous])))
    for name in names:
        if is_erased(admitted.project, name):
            raise session_erased(name)
    return Continued(names, previous, admitted.place.get("task_id", ""))
