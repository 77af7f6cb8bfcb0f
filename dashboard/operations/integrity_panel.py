"""The log's panel on the reports page."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_POST

from dashboard.operations.integrity import integrity_of
from sessions.access.models import Role
from sessions.infrastructure.errors import Refused
from sessions.infrastructure.workers import wake_worker
from sessions.log import checkpoints, signing
from sessions.log.models import Integrity
from sessions.log.segments import log_administration
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.rendering import render


@requires(Role.AUDITOR)
def integrity(request: ProjectRequest) -> HttpResponse:
    project, found = request.project, integrity_of(request.project)
    if request.method == "POST":
        log_administration(project, "log.verification_requested", by=request.member.actor)
        Integrity.objects.filter(pk=found.pk).update(verified_at=None)
        wake_worker("dashboard.tasks.verify_logs")
        return redirect("reports", project.slug)
    keys = [signing.verifier_key(project), *map(str, signing.trusted_keys(project)[1:])]
    context = {"found": found, "keys": keys, "checkpoint": project.checkpoints.order_by("pk").last()}
    return render(request, "audit/integrity.html#panel", context)


@requires(Role.AUDITOR)
@require_POST
def download_checkpoint(request: ProjectRequest) -> HttpResponse:
    try:
        checkpoint = checkpoints.make_checkpoint(request.project)
    except Refused as refusal:
        messages.error(request, str(refusal))
        return redirect("reports", request.project.slug)
    name = content_disposition_header(True, f"checkpoint-{request.project.slug}-{checkpoint.size}.txt")
    return HttpResponse(checkpoint.note, "text/plain; charset=utf-8", headers={"Content-Disposition": name})
