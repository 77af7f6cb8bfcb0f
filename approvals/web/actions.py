"""What reviewers and operators do to one request."""

import json

from django import forms
from django.contrib import messages
from django.http import HttpResponse, HttpResponseBadRequest
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from approvals.core import releasing, voting
from approvals.core.notifying import deliveries_of, webhook_posts
from approvals.core.transitions import locked, log_step
from approvals.models import ApprovalRequest, Status
from sessions.access.models import Role
from sessions.domain import exact_json, limits
from sessions.domain.invisible import nothing_hidden
from sessions.infrastructure.errors import Refused
from sessions.outbox.sending import retry
from sessions.web.access.forms import refusals_on
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.editing import version_input
from sessions.web.rendering import render


class VoteForm(forms.Form):
    decision = forms.ChoiceField(choices=[("approve", "Approve"), ("deny", "Deny")])
    reason = forms.CharField(max_length=10_000, required=False)
    revision = forms.IntegerField(required=False)


class EditForm(forms.Form):
    arguments = forms.CharField(widget=forms.Textarea({"class": "source", "rows": 14, "spellcheck": "false"}))
    revision = forms.IntegerField(widget=version_input())

    def clean_arguments(self) -> object:
        try:
            arguments = exact_json.loads(self.cleaned_data["arguments"])
        except json.JSONDecodeError as error:
            raise forms.ValidationError(f"Line {error.lineno}: this is not valid JSON ({error.msg}).") from None
        except (ValueError, RecursionError):
            raise forms.ValidationError("This is not valid JSON.") from None
        if exact_json.depth(arguments) > limits.NESTING:
            raise forms.ValidationError(f"This is nested more than {limits.NESTING} levels deep.")
        return arguments


@requires(Role.REVIEWER)
@require_POST
def decide(request: ProjectRequest, approval_id: str) -> HttpResponse:
    approval, form = _find(request, approval_id), VoteForm(request.POST)
    if not form.is_valid():
        return HttpResponseBadRequest(
            "The decision must be approve or deny, with a reason of 10,000 characters at most."
        )
    try:
        voting.decide(
            approval, by=request.member, approve=form.cleaned_data.pop("decision") == "approve", **form.cleaned_data
        )
    except Refused as refusal:
        messages.error(request, str(refusal))
        return redirect(approval)
    waiting = approval.status == Status.PENDING
    outcome = f"Your approval of {approval.tool} is counted. It needs more." if waiting else ""
    messages.success(request, outcome or f"You {approval.status} {approval.tool}.")
    return redirect("approvals", request.project.slug)


@requires(Role.REVIEWER)
def edit(request: ProjectRequest, approval_id: str) -> HttpResponse:
    approval = _find(request, approval_id)
    if request.method != "POST" and (objection := voting.objection_to_editing(approval)):
        messages.error(request, objection)
        return redirect(approval)
    initial = {"arguments": nothing_hidden(exact_json.pretty(approval.arguments)), "revision": approval.revision}
    form = EditForm(request.POST or None, initial=initial)
    if form.is_valid():
        with refusals_on(form):
            voting.edit(approval, by=request.member, **form.cleaned_data)
            return redirect(approval)
    return render(request, "approvals/edit.html", {"approval": approval, "form": form})


@requires(Role.REVIEWER)
def reveal(request: ProjectRequest, approval_id: str) -> HttpResponse:
    approval = _find(request, approval_id)
    if request.method != "POST":  # A reload or Back. Each sight of the secrets is asked for, and logged.
        return redirect(approval)
    try:
        arguments = voting.reveal(approval, by=request.member)
    except Refused as refusal:
        messages.error(request, str(refusal))
        return redirect(approval)
    return render(request, "approvals/revealed.html", {"approval": approval, "arguments": arguments})


@requires(Role.OPERATOR)
@require_POST
def record_outcome(request: ProjectRequest, approval_id: str) -> HttpResponse:
    approval, outcome = _find(request, approval_id), request.POST.get("outcome")
    if outcome not in (Status.SUCCEEDED, Status.FAILED):
        return HttpResponseBadRequest("The outcome must be succeeded or failed.")
    try:
        note = request.POST.get("note", "")[:10_000]
        releasing.record_outcome(approval, by=request.member.actor, success=outcome == Status.SUCCEEDED, note=note)
    except Refused as refusal:
        messages.error(request, str(refusal))
    return redirect(approval)


@requires(Role.OPERATOR)
@require_POST
def deliver_again(request: ProjectRequest, approval_id: str) -> HttpResponse:
    with locked(approval := _find(request, approval_id)):
        log_step(approval, "delivery_retried", request.member.actor)
        retry(webhook_posts(request.project).filter(subject=approval.id))
        retry(deliveries_of(approval))
    return redirect(approval)


def _find(request: ProjectRequest, approval_id: str) -> ApprovalRequest:
    return get_object_or_404(request.project.approval_requests, pk=approval_id)
