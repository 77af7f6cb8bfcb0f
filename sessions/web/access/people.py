from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from sessions.access import links
from sessions.access import people as actions
from sessions.access.models import Link, Membership, Role
from sessions.access.reliance import shortages, uses_of_groups
from sessions.domain.lenient import label
from sessions.infrastructure.errors import Conflict, Refused
from sessions.web.access.forms import AccessForm, GroupForm, InvitationForm, refusals_on
from sessions.web.access.links import full_address
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.rendering import render


@requires(Role.ADMIN)
def people(request: ProjectRequest) -> HttpResponse:
    project, address, replaced = request.project, "", False
    invitations = links.open_links().filter(project=project, purpose=Link.Purpose.INVITATION)
    form = InvitationForm(request.POST or None, initial={"roles": [Role.VIEWER]})
    if form.is_valid():
        with refusals_on(form):
            replaced = invitations.filter(username__iexact=form.cleaned_data["username"]).exists()
            address = full_address(request, _invite(request.member, **form.cleaned_data))
            form = InvitationForm(initial=form.initial)
    members = project.memberships.select_related("user").prefetch_related("groups")
    context = {
        "form": form,
        "address": address,
        "members": members.order_by("-active", "user__username"),
        "invitations": invitations,
        "replaced": replaced,
    }
    return render(request, "access/people.html", context)


def _invite(issuer: Membership, username: str, roles: list[str]) -> str:
    if member := issuer.project.memberships.filter(user__username__iexact=username).first():
        deactivated = f"{member} was deactivated in this project. Open their name in the list to reactivate them."
        raise Conflict(f"{member} is already in this project." if member.active else deactivated)
    return links.issue_link(issuer.project, Link.Purpose.INVITATION, username=username, roles=roles, issuer=issuer)


@requires(Role.ADMIN)
def person(request: ProjectRequest, member_id: int) -> HttpResponse:
    member, by = get_object_or_404(request.project.memberships, pk=member_id), request.member.actor
    action, address = request.POST.get("action"), ""
    initial = {"roles": member.roles, "groups": list(member.groups.all())}
    form = AccessForm(request.project, request.POST if action == "save" else None, initial=initial)
    known = shortages(request.project)
    try:
        if action == "reset":
            if not member.active:
                raise Conflict(f"{member} has been deactivated, so no link was made.")
            path = links.issue_link(request.project, Link.Purpose.RESET, username=str(member), issuer=request.member)
            address = full_address(request, path)
        elif action in ("deactivate", "reactivate"):
            (actions.deactivate if action == "deactivate" else actions.reactivate)(member, by=by)
            messages.success(request, f"{member} is {action}d.")
            _warn_of_shortages(request, known)
            return redirect("settings", request.project.slug)
        elif form.is_valid():
            with transaction.atomic():
                actions.set_roles(member, form.cleaned_data["roles"], by=by)
                actions.set_groups(member, map(str, form.cleaned_data.get("groups", [])), by=by)
            messages.success(request, f"Saved the access of {member}.")
            _warn_of_shortages(request, known)
            lost_this_page = member == request.member and not member.has(Role.ADMIN)
            return redirect("overview" if lost_this_page else "settings", request.project.slug)
    except Refused as refusal:
        messages.error(request, str(refusal))
    at_stake = [each for each in shortages(request.project, without=member) if each not in known]
    context = {"person": member, "form": form, "address": address, "at_stake": at_stake}
    return render(request, "access/person.html", context)


def _warn_of_shortages(request: ProjectRequest, known: list[str]) -> None:
    """A warning and not a refusal, because taking away someone's access cannot wait for a successor."""
    for shortage in shortages(request.project):
        if shortage not in known:
            messages.warning(request, shortage)


@requires(Role.ADMIN)
@require_POST
def revoke_invitation(request: ProjectRequest, link_id: int) -> HttpResponse:
    try:
        links.revoke_link(get_object_or_404(request.project.links, pk=link_id), by=request.member.actor)
    except Conflict:
        messages.error(
            request, "Nothing was withdrawn. That link had been used, replaced or withdrawn, or had expired."
        )
    return redirect("settings", request.project.slug)


@requires(Role.ADMIN)
def groups(request: ProjectRequest) -> HttpResponse:
    project, by = request.project, request.member.actor
    form = GroupForm(request.POST or None)
    if "delete" in request.POST:
        try:
            actions.delete_group(get_object_or_404(project.groups, name=label(request.POST["delete"])), by=by)
        except Refused as refusal:
            messages.error(request, str(refusal))
        return redirect("groups", project.slug)
    if form.is_valid():
        actions.ensure_group(project, form.cleaned_data["name"], by=by)
        return redirect("groups", project.slug)
    uses = uses_of_groups(project)
    rows = [(group, uses.get(group.name)) for group in project.groups.prefetch_related("members__user")]
    return render(request, "access/groups.html", {"form": form, "groups": rows, "shortages": shortages(project)})
