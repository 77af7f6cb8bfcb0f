from django import forms
from django.conf import settings
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect

from sessions.access.models import Role
from sessions.domain.limits import UPLOAD_BYTES
from sessions.domain.records import SESSION_ID, SESSION_ID_RULE
from sessions.infrastructure.live import announce
from sessions.infrastructure.workers import wake_worker
from sessions.ingest.uploads.models import Upload
from sessions.ingest.uploads.work import accept_upload
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.rendering import render

UPLOADS_SHOWN = 20


class UploadForm(forms.Form):
    session = forms.RegexField(
        rf"(?a)\A{SESSION_ID.pattern}\Z",
        required=False,
        strip=True,
        label="Session id (optional)",
        help_text="Only for files that name no session, such as a saved list of items.",
        error_messages={"invalid": SESSION_ID_RULE},
    )


@requires(Role.OPERATOR)
def uploads(request: ProjectRequest) -> HttpResponse:
    form = UploadForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        for file in request.FILES.getlist("captures"):
            accept_upload(file, file.name or "", form.cleaned_data["session"], by=request.member)
        wake_worker("sessions.tasks.import_uploads")
        announce(request.project.pk, "uploads")
        return redirect("import", request.project.slug)
    recent = Paginator(request.project.uploads.order_by("-created_at"), UPLOADS_SHOWN).get_page(request.GET.get("page"))
    busy = any(upload.status in (Upload.Status.QUEUED, Upload.Status.RUNNING) for upload in recent)
    context = {"form": form, "uploads": recent, "busy": busy}
    context |= {"limit": UPLOAD_BYTES, "most_files": settings.DATA_UPLOAD_MAX_NUMBER_FILES}
    return render(request, "sessions/import.html", context)
