from typing import Any

from sessions.access.models import User
from sessions.audit.log import log_administration


def log_sign_in(user: User, **_: Any) -> None:
    for member in user.memberships.filter(active=True).select_related("project"):
        log_administration(member.project, "user.signed_in", by=member.actor)
