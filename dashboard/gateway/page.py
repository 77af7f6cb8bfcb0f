from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.debug import sensitive_post_parameters

from approvals.core.policy_versions import current_version, policy_in
from dashboard.gateway.upstreams import add_upstream, remove_upstream
from sessions.access.keys import create_key
from sessions.access.models import Role, Scope
from sessions.connectors.remote import OPENAI_URL
from sessions.infrastructure.errors import Refused
from sessions.web.access.forms import refusals_on, secret_field
from sessions.web.access.links import full_address
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.rendering import render

TASKS_SHOWN = 5


class UpstreamForm(forms.Form):
    name = forms.CharField(max_length=50, initial="openai", help_text="It becomes part of the gateway's address.")
    base_url = forms.CharField(label="Base URL", max_length=500, initial=OPENAI_URL)
    key = secret_field("The provider's API key", "It is stored encrypted, and is never shown again.")


class GatewayKeyForm(forms.Form):
    application = forms.CharField(label="The application's name", max_length=100, help_text="A budget can name it.")


@requires(Role.ADMIN)
@sensitive_post_parameters()
def gateway(request: ProjectRequest) -> HttpResponse:
    project, by, action, secret = request.project, request.member.actor, request.POST.get("action"), ""
    form = UpstreamForm(request.POST if action == "add" else None)
    key_form = GatewayKeyForm(request.POST if action == "key" else None)
    if form.is_valid():
        with refusals_on(form):
            add_upstream(project, **form.cleaned_data, by=by)
            return redirect("gateway", project.slug)
    if name := request.POST.get("remove"):
        try:
            remove_upstream(project, name, by=by)
        except Refused as refusal:
            messages.error(request, str(refusal))
        return redirect("gateway", project.slug)
    if key_form.is_valid():
        secret = create_key(project, key_form.cleaned_data["application"], [Scope.GATEWAY], by=by)
        key_form = GatewayKeyForm()
    context = {
        "form": form,
        "key_form": key_form,
        "secret": secret,
        "upstreams": [
            (each, full_address(request, f"/gateway/{each.name}/v1")) for each in project.upstreams.order_by("name")
        ],
        "has_rules": bool(policy_in(current_version(project)).rules),
        "tasks": project.tasks.exclude(key_name="").select_related("session").order_by("-dated_at")[:TASKS_SHOWN],
    }
    return render(request, "gateway/setup.html", context)
