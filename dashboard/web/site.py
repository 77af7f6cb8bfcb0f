"""Pages that belong to the site as a whole."""

import sys

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views import defaults

from dashboard.config.outages import outage_behind
from sessions.access.models import Project
from sessions.ingest.separating import separated_from
from sessions.web.rendering import render
from sessions.web.sessions.separation import LISTED


def home(request: HttpRequest) -> HttpResponse:
    projects = Project.objects.filter(memberships__user=request.user.pk, memberships__active=True)
    if project := projects.order_by("pk").first():
        return redirect("overview", project.slug)
    return render(request, "403.html", {"exception": "You are not in any project. Ask an admin to invite you."}, 403)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    """Show the 404 page, or where a separated session's parts are.

    Undoing a join can remove the session whose pages the browser's Back leads to.
    """
    project, match = getattr(request, "project", None), request.resolver_match
    name = match.kwargs.get("session_id") if match and request.method == "GET" else None
    if project and name and (parts := separated_from(project, name)):
        context = {"name": name, "listed": parts[:LISTED], "unlisted": len(parts[LISTED:])}
        return render(request, "sessions/separated.html", context, 410)
    return render(request, "404.html", {}, 404)


def server_error(request: HttpRequest) -> HttpResponse:
    """Answer a failure, and name an outage if that is its cause.

    Middleware reads the database too, and only this handler hears of its failures.
    """
    if not (outage := outage_behind(sys.exception())):
        return defaults.server_error(request)
    return (
        outage.as_json() if request.path_info.startswith(("/api/", "/v1/", "/webhooks/")) else outage.as_page(request)
    )
