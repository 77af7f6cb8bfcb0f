from importlib.resources import files
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect

from approvals.core.policy_changes import SAVE_POLICY
from approvals.core.policy_preview import preview
from approvals.core.policy_versions import current_version, policy_in, warnings_about
from approvals.policy.reading import read_policy
from sessions.access.models import Role
from sessions.changes.proposing import submit
from sessions.domain.lenient import digest
from sessions.web.access.forms import refusals_on
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.editing import version_input
from sessions.web.rendering import render


class PolicyForm(forms.Form):
    source = forms.CharField(strip=False, widget=forms.Textarea)
    replacing = forms.IntegerField(widget=version_input())


def policy(request: ProjectRequest, number: int | None = None) -> HttpResponse:
    versions, latest = request.project.policies.order_by("-number"), current_version(request.project)
    version = latest if number is None else get_object_or_404(versions, number=number)
    rules = policy_in(version)
    context = {"version": version, "latest": latest, "versions": versions.defer("source")[:50], "rules": rules.rules}
    return render(
        request, "approvals/policy.html", context | {"warnings": list(warnings_about(request.project, rules))}
    )


@requires(Role.ADMIN)
def edit_policy(request: ProjectRequest) -> HttpResponse:
    """Preview and save a policy. Saving is offered only for the very text whose effect has been shown."""
    project, version = request.project, current_version(request.project)
    starter = files("approvals.policy").joinpath("starter.yaml").read_text("utf-8")
    initial = {"source": version.source if version else starter, "replacing": version.number if version else 0}
    form = PolicyForm(request.POST or None, initial=initial)
    context: dict[str, Any] = {"form": form, "version": version}
    if form.is_valid():
        with refusals_on(form):
            source = form.cleaned_data["source"].replace("\r\n", "\n")
            draft, fingerprint = read_policy(source), digest(source).hex()
            if request.POST.get("save") == fingerprint:
                step = SAVE_POLICY.step(source=source, replacing=form.cleaned_data["replacing"])
                if held := submit(project, [step], by=request.member):
                    return redirect(held)
                messages.success(request, f"Version {project.policies.latest('number').number} is now the policy.")
                return redirect("policy", project.slug)
            context |= {"effects": preview(project, draft, policy_in(version)), "fingerprint": fingerprint}
            context |= {"warnings": list(warnings_about(project, draft)), "edited_again": "save" in request.POST}
        if form.errors and "save" in request.POST and version:
            # They have now been told of the newer version, and must be able to replace it without typing again.
            form.data = {"source": source, "replacing": version.number}
    return render(request, "approvals/policy_editor.html", context)
