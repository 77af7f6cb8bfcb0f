from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from sessions.access.models import Role
from sessions.outbox.alerts import add_destination, remove_destination, send
from sessions.web.access.forms import refusals_on, secret_field
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.rendering import render


class DestinationForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="Such as #agent-ops.")
    url = secret_field("Address", "Paste the address of a Slack, Teams, Discord or any other webhook.")


@requires(Role.ADMIN)
@sensitive_post_parameters()
def destinations(request: ProjectRequest) -> HttpResponse:
    form = DestinationForm(request.POST or None)
    if form.is_valid():
        with refusals_on(form):
            add_destination(request.project, **form.cleaned_data, by=request.member.actor)
            return redirect("alerts", request.project.slug)
    context = {"form": form, "destinations": request.project.destinations.order_by("name")}
    return render(request, "capture/alerts.html", context)


@requires(Role.ADMIN)
@require_POST
def test_or_remove(request: ProjectRequest, destination_id: int) -> HttpResponse:
    destination = get_object_or_404(request.project.destinations, pk=destination_id)
    if "remove" in request.POST:
        remove_destination(destination, by=request.member.actor)
    elif send(destination, "A test from Watchbill", "Alerts will arrive here."):
        messages.success(request, f"A test was sent to {destination.name}.")
    else:
        messages.error(request, f"The test could not be sent to {destination.name}. Check its address.")
    return redirect("alerts", request.project.slug)
