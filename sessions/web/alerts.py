from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from sessions.access.models import Project, Role
from sessions.outbox.alerts import send_alert
from sessions.outbox.destinations import add_destination, change_destination, remove_destination, unrouted
from sessions.outbox.models import AlertKind
from sessions.web.access.forms import refusals_on, secret_field
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.editing import EditingForm
from sessions.web.rendering import render


class RouteForm(forms.Form):
    kinds = forms.MultipleChoiceField(
        label="Only these kinds of alert",
        choices=AlertKind.choices,
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    groups = forms.MultipleChoiceField(
        label="Only these groups' requests", required=False, widget=forms.CheckboxSelectMultiple
    )

    def __init__(self, project: Project, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if choices := [(group.name, group.name) for group in project.groups.all()]:
            self.fields["groups"].choices = choices  # type: ignore[attr-defined]
        else:
            del self.fields["groups"]


class AddressForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="Such as #agent-ops.")
    url = secret_field("Address", "Paste the address of a Slack, Teams, Discord or any other webhook.")


class DestinationForm(RouteForm, AddressForm):
    """Both at once, as a configuration file gives them."""


class ChangeForm(RouteForm, EditingForm):
    pass


@requires(Role.ADMIN)
@sensitive_post_parameters()
def destinations(request: ProjectRequest) -> HttpResponse:
    form, route_form = AddressForm(request.POST or None), RouteForm(request.project, request.POST or None)
    if form.is_valid() and route_form.is_valid():
        with refusals_on(form):
            add_destination(request.project, **form.cleaned_data, **route_form.cleaned_data, by=request.member.actor)
            return redirect("alerts", request.project.slug)
    found = list(request.project.destinations.order_by("name"))
    context = {"form": form, "route_form": route_form, "destinations": found}
    context["unrouted"] = unrouted(request.project, found) if found else []
    return render(request, "capture/alerts.html", context)


@requires(Role.ADMIN)
def route(request: ProjectRequest, destination_id: int) -> HttpResponse:
    destination = get_object_or_404(request.project.destinations, pk=destination_id)
    stored = {"kinds": destination.kinds, "groups": destination.groups}
    form = ChangeForm(request.project, request.POST if request.method == "POST" else None, initial=stored)
    if form.is_valid():
        with refusals_on(form):
            kinds, groups = form.cleaned_data["kinds"], form.cleaned_data.get("groups", [])
            change_destination(destination, kinds=kinds, groups=groups, by=request.member.actor)
            messages.success(request, f"The route to {destination.name} was saved.")
            return redirect("alerts", request.project.slug)
    return render(request, "capture/alert_route.html", {"form": form, "destination": destination})


@requires(Role.ADMIN)
@require_POST
def test_or_remove(request: ProjectRequest, destination_id: int) -> HttpResponse:
    destination = get_object_or_404(request.project.destinations, pk=destination_id)
    if "remove" in request.POST:
        remove_destination(destination, by=request.member.actor)
    elif send_alert(destination, "A test from Watchbill", "Alerts will arrive here."):
        messages.success(request, f"A test was sent to {destination.name}.")
    else:
        messages.error(request, f"The test could not be sent to {destination.name}. Check its address.")
    return redirect("alerts", request.project.slug)
