"""Erase what the gateway keeps of a session."""

from django.db.models import Q

from sessions.projections.models import Session


def erase_exchanges(session: Session) -> None:
    aliases = session.project.aliases.filter(session_key=session.key).values("key")
    its_own = Q(response_id=session.key) | Q(response_id__in=aliases)
    session.project.held_replies.filter(its_own).delete()
    session.project.amendments.filter(its_own).delete()
