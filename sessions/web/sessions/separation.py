from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize

from sessions.access.models import Role
from sessions.infrastructure.errors import Conflict
from sessions.ingest.separating import parts_of, separate
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.rendering import render
from sessions.web.sessions.session import find_session

LISTED = 50


@requires(Role.OPERATOR)
def separation(request: ProjectRequest, session_id: str) -> HttpResponse:
    session = find_session(request, session_id)
    if request.method == "POST":
        try:
            count = len(separate(request.project, session.key, by=request.member.actor))
        except Conflict as error:
            messages.error(request, str(error))
            return redirect("session-separation", request.project.slug, session.key)
        messages.success(request, f"Separated {count:,} session{pluralize(count)} from {session.key}.")
        return redirect("sessions", request.project.slug)
    parts = parts_of(session)
    titles = dict(session.tasks.filter(key__in=list(parts.free)[:LISTED]).values_list("key", "title"))
    listed = [(key, titles.get(key, "")) for key in list(parts.free)[:LISTED]]
    context = {"session": session, "parts": parts, "listed": listed, "unlisted": len(parts.free) - len(listed)}
    return render(request, "sessions/separation.html", context)
