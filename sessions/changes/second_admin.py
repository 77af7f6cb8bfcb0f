"""Turning the need for a second admin on, which one admin can do, and off, which takes two."""

from django.db import transaction

from sessions.access.guard import ADMINS_NEEDED, admins_of, guard, lock_project, lock_rules, needs_second_admin
from sessions.access.links import revoke_open_links
from sessions.access.models import Project
from sessions.changes.kinds import Kind, register
from sessions.domain.exact_json import Json
from sessions.infrastructure.errors import Conflict
from sessions.log.segments import log_administration


@transaction.atomic
def turn_on(project: Project, *, by: str) -> int:
    """Return how many open links that withdrew. One admin issued each alone, and may have kept it."""
    lock_project(project)
    lock_rules(project)
    if needs_second_admin(project):
        return 0
    if len(admins := admins_of(project)) < ADMINS_NEEDED:
        raise Conflict("This needs two active admins. Make someone else an admin first.")
    _set(project, True)
    log_administration(project, "second_admin.turned_on", by=by, admins=[str(each) for each in admins])
    return revoke_open_links(project, by=by)


class TurnOff(Kind):
    name = "second_admin.off"

    def title(self, arguments: Json) -> str:
        return "Stop needing a second admin"

    def state(self, project: Project, arguments: Json) -> str:
        return f"Changes to the rules need {'two admins' if needs_second_admin(project) else 'one admin'}"

    def lock_first(self, project: Project, arguments: Json) -> None:
        lock_project(project)

    def apply(self, project: Project, arguments: Json, by: str) -> None:
        if needs_second_admin(project):
            guard(project)
            _set(project, False)
            log_administration(project, "second_admin.turned_off", by=by)

    def cautions(self, project: Project, arguments: Json) -> list[str]:
        return ["Any one admin, or the command line, could then change the policy, people and keys."]


def _set(project: Project, on: bool) -> None:
    project.second_admin = on
    project.save(update_fields=["second_admin"])


TURN_OFF = register(TurnOff())
