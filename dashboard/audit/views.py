"""Pages for the log's integrity, its administration stream, and what is kept of sessions."""

from itertools import islice

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_POST

from dashboard.audit.erasure import erase_session, past_retention
from dashboard.audit.integrity import integrity_of
from sessions.access.forms import refusals_on
from sessions.access.middleware import ProjectRequest, requires
from sessions.access.models import Role
from sessions.access.projects import change_project
from sessions.audit import checkpoints, signing
from sessions.audit.log import Entry, log_administration, read_entries
from sessions.audit.models import Integrity, Stream
from sessions.audit.secrets import compile_own
from sessions.capture.deleting import DELETE, obstacle_to_deleting
from sessions.capture.errands import send_errand
from sessions.capture.leases import cue
from sessions.capture.models import Connection
from sessions.erasing import checked_reason, set_hold
from sessions.errors import Conflict, Refused
from sessions.formats import exact_json
from sessions.ingest import record_act
from sessions.pages.session import find_session
from sessions.rendering import render
from sessions.tree.models import Session
from sessions.waking import wake

ACTS_PER_PAGE = 100


@requires(Role.AUDITOR)
def integrity(request: ProjectRequest) -> HttpResponse:
    """The panel on the reports page."""
    project, found = request.project, integrity_of(request.project)
    if request.method == "POST":
        log_administration(project, "log.verification_requested", by=request.member.actor)
        Integrity.objects.filter(pk=found.pk).update(due_at=timezone.now(), verified_at=None)
        wake("dashboard.tasks.verify_logs")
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


@requires(Role.AUDITOR, Role.ADMIN)
def activity(request: ProjectRequest) -> HttpResponse:
    stream = request.project.streams.get(name=Stream.ADMINISTRATION)
    page = Paginator(range(stream.record_count)[::-1], ACTS_PER_PAGE).get_page(request.GET.get("page"))
    entries = list(islice(read_entries(stream, page[len(page) - 1]), len(page)))
    return render(request, "audit/activity.html", {"page": page, "acts": [_described(each) for each in entries[::-1]]})


def _described(entry: Entry) -> dict[str, object]:
    details = {name: value for name, value in entry.record.body.items() if name != "type" and value not in (None, "")}
    texts = {name: ", ".join(exact_json.leaves(value)) or "none" for name, value in details.items()}
    return {"entry": entry, "what": entry.record.body["type"].replace(".", ": "), "details": list(texts.items())}


class PrivacyForm(forms.Form):
    secret_patterns = forms.CharField(
        label="Your own secrets",
        required=False,
        max_length=20_000,
        widget=forms.Textarea({"rows": 4, "class": "source", "spellcheck": "false"}),
        help_text="One RE2 pattern a line. They apply to what arrives from now on.",
    )
    retention_days = forms.IntegerField(
        label="Erase sessions after this many days",
        required=False,
        min_value=1,
        max_value=36_500,
        help_text="Counted from a session's last record. Leave it empty to keep everything.",
    )
    legal_hold = forms.BooleanField(required=False, label="Legal hold: erase nothing in this project")

    def clean_secret_patterns(self) -> list[str]:
        patterns = [line.strip() for line in self.cleaned_data["secret_patterns"].splitlines() if line.strip()]
        with refusals_on(self):
            compile_own(tuple(patterns))
        return patterns


@requires(Role.ADMIN)
def privacy(request: ProjectRequest) -> HttpResponse:
    project, by = request.project, request.member.actor
    if "rotate" in request.POST:
        try:
            checkpoints.rotate_key(project, by=by)
            messages.success(request, "The signing key is replaced. Give the new verifier key to your auditors.")
        except Refused as refusal:
            messages.error(request, str(refusal))
        return redirect("privacy", project.slug)
    form = PrivacyForm(
        request.POST or None, initial=vars(project) | {"secret_patterns": "\n".join(project.secret_patterns)}
    )
    doomed = 0
    if form.is_valid():
        days = form.cleaned_data["retention_days"]
        doomed = past_retention(project, days).count() if days and not form.cleaned_data["legal_hold"] else 0
        if not doomed or request.POST.get("confirmed") == str(days):
            change_project(project, **form.cleaned_data, by=by)
            messages.success(request, "Saved.")
            return redirect("privacy", project.slug)
    return render(request, "audit/privacy.html", {"form": form, "doomed": doomed, "key": signing.verifier_key(project)})


def keeping(request: ProjectRequest, session_id: str) -> HttpResponse:
    session = find_session(request, session_id)
    context = {
        "session": session,
        "view": "retention",
        "connected": Connection.objects.filter(project=request.project).exists(),
        "watch": request.project.watches.filter(session_id=session.key).first(),
        "deletion": request.project.errands.filter(session_id=session.key, kind=DELETE.name).first(),
        "obstacle": obstacle_to_deleting(session),
    }
    return render(request, "audit/keeping.html", context)


@requires(Role.ADMIN)
@require_POST
def change_keeping(request: ProjectRequest, session_id: str) -> HttpResponse:
    session, by, reason = find_session(request, session_id), request.member.actor, request.POST.get("reason", "")
    try:
        match request.POST.get("action"):
            case "hold" | "release" as action:
                set_hold(session, reason, held=action == "hold", by=by)
            case "erase":
                erase_session(session, reason, by=by)
            case "delete":
                _delete_at_openai(session, reason, by=by)
            case "look":
                cue(request.project.pk, session.key)
    except Refused as refusal:
        messages.error(request, str(refusal))
    return redirect("session-retention", request.project.slug, session.key)


@transaction.atomic
def _delete_at_openai(session: Session, reason: str, *, by: str) -> None:
    if obstacle := obstacle_to_deleting(session):
        raise Conflict(f"OpenAI's copy cannot be deleted. {obstacle}")
    act, reason = "openai_copy.deletion_requested", checked_reason(session, reason)
    record_act(session.project, session.key, {"type": act, "reason": reason}, by=by)
    log_administration(session.project, act, by=by, session=session.key, reason=reason)
    send_errand(session.project, session.key, DELETE.name)
