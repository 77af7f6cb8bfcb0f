"""Who sees, saves and removes which views."""

from django.db import transaction
from django.db.models import Q, QuerySet

from dashboard.web.saved_views.addresses import SECTIONS, today_on
from dashboard.web.saved_views.models import MAX_NAME_LENGTH, MAX_QUERY_LENGTH, SavedView
from sessions.access.models import Membership, Role
from sessions.domain.lenient import printable
from sessions.infrastructure.errors import Forbidden, Refused

MAX_VIEWS = 12
"""In a section: so many personal ones for each person, and so many shared ones."""


def visible_to(member: Membership) -> QuerySet[SavedView]:
    return SavedView.objects.filter(Q(owner=member) | Q(shared=True), owner__project=member.project_id)


def may_share(member: Membership) -> bool:
    return member.has(Role.OPERATOR) or member.has(Role.ADMIN)


def may_remove(view: SavedView, member: Membership) -> bool:
    return view.owner_id == member.pk or member.has(Role.ADMIN)


@transaction.atomic
def save_view(route: str, query: str, *, by: Membership, name: str, shared: bool, moving: bool) -> bool:
    """Return whether it is new. Otherwise it has replaced the person's own view of that name."""
    name, section = printable(" ".join(name.split())), SECTIONS[route]
    if shared and not may_share(by):
        raise Forbidden("Only an operator or an admin can share a view.")
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise Refused(f"Give the view a name of up to {MAX_NAME_LENGTH} characters.")
    if len(query) > MAX_QUERY_LENGTH:
        raise Refused("Those filters are too long to save.")
    others = visible_to(by).filter(section=section, shared=shared).exclude(owner=by, name=name)
    if others.filter(name=name).exists():
        raise Refused(f"Someone else has shared a view named “{name}”. Choose another name.")
    if others.count() >= MAX_VIEWS:
        raise Refused(f"There is room for {MAX_VIEWS} {'shared' if shared else 'personal'} views. Remove one first.")
    since = today_on(by.project, route, query) if moving else None
    terms = {"route": route, "query": query, "shared": shared, "moving_since": since}
    return by.saved_views.update_or_create(section=section, name=name, defaults=terms)[1]


def remove_view(view: SavedView, *, by: Membership) -> None:
    if not may_remove(view, by):
        raise Forbidden("Only an admin, or whoever shared a view, can remove it.")
    view.delete()
