"""Legal holds, which stop an erasure."""

from django.db import transaction

from sessions.infrastructure.errors import Conflict, Refused
from sessions.ingest.redaction import Redactor
from sessions.ingest.storing import record_action
from sessions.log.segments import log_administration
from sessions.projections.models import Session


@transaction.atomic
def set_hold(session: Session, reason: str, *, held: bool, by: str) -> None:
    action = "hold.placed" if held else "hold.released"
    record_action(session.project, session.key, {"type": action, "reason": checked_reason(session, reason)}, by=by)
    log_administration(session.project, action, by=by, session=session.key, reason=checked_reason(session, reason))


def checked_reason(session: Session, reason: str) -> str:
    if not reason.strip():
        raise Refused("Give a reason. It stays in the log.")
    return str(Redactor(session.project).mask(reason.strip()[:2000]))


def require_no_hold(session: Session) -> None:
    session.refresh_from_db()
    session.project.refresh_from_db()
    if session.held or session.project.legal_hold:
        raise Conflict(f"{'This session' if session.held else 'The whole project'} is under a legal hold.")
