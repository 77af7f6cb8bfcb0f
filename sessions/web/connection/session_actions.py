"""What an operator can do to a session at OpenAI."""

from pathlib import PurePosixPath

from django.contrib import messages
from django.http import Http404, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_POST

from sessions.access.models import Role
from sessions.connectors.archiving import archive_artifacts, archive_path
from sessions.connectors.cancelling import cancel_turn
from sessions.domain.lenient import identifier, label
from sessions.domain.notes import Artifact, NoteKind
from sessions.infrastructure.errors import Refused
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.downloads import chunks_of


@requires(Role.OPERATOR)
@require_POST
def cancel(request: ProjectRequest, session_id: str) -> HttpResponse:
    session = get_object_or_404(request.project.sessions, key=session_id)
    try:
        cancel_turn(session, identifier(request.POST.get("turn")), by=request.member.actor)
    except Refused as refusal:
        messages.error(request, str(refusal))
    return redirect(session)


@requires(Role.OPERATOR)
@require_POST
def archive(request: ProjectRequest, session_id: str) -> HttpResponse:
    session = get_object_or_404(request.project.sessions, key=session_id)
    try:
        archive_artifacts(session, by=request.member.actor)
    except Refused as refusal:
        messages.error(request, str(refusal))
    return redirect("session-setup", request.project.slug, session.key)


def download_artifact(request: ProjectRequest, session_id: str) -> StreamingHttpResponse:
    """Send an artifact as a download, whatever its type: a page that an agent wrote must never run as ours."""
    session = get_object_or_404(request.project.sessions, key=session_id)
    artifact = get_object_or_404(session.notes, kind=NoteKind.ARTIFACT, key=identifier(request.GET.get("id"))).facts_as(
        Artifact
    )
    path = archive_path(request.project, session.key, artifact.sha256 or "-")
    if not path.is_file():
        raise Http404
    name = PurePosixPath(label(artifact.path)).name or "artifact"
    headers = {"Content-Disposition": content_disposition_header(True, name), "Content-Length": path.stat().st_size}
    return StreamingHttpResponse(chunks_of(path.open("rb")), content_type="application/octet-stream", headers=headers)
