"""The settings for secrets, retention and the signing key."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect

from dashboard.operations.erasure import past_retention
from sessions.access.models import Role
from sessions.access.projects import change_project
from sessions.infrastructure.errors import Refused
from sessions.ingest.secrets import compile_own
from sessions.log import checkpoints, signing
from sessions.web.access.forms import refusals_on
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.editing import EditingForm
from sessions.web.rendering import render


class PrivacyForm(EditingForm):
    secret_patterns = forms.CharField(
        label="Custom secret patterns",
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
