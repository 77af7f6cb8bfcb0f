"""One-time links: the first account, invitations, password resets, and the demo's sign-in."""

import secrets
from collections.abc import Sequence
from datetime import timedelta

from allauth.socialaccount.models import SocialAccount
from allauth.socialaccount.signals import social_account_removed
from django.db import transaction
from django.db.models import QuerySet
from django.urls import Resolver404, resolve, reverse
from django.utils import timezone

from sessions.access.guard import (
    Consent,
    NeedsSecondAdmin,
    current_authority,
    guard,
    lock_rules,
    needs_second_admin,
    projects_of,
    with_authority,
)
from sessions.access.models import Link, Membership, Project, Role, User
from sessions.access.people import add_member, create_user, find_member
from sessions.domain.lenient import digest
from sessions.infrastructure.errors import Conflict, Forbidden
from sessions.log.segments import COMMAND_LINE, SOME_COMMAND, log_administration, noting

INVITATION_LIFETIME = timedelta(days=7)
LIFETIME = timedelta(days=1)


def issue_link(
    project: Project, purpose: str, *, username: str = "", roles: Sequence[str] = (), issuer: Membership | None = None
) -> str:
    """Return the link's path, which cannot be had again."""
    link = Link(project=project, purpose=purpose, username=username, roles=list(roles), issuer=issuer)
    path, link.digest = new_path()
    store_link(link, by=issuer.actor if issuer else COMMAND_LINE)
    return path


def new_path() -> tuple[str, str]:
    """Return a link's path, and the digest to store."""
    token = secrets.token_urlsafe(32)
    return reverse("link", args=[token]), digest(token).hex()


@transaction.atomic
def store_link(link: Link, *, by: str) -> None:
    """Save and log a link. It replaces any earlier link for the same purpose and name."""
    project, purpose, username, now = link.project, link.purpose, link.username, timezone.now()
    if not _issuer_may(link):
        raise Forbidden(f"{username} is also in a project that you do not administer. Use `watchbill user reset`.")
    for opened in _projects_it_opens(link):
        guard(opened)
    if isinstance(consent := current_authority(), Consent):
        link.vouched_by = sorted(consent.user_ids)
    open_links().filter(project=project, purpose=purpose, username__iexact=username).update(spent_at=now)
    link.expires_at = now + (INVITATION_LIFETIME if purpose == Link.Purpose.INVITATION else LIFETIME)
    link.save()
    log_administration(project, "link.issued", by=by, purpose=purpose, user=username, roles=link.roles)


def open_links() -> QuerySet[Link]:
    return Link.objects.filter(spent_at=None, expires_at__gt=timezone.now())


def find_link(token: str) -> Link | None:
    link = open_links().filter(digest=digest(token).hex()).first()
    return link if link and _issuer_may(link) and _is_vouched_for(link) else None


def invitation_at(path: str) -> Link | None:
    try:
        link = find_link(resolve(path).kwargs.get("token", ""))
    except Resolver404:
        return None
    return link if link and link.purpose == Link.Purpose.INVITATION else None


@transaction.atomic
def revoke_link(link: Link, *, by: str) -> None:
    _mark_spent(link)
    log_administration(link.project, "link.revoked", by=by, purpose=link.purpose, user=link.username)


def revoke_open_links(project: Project, *, by: str) -> int:
    """Return how many there were."""
    for link in (links := list(open_links().filter(project=project))):
        revoke_link(link, by=by)
    return len(links)


@transaction.atomic
def join_with_new_account(link: Link, username: str, password: str) -> User:
    return join(link, create_user(username, password))


@transaction.atomic
def join(link: Link, user: User) -> User:
    _use(link)
    with with_authority(_consent_to(link)), noting(**_approvers(link)):
        add_member(link.project, user, link.roles, by=_issued_by(link))
    return user


@transaction.atomic
def redeem(link: Link, new_password: str | None = None) -> User:
    """Use a reset or sign-in link. Changing the password ends the account's other sign-ins."""
    _use(link)
    member = find_member(link.project, link.username)
    if new_password is not None:
        member.user.set_password(new_password)
        member.user.save(update_fields=["password"])
        for project in _projects_it_opens(link):
            log_administration(project, "password.reset", by=member.actor)
        # Whoever had the old password may have linked an identity of their own.
        for identity in SocialAccount.objects.filter(user=member.user):
            identity.delete()
            social_account_removed.send(SocialAccount, socialaccount=identity)
    return member.user


def _use(link: Link) -> None:
    for project in _projects_it_opens(link):
        lock_rules(project)
    _mark_spent(link)
    if not _is_vouched_for(link):
        raise NeedsSecondAdmin("This link no longer works, because two admins must approve it. Ask for a new one.")


def _mark_spent(link: Link) -> None:
    if not open_links().filter(pk=link.pk).update(spent_at=timezone.now()):
        raise Conflict("This link has already been used.")


def _issued_by(link: Link) -> str:
    return link.issuer.actor if link.issuer else SOME_COMMAND


def _projects_it_opens(link: Link) -> list[Project]:
    """Return the projects that a link gives access to. Whoever signs in to an account is in all of its projects."""
    whole_account = link.purpose in (Link.Purpose.RESET, Link.Purpose.SIGN_IN)
    return projects_of(link.username, also=link.project) if whole_account else [link.project]


def _consent_to(link: Link) -> Consent:
    return Consent(link.project_id, frozenset(link.vouched_by))


def _approvers(link: Link) -> dict[str, list[str]]:
    """Return a link's approvers for the log, if it had any."""
    admins = Membership.objects.filter(project=link.project, user__in=link.vouched_by).select_related("user")
    approvers = sorted(each.actor for each in admins if each != link.issuer)
    return {"approved_by": approvers} if approvers else {}


def _is_vouched_for(link: Link) -> bool:
    """Whether every project that needs two admins has their approval of the link.

    Asked at each use. Since it was issued, a project may have come to need two admins, or the account joined one.
    """
    return all(_consent_to(link).covers(each) for each in _projects_it_opens(link) if needs_second_admin(each))


def _issuer_may(link: Link) -> bool:
    if link.purpose == Link.Purpose.FIRST_ACCOUNT:
        return not User.objects.exists()
    if link.issuer is None:
        return True
    # A reset hands over the whole account, so its issuer must administer every project that the account is in.
    projects = {link.project_id}
    if link.purpose == Link.Purpose.RESET:
        projects.update(Membership.objects.filter(user__username=link.username).values_list("project", flat=True))
    return projects <= {each.project_id for each in link.issuer.user.memberships.all() if each.has(Role.ADMIN)}
