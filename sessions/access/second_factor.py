"""A project can require everyone in it to sign in with an authenticator app."""

from allauth.mfa.models import Authenticator
from django.db import transaction

from sessions.access.guard import guard, lock_project, lock_rules
from sessions.access.models import Membership, Project
from sessions.infrastructure.errors import Conflict
from sessions.infrastructure.live import announce
from sessions.log.segments import log_administration

NEEDED = "This project requires a second factor. Set up an authenticator app under Password and security."


def has_second_factor(member: Membership) -> bool:
    return bool(Authenticator.objects.filter(user=member.user_id, type=Authenticator.Type.TOTP).exists())


def lacks_second_factor(member: Membership) -> bool:
    """Whether their project requires one that they do not have."""
    return member.project.requires_second_factor and not has_second_factor(member)


def without_second_factor(project: Project) -> list[Membership]:
    members = project.memberships.filter(active=True).select_related("user").order_by("user__username")
    return list(members.exclude(user__authenticator__type=Authenticator.Type.TOTP))


def is_required(project: Project) -> bool:
    """Read the setting from the database, since `project` may have been read before it changed."""
    return Project.objects.filter(pk=project.pk, requires_second_factor=True).exists()


@transaction.atomic
def require_second_factor(project: Project, required: bool, *, by: str) -> None:
    lock_project(project)
    lock_rules(project)
    if required == is_required(project):
        return
    if required:
        _refuse_if_locked_out(project, by)
    else:
        guard(project)
    project.requires_second_factor = required
    project.save(update_fields=["requires_second_factor"])
    log_administration(project, "second_factor.required" if required else "second_factor.made_optional", by=by)
    announce(project.pk, "access")


def _refuse_if_locked_out(project: Project, by: str) -> None:
    if any(member.actor == by for member in without_second_factor(project)):
        raise Conflict("Set up an authenticator app of your own first, or this would shut you out of the project.")
