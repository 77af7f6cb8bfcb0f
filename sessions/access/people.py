"""Accounts, their roles and their groups. Every change is logged in the transaction that makes it."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from allauth.mfa.models import Authenticator
from django.contrib.auth.password_validation import validate_password
from django.db import transaction
from django.db.models import F, Min, Q
from django.utils import timezone

from sessions.access.guard import ADMINS_NEEDED, admins_of, guard, guard_account, lock_rules, needs_second_admin
from sessions.access.keys import revoke_key
from sessions.access.models import Membership, Project, ReviewerGroup, Role, User
from sessions.access.names import refuse_if_taken
from sessions.access.reviewer_needs import uses_of_groups
from sessions.infrastructure.errors import Conflict, Refused
from sessions.infrastructure.live import announce
from sessions.log.segments import log_administration


def active_membership(user: Any, project_slug: str) -> Membership | None:
    members = Membership.objects.filter(user=user.pk, project__slug=project_slug, active=True)
    return members.select_related("project", "user").first() if user.is_active else None


def find_user(username: str) -> User | None:
    return User.objects.filter(username__iexact=username).first()


def find_member(project: Project, username: str) -> Membership:
    if member := project.memberships.filter(user__username__iexact=username, active=True).first():
        return member
    raise Refused(f"{username} is not an active member of {project.slug}.")


def parse_choices(choices: list[str], comma_separated: str, noun: str) -> list[str]:
    chosen = {name.strip().lower() for name in comma_separated.split(",")}
    if unknown := sorted(chosen - set(choices)):
        raise Refused(f"{unknown[0]!r} is not a {noun}. Choose from {', '.join(choices)}.")
    return [name for name in choices if name in chosen]


def create_user(username: str, password: str | None) -> User:
    if find_user(username):
        raise Conflict(f"There is already an account named {username}.")
    user = User(username=username)
    if password is not None:
        validate_password(password, user)
    user.set_password(password)
    user.full_clean()
    user.save()
    return user


@transaction.atomic
def add_member(project: Project, user: User, roles: list[str], *, by: str) -> Membership:
    guard(project)
    if project.memberships.filter(user=user).exists():
        raise Conflict(f"{user.username} is already in {project.slug}. An admin can change their access in Settings.")
    refuse_if_taken(project, filter(None, [user.username, user.email]))
    member = Membership.objects.create(project=project, user=user, roles=roles)
    User.objects.filter(pk=user.pk).update(is_active=True)
    log_administration(project, "member.added", by=by, user=user.username, roles=roles)
    return member


@transaction.atomic
def set_roles(member: Membership, roles: list[str], *, by: str) -> None:
    _refresh_under_lock(member)
    if set(roles) == set(member.roles):
        return
    guard(member.project)
    if Role.ADMIN not in roles:
        _require_enough_admins(member)
    member.roles = roles
    member.save(update_fields=["roles"])
    log_administration(member.project, "member.roles_changed", by=by, user=member.user.username, roles=roles)


@transaction.atomic
def set_groups(member: Membership, names: Iterable[str], *, by: str) -> None:
    names = sorted(set(names))
    if names != [group.name for group in member.groups.all()]:
        guard(member.project)
        member.groups.set([ensure_group(member.project, name, by=by) for name in names])
        log_administration(member.project, "member.groups_changed", by=by, user=member.user.username, groups=names)


@transaction.atomic
def ensure_group(project: Project, name: str, *, by: str) -> ReviewerGroup:
    if not re.fullmatch(r"[\w-]{1,50}", name, re.ASCII):
        raise Refused(f"{name!r} cannot name a group. Use up to 50 letters, digits and hyphens.")
    lock_rules(project)
    group, made = project.groups.get_or_create(name=name)
    if made:
        guard(project)
        log_administration(project, "group.created", by=by, group=name)
    return group


@transaction.atomic
def delete_group(group: ReviewerGroup, *, by: str) -> None:
    guard(group.project)
    if uses := uses_of_groups(group.project).get(group.name):
        raise Conflict(f"The group {group} cannot be deleted while it is named by {uses}.")
    if routed := [each.name for each in group.project.destinations.all() if group.name in each.groups]:
        raise Conflict(f"The group {group} cannot be deleted while its alerts are routed to {', '.join(routed)}.")
    log_administration(group.project, "group.deleted", by=by, group=group.name)
    group.delete()


@transaction.atomic
def deactivate(member: Membership, *, by: str) -> None:
    """End a person's sign-ins, keys and links. What they did stays in the log, under their name."""
    _refresh_under_lock(member)
    if member.has(Role.ADMIN):  # Anyone else goes at once, since that can only make approvals harder to get.
        guard(member.project)
    _require_enough_admins(member)
    if not _set_active(member, False):
        return
    for key in member.keys.filter(revoked_at=None):
        revoke_key(key, by=by)
    theirs = Q(issuer=member) | Q(username__iexact=member.user.username)
    member.project.links.filter(theirs, spent_at=None).update(spent_at=timezone.now())
    elsewhere = member.user.memberships.filter(active=True).exists()
    User.objects.filter(pk=member.user_id).update(sign_in_epoch=F("sign_in_epoch") + 1, is_active=elsewhere)
    log_administration(member.project, "member.deactivated", by=by, user=member.user.username)
    announce(member.project_id, "access")


@transaction.atomic
def reactivate(member: Membership, *, by: str) -> None:
    _refresh_under_lock(member)
    if member.active:
        return
    guard(member.project)
    _set_active(member, True)
    User.objects.filter(pk=member.user_id).update(is_active=True)
    log_administration(member.project, "member.reactivated", by=by, user=member.user.username)


@transaction.atomic
def remove_second_factor(user: User, *, by: str) -> None:
    if not (factors := Authenticator.objects.filter(user=user)).exists():
        return
    guard_account(user)
    factors.delete()
    for member in user.memberships.all():
        log_administration(member.project, "second_factor.removed", by=by, user=user.username)


def second_factor_added_at(user: User) -> datetime | None:
    added: datetime | None = Authenticator.objects.filter(user=user).aggregate(first=Min("created_at"))["first"]
    return added


def _refresh_under_lock(member: Membership) -> None:
    """Read a member again under the lock, which stops two admins from removing each other at the same moment."""
    lock_rules(member.project)
    member.refresh_from_db(fields=["roles", "active"])


def _set_active(member: Membership, active: bool) -> bool:
    """Return whether that changed anything."""
    member.active = active
    return bool(Membership.objects.filter(pk=member.pk, active=not active).update(active=active))


def _require_enough_admins(leaving: Membership) -> None:
    if not leaving.has(Role.ADMIN):
        return
    left = len(admins_of(leaving.project)) - 1
    if left < ADMINS_NEEDED and needs_second_admin(leaving.project):
        raise Conflict("This project needs two admins to change its rules. Make someone else an admin first.")
    if not left:
        raise Conflict("A project needs an admin. Make someone else an admin first.")
