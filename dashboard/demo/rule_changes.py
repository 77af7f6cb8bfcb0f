"""A spell in which the demo needed two admins. It is off again, so that one visitor can try everything."""

from contextlib import AbstractContextManager

from dashboard.demo.reviews import SIMULATOR
from sessions.access.guard import Consent, admins_of, with_authority
from sessions.access.models import Membership, Project, Role
from sessions.access.people import find_member, set_roles
from sessions.changes.deciding import approve, reject
from sessions.changes.people import SET_GROUPS
from sessions.changes.proposing import submit
from sessions.changes.second_admin import TURN_OFF, turn_on


def add_rule_changes(project: Project, visitor: Membership) -> None:
    lead = find_member(project, "team-lead")
    set_roles(lead, [Role.REVIEWER, Role.ADMIN], by=SIMULATOR)
    turn_on(project, by=SIMULATOR)
    joining = SET_GROUPS.step(user=str(lead), groups=["finance", "leads", "platform"])
    if held := submit(project, [joining], by=lead):
        reject(held, "Refunds stay with the finance team.", by=visitor)
    if held := submit(project, [TURN_OFF.step()], by=lead):
        approve(held, by=visitor)
    project.refresh_from_db(fields=["second_admin"])


def as_every_admin(project: Project) -> AbstractContextManager[None]:
    """The demo makes links and keys at each start, even if its visitor has turned the control on."""
    return with_authority(Consent(project.pk, frozenset(each.user_id for each in admins_of(project))))
