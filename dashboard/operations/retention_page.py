"""A session's Retention tab: holds, erasure, and OpenAI's copy."""

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from dashboard.operations.erasure import erase_session
from dashboard.operations.holds import checked_reason, set_hold
from sessions.access.models import Role
from sessions.connectors.deleting import DELETE, obstacle_to_deleting
from sessions.connectors.leases import request_read
from sessions.connectors.models import connection_for
from sessions.infrastructure.errors import Conflict, Refused
from sessions.ingest.storing import record_action
from sessions.log.segments import log_administration
from sessions.outbox.sending import enqueue
from sessions.projections.models import Session
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.rendering import render
from sessions.web.sessions.session import find_session


def retention(request: ProjectRequest, session_id: str) -> HttpResponse:
    session = find_session(request, session_id)
    context = {
        "session": session,
        "view": "retention",
        "hold": session.facts.hold,
        "connected": bool(connection_for(request.project.pk, session.key)),
        "watch": request.project.watches.filter(session_id=session.key).first(),
        "deletion": request.project.outbox.filter(session_id=session.key, kind=DELETE.name).first(),
        "obstacle": obstacle_to_deleting(session),
    }
    return render(request, "audit/retention.html", context)


@requires(Role.ADMIN)
@require_POST
def change_retention(request: ProjectRequest, session_id: str) -> HttpResponse:
    session, by, reason = find_session(request, session_id), request.member.actor, request.POST.get("reason", "")
    try:
        match request.POST.get("action"):
            case "hold" | "release" as action:
                if session.held == (action == "hold"):
                    raise Conflict(
                        f"Nothing was done. It is {'already' if session.held else 'no longer'} under a hold."
                    )
                set_hold(session, reason, held=action == "hold", by=by)
            case "erase":
                erase_session(session, reason, by=by)
            case "delete":
                _delete_at_openai(session, reason, by=by)
            case "look":
                request_read(request.project.pk, session.key)
    except Refused as refusal:
        messages.error(request, str(refusal))
    return redirect("session-retention", request.project.slug, session.key)


@transaction.atomic
def _delete_at_openai(session: Session, reason: str, *, by: str) -> None:
    if obstacle := obstacle_to_deleting(session):
        raise Conflict(f"OpenAI's copy cannot be deleted. {obstacle}")
    action, reason = "openai_copy.deletion_requested", checked_reason(session, reason)
    record_action(session.project, session.key, {"type": action, "reason": reason}, by=by)
    log_administration(session.project, action, by=by, session=session.key, reason=reason)
    enqueue(session.project, DELETE.name, session_id=session.key)
