from typing import Any

from django.contrib import messages
from django.db.models.functions import Lower
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from dashboard.web.saved_views.addresses import SECTIONS, address, filters_in, query_today, today_on
from dashboard.web.saved_views.editing import may_remove, may_share, remove_view, save_view, visible_to
from dashboard.web.saved_views.models import MAX_NAME_LENGTH, MAX_QUERY_LENGTH
from sessions.infrastructure.errors import Refused
from sessions.web.access.middleware import ProjectRequest


def panel(request: ProjectRequest) -> dict[str, Any] | None:
    """Return what a page's heading shows of saved views, if the page has any filters."""
    name = request.resolver_match.url_name if request.resolver_match else None
    route = "approvals" if name == "approval" else name
    if route not in SECTIONS:
        return None
    project, member, query = request.project, request.member, filters_in(request.GET.urlencode())
    views = visible_to(member).filter(section=SECTIONS[route]).select_related("owner__user")
    return {
        "route": route,
        "query": query,
        "here": address(project, route, query),
        "views": [
            (view, address(project, view.route, query_today(project, view)), may_remove(view, member))
            for view in views.order_by("shared", Lower("name"), "pk")
        ],
        "today": today_on(project, route, query),
        "may_share": may_share(member),
        "longest_name": MAX_NAME_LENGTH,
    }


@require_POST
def save(request: ProjectRequest) -> HttpResponse:
    (route, query), given = _posted_page(request), request.POST
    shared, moving = "shared" in given, "moving" in given
    try:
        is_new = save_view(route, query, by=request.member, name=given.get("name", ""), shared=shared, moving=moving)
    except Refused as refusal:
        messages.error(request, str(refusal))
    else:
        audience = "Everyone in the project sees it" if shared else "Only you see it"
        messages.success(request, f"{'Saved the view' if is_new else 'Replaced your view of that name'}. {audience}.")
    return _back(request, route, query)


@require_POST
def remove(request: ProjectRequest, view_id: int) -> HttpResponse:
    view, page = get_object_or_404(visible_to(request.member), pk=view_id), _posted_page(request)
    try:
        remove_view(view, by=request.member)
    except Refused as refusal:
        messages.error(request, str(refusal))
    else:
        messages.success(request, f"Removed the view “{view.name}”.")
    return _back(request, *page)


def _posted_page(request: ProjectRequest) -> tuple[str, str]:
    if (route := request.POST.get("route", "")) not in SECTIONS:
        raise Http404
    return route, filters_in(request.POST.get("query", ""))


def _back(request: ProjectRequest, route: str, query: str) -> HttpResponse:
    return redirect(address(request.project, route, query if len(query) <= MAX_QUERY_LENGTH else ""))
