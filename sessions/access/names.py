"""The names that an application can know a person by: their username, email address, aliases and Slack id.

They are kept for each project, so that the admin of one cannot change who may approve in another.
"""

import re
from collections.abc import Iterable
from datetime import datetime
from unicodedata import normalize

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from sessions.access.guard import guard, lock_rules
from sessions.access.models import MemberAlias, Membership, Project
from sessions.domain.lenient import label
from sessions.infrastructure.errors import Conflict, Refused
from sessions.log.segments import log_administration

MAX_ALIASES = 20
MAX_NAME_CHARACTERS = 200


def fold_name(name: str) -> str:
    """Normalise a name for comparing.

    Two names are the same if they fold alike. An accent can be sent in its letter or after it.
    """
    return normalize("NFKC", name).strip().casefold()


def aliases_of(member: Membership) -> list[str]:
    return [alias.name for alias in member.aliases.all() if alias.removed_at is None]


def names_of(member: Membership) -> list[str]:
    return _names(member, aliases_of(member))


def names_since(member: Membership, moment: datetime) -> list[str]:
    """Return every name that they have had at any time since. It is read afresh, because a vote depends on it."""
    stored = Membership.objects.select_related("user").get(pk=member.pk)
    aliases = stored.aliases.filter(Q(removed_at=None) | Q(removed_at__gte=moment)).values_list("name", flat=True)
    return _names(stored, aliases)


def _names(member: Membership, aliases: Iterable[str]) -> list[str]:
    names = (member.user.username, member.email, member.user.email, member.slack_id, *aliases)
    return list(dict.fromkeys(filter(None, names)))


def people_by_name(project: Project) -> dict[str, Membership]:
    """Return the members by each name as it is spelt.

    Those who are deactivated keep their names, since they can come back.
    """
    members = project.memberships.select_related("user").prefetch_related("aliases")
    return {name: member for member in members for name in names_of(member)}


def member_with_slack_id(project: Project, slack_id: str) -> Membership | None:
    members = project.memberships.filter(slack_id=slack_id, active=True, user__is_active=True).exclude(slack_id="")
    return members.select_related("project", "user").first()


def refuse_if_taken(project: Project, names: Iterable[str], *, unless_by: Membership | None = None) -> None:
    """Call it in the transaction that gives the names, which then holds the lock that keeps them free."""
    lock_rules(project)
    wanted = {fold_name(name): name for name in names}
    for name, holder in people_by_name(project).items():
        if fold_name(name) in wanted and holder != unless_by:
            raise Conflict(
                f"{wanted[fold_name(name)]} is already a name of {holder}, and one name cannot mean two people."
            )


def clean_email(address: str) -> str:
    """Check an address. It can be empty, for none."""
    if address := address.strip():
        try:
            validate_email(_clean_name(address))
        except ValidationError:
            raise Refused(f"{address!r} is not an email address.") from None
    return address


def clean_slack_id(slack_id: str) -> str:
    if (slack_id := slack_id.strip().upper()) and not re.fullmatch("[UW][A-Z0-9]{1,30}", slack_id):
        raise Refused(f"{label(slack_id, 40)!r} is not a Slack member id, which looks like U024BE7LH.")
    return slack_id


def clean_aliases(names: Iterable[str]) -> list[str]:
    """Check aliases, and return them in order, without blanks or repeats."""
    distinct = {fold_name(name): _clean_name(name.strip()) for name in names if name.strip()}
    if len(distinct) > MAX_ALIASES:
        raise Refused(f"A person can have {MAX_ALIASES} aliases at most.")
    return sorted(distinct.values())


@transaction.atomic
def set_email(member: Membership, address: str, *, by: str) -> None:
    if _replace(member, "email", address := clean_email(address)):
        log_administration(member.project, "member.email_changed", by=by, user=str(member), email=address)


@transaction.atomic
def set_slack_id(member: Membership, slack_id: str, *, by: str) -> None:
    """Link a member to a Slack account. An empty id unlinks them."""
    if _replace(member, "slack_id", slack_id := clean_slack_id(slack_id)):
        log_administration(member.project, "member.slack_id_changed", by=by, user=str(member), slack_id=slack_id)


@transaction.atomic
def set_aliases(member: Membership, names: Iterable[str], *, by: str) -> None:
    """Replace a member's aliases."""
    names = clean_aliases(names)
    refuse_if_taken(member.project, names, unless_by=member)
    current = MemberAlias.objects.filter(member=member, removed_at=None)
    if (had := set(current.values_list("name", flat=True))) != set(names):
        guard(member.project)
        current.exclude(name__in=names).update(removed_at=timezone.now())
        MemberAlias.objects.bulk_create(MemberAlias(member=member, name=name) for name in names if name not in had)
        log_administration(member.project, "member.aliases_changed", by=by, user=str(member), aliases=names)


def _replace(member: Membership, field: str, name: str) -> bool:
    """Return whether that changed anything."""
    refuse_if_taken(member.project, filter(None, [name]), unless_by=member)
    stored = Membership.objects.filter(pk=member.pk)
    former = stored.values_list(field, flat=True).get()
    setattr(member, field, name)
    if former == name:
        return False
    guard(member.project)
    stored.update(**{field: name})
    if former:
        MemberAlias.objects.create(member=member, name=former, removed_at=timezone.now())
    return True


def _clean_name(name: str) -> str:
    if len(name) > MAX_NAME_CHARACTERS:
        raise Refused(f"A name can have {MAX_NAME_CHARACTERS} characters at most.")
    if not name.isprintable():
        raise Refused(f"{name!a} has a character that cannot be seen. Type it again.")
    return name
