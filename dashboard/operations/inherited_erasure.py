from contextlib import suppress

from dashboard.operations.erasure import erase_session
from sessions.infrastructure.errors import Conflict
from sessions.log.segments import WATCHBILL
from sessions.projections.models import Session


def erase_inheritors() -> None:
    """Sessions that have turned out to be part of one that was erased. A hold puts this off."""
    for session in Session.objects.filter(inherits_erasure=True, erased_at=None, held=False).select_related("project"):
        with suppress(Conflict):
            erase_session(session, "It is part of a session that was erased.", by=WATCHBILL)
