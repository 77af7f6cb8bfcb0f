"""Every view needs a sign-in unless it says otherwise, and a view under /p/ sees one project."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponseBase
from django_htmx.http import HttpResponseClientRefresh
from django_htmx.middleware import HtmxDetails

from sessions.access.models import Membership, Project, Role
from sessions.access.people import active_membership
from sessions.access.second_factor import lacks_second_factor
from sessions.projections.backlog import project_posted
from sessions.web.rendering import render

View = TypeVar("View", bound=Callable[..., Any])


class ProjectRequest(HttpRequest):
    """What a project's views receive."""

    project: Project
    member: Membership
    htmx: HtmxDetails


def requires(*roles: Role) -> Callable[[View], View]:
    """Open a view only to those with any one of these roles."""

    def mark(view: View) -> View:
        view.required_roles = roles  # type: ignore[attr-defined]
        return view

    return mark


class AccessMiddleware(LoginRequiredMiddleware):
    def process_view(self, request: Any, view_func: Any, view_args: Any, view_kwargs: Any) -> HttpResponseBase | None:
        if request.resolver_match.namespace == "api":
            return None  # Each route checks its key.
        if to_sign_in := super().process_view(request, view_func, view_args, view_kwargs):
            # htmx would put the sign-in page inside the page that asked.
            return HttpResponseClientRefresh() if request.htmx else to_sign_in
        if "project" in view_kwargs:
            member = active_membership(request.user, view_kwargs.pop("project"))
            if member is None:
                raise Http404
            if lacks_second_factor(member):
                return _second_factor_needed(request, member)
            request.project, request.member = member.project, member
            roles = getattr(view_func, "required_roles", [Role.VIEWER])
            if not any(map(member.has, roles)):
                raise PermissionDenied(f"This needs the {' or '.join(roles)} role, which an admin can give you.")
            if request.method == "GET" and not request.htmx:  # An open page is told when there is more.
                project_posted(member.project)
        return None


def _second_factor_needed(request: Any, member: Membership) -> HttpResponseBase:
    """Ask for a second factor outside the project's frame, which would show its pending requests and freezes."""
    if request.htmx:
        return HttpResponseClientRefresh()
    theirs = Project.objects.filter(memberships__user=member.user, memberships__active=True)
    context = {"closed": member.project, "others": theirs.filter(requires_second_factor=False).order_by("name")}
    return render(request, "access/second_factor_needed.html", context, 403)
