from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from approvals.core import freezes
from approvals.models import Freeze
from sessions.access.models import Role
from sessions.domain.limits import ID_LENGTH
from sessions.web.access.forms import refusals_on
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.rendering import render


class FreezeForm(forms.Form):
    scope = forms.ChoiceField(label="What to freeze", choices=Freeze.Scope.choices)
    name = forms.CharField(
        max_length=ID_LENGTH, required=False, help_text="The agent's or tool's name. * is a wildcard."
    )
    reason = forms.CharField(max_length=500, help_text="Reviewers and applications are told it.")


@requires(Role.OPERATOR)
def freeze(request: ProjectRequest) -> HttpResponse:
    form = FreezeForm(request.POST or None)
    if form.is_valid():
        with refusals_on(form):
            if form.cleaned_data["scope"] == Freeze.Scope.PROJECT and form.cleaned_data["name"]:
                raise forms.ValidationError("Choose an agent or a tool to go with that name, or leave it empty.")
            if not freezes.freeze(request.project, **form.cleaned_data, by=request.member.actor):
                messages.warning(request, "That is frozen already, and keeps its first reason.")
            return redirect("freezes", request.project.slug)
    return render(request, "approvals/freezes.html", {"form": form})


@requires(Role.OPERATOR)
@require_POST
def lift_freeze(request: ProjectRequest, freeze_id: int) -> HttpResponse:
    freezes.lift_freeze(get_object_or_404(request.project.freezes, pk=freeze_id), by=request.member.actor)
    return redirect("freezes", request.project.slug)
