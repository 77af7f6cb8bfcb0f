"""The check behind "two people to change the rules".

Every function that writes something guarded calls `guard` first, in its transaction, once it knows that it has
something to change. A route that does not go through `sessions.changes.proposing.submit` is therefore refused.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from sessions.access.models import Membership, Project, Role, User
from sessions.infrastructure import sql
from sessions.infrastructure.errors import Forbidden
from sessions.log.models import Stream
from sessions.log.segments import lock_streams

ADMINS_NEEDED = 2


class NeedsSecondAdmin(Forbidden):
    code = "needs_second_admin"


@dataclass(frozen=True)
class Consent:
    """The admins who stand behind a change that was approved in a project."""

    project_id: int
    user_ids: frozenset[int]

    def covers(self, project: Project) -> bool:
        """Whether these admins are enough for a project.

        An account can be in several projects, and each accepts only its own admins.
        """
        admins = _admin_ids(project.pk)
        if not self.user_ids or not self.user_ids <= admins:
            return False
        # One is left when the other is being let back in, which holds wherever the admins are the same people.
        return len(self.user_ids) >= ADMINS_NEEDED or admins == _admin_ids(self.project_id)


@dataclass
class DryRun:
    """A change is being made to see what it touches. Whoever tries it rolls it back if it met a guard."""

    guarded_by: set[int] = field(default_factory=set)


_authority: ContextVar[Consent | DryRun | None] = ContextVar("authority", default=None)


def guard(project: Project) -> None:
    """Refuse, if the project needs two admins and this is not a change that they approved."""
    lock_rules(project)
    if not needs_second_admin(project):
        return
    match _authority.get():
        case DryRun() as dry_run:
            dry_run.guarded_by.add(project.pk)
        case Consent() as consent if consent.covers(project):
            pass
        case Consent():
            raise NeedsSecondAdmin(
                "This account is also in another project that needs two admins. Both of you must be admins there too."
            )
        case None:
            raise NeedsSecondAdmin("This project needs a second admin's approval for that, so nothing was changed.")


def guard_account(user: User) -> None:
    """Guard what belongs to an account, such as its password, in every project that it is active in."""
    for project in projects_of(user.username):
        guard(project)


def projects_of(username: str, *, also: Project | None = None) -> list[Project]:
    """Return the projects that an account is active in, in the order in which they must be locked."""
    theirs = Project.objects.filter(memberships__user__username__iexact=username, memberships__active=True)
    return sorted({*filter(None, [also]), *theirs}, key=lambda each: each.pk)


def needs_second_admin(project: Project) -> bool:
    """Read the setting from the database, since `project` may have been read before it was turned on."""
    return Project.objects.filter(pk=project.pk, second_admin=True).exists()


def admins_of(project: Project | int) -> list[Membership]:
    members = Membership.objects.filter(project=project, active=True).select_related("user").order_by("user__username")
    return [each for each in members if each.has(Role.ADMIN)]


def _admin_ids(project_id: int) -> set[int]:
    return {each.user_id for each in admins_of(project_id)}


def lock_project(project: Project) -> None:
    """Lock the project's row until the transaction ends, as updating it would.

    Take it before any stream's lock, that of `lock_rules` included. An ask or a join holds this row while it waits
    for a session, and that session's erasure holds the session while it waits to log.
    """
    if sql.has_row_locks():
        sql.fetch(f"SELECT 1 FROM {Project._meta.db_table} WHERE id = %s FOR NO KEY UPDATE", project.pk)


def lock_rules(project: Project) -> None:
    """Lock the project's policy, people and keys until the transaction ends."""
    lock_streams(project, [Stream.ADMINISTRATION])


def current_authority() -> Consent | DryRun | None:
    return _authority.get()


@contextmanager
def with_authority(authority: Consent | DryRun) -> Iterator[None]:
    token = _authority.set(authority)
    try:
        yield
    finally:
        _authority.reset(token)
