import posixpath
import re

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect

from sessions.access.models import Role
from sessions.domain.findings.rules import RULES
from sessions.domain.findings.settings import Settings
from sessions.ingest.rechecking import change_finding_settings, sessions_to_recheck
from sessions.outbox.destinations import is_routed
from sessions.outbox.models import AlertKind
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.editing import EditingForm
from sessions.web.rendering import render

_HOST = re.compile(r"(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*")


class SettingsForm(EditingForm):
    drawn_by_hand = {"enabled": "On", "alerting": "Alerts"}

    allowlist = forms.CharField(
        label="The organisation's allowlist",
        help_text="One host a line. *.example.com covers its subdomains. Leave it empty to accept any allowlist.",
        widget=forms.Textarea({"rows": 4, "placeholder": "pypi.org"}),
        required=False,
        max_length=50_000,
    )
    required_skills = forms.CharField(
        help_text="One agent a line, by name or id, then its skills as the Skills page names them. * is every agent.",
        widget=forms.Textarea({"rows": 3, "placeholder": "billing: refund-policy, ledger"}),
        required=False,
        max_length=50_000,
    )
    handoff_folder = forms.CharField(
        help_text="Where deliverables belong. If empty, /workspace/outputs or /mnt/data.",
        required=False,
        max_length=200,
    )
    stuck_minutes = forms.IntegerField(label="Minutes after which a turn is stuck", min_value=1, max_value=43_200)
    zero_data_retention = forms.BooleanField(label="This project needs zero data retention", required=False)
    residency_outside_us = forms.BooleanField(label="This project needs residency outside the US", required=False)

    def clean_allowlist(self) -> list[str]:
        hosts = {host.rstrip(".") for host in self.cleaned_data["allowlist"].lower().replace(",", " ").split()}
        if wrong := sorted(host for host in hosts if not _HOST.fullmatch(host)):
            raise forms.ValidationError(f"“{wrong[0]}” is not a host. Leave out the scheme, port and path.")
        return sorted(hosts)

    def clean_required_skills(self) -> dict[str, list[str]]:
        required: dict[str, list[str]] = {}
        for line in filter(str.strip, self.cleaned_data["required_skills"].splitlines()):
            agent, _, listed = (part.strip() for part in line.rpartition(":"))
            skills = {skill.strip() for skill in listed.split(",")} - {""}
            if not (agent and skills):
                raise forms.ValidationError(f"Write “{line.strip()}” as an agent, a colon, then its skills.")
            required[agent] = sorted({*required.get(agent, ()), *skills})
        return required

    def clean_handoff_folder(self) -> str:
        folder: str = self.cleaned_data["handoff_folder"]
        if folder and not folder.startswith("/"):
            raise forms.ValidationError("Give the whole path, starting with /.")
        return folder and posixpath.normpath(folder)


@requires(Role.ADMIN)
def finding_settings(request: ProjectRequest) -> HttpResponse:
    settings, posted = Settings.read(request.project.finding_settings), request.method == "POST"
    required = (f"{agent}: {', '.join(skills)}" for agent, skills in settings.required_skills.items())
    initial = vars(settings) | {"allowlist": "\n".join(settings.allowlist), "required_skills": "\n".join(required)}
    form = SettingsForm(request.POST if posted else None, initial=initial)
    if posted:
        enabled = {name: name in request.POST.getlist("enabled") for name in RULES}
        alerting = {name: name in request.POST.getlist("alerting") for name in RULES}
        if form.is_valid():
            chosen = Settings(enabled, alerting, **form.cleaned_data)
            change_finding_settings(request.project, chosen, by=request.member.actor)
            messages.success(request, "Saved.")
            return redirect("finding-settings", request.project.slug)
        settings = Settings(enabled, alerting)
    context = {
        "form": form,
        "rules": [(rule, rule.is_on(settings), rule.alerts(settings)) for rule in RULES.values()],
        "waiting": sessions_to_recheck(request.project),
        "has_destinations": is_routed(request.project, AlertKind.FINDING),
    }
    return render(request, "sessions/finding_settings.html", context)
