from collections.abc import Iterator, Sequence
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from sessions.access import links
from sessions.access.models import Link, Membership, Role
from sessions.access.names import aliases_of
from sessions.access.reviewer_needs import shortages, uses_of_groups
from sessions.changes.credentials import new_link
from sessions.changes.kinds import Step
from sessions.changes.people import CREATE_GROUP, DEACTIVATE, DELETE_GROUP, REACTIVATE, SET_GROUPS, SET_ROLES
from sessions.changes.proposing import submit
from sessions.domain.lenient import label
from sessions.infrastructure.errors import Conflict, Refused
from sessions.web.access.forms import AccessForm, GroupForm, InvitationForm, refusals_on
from sessions.web.access.links import full_address
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.rendering import render


@requires(Role.ADMIN)
def people(request: ProjectRequest) -> HttpResponse:
    project, shown, replaced = request.project, {}, False
    invitations = links.open_links().filter(project=project, purpose=Link.Purpose.INVITATION)
    form = InvitationForm(request.POST or None, initial={"roles": [Role.VIEWER]})
    if form.is_valid():
        with refusals_on(form):
            replaced = invitations.filter(username__iexact=form.cleaned_data["username"]).exists()
            shown = _invite(request, **form.cleaned_data)
            form = InvitationForm(initial=form.initial)
    members = project.memberships.select_related("user").prefetch_related("groups")
    context = {
        "form": form,
        "members": members.order_by("-active", "user__username"),
        "invitations": invitations,
        "replaced": replaced,
    }
    return render(request, "access/people.html", context | shown)


def _invite(request: ProjectRequest, username: str, roles: list[str]) -> dict[str, Any]:
    if member := request.project.memberships.filter(user__username__iexact=username).first():
        deactivated = f"{member} was deactivated in this project. Open their name in the list to reactivate them."
        raise Conflict(f"{member} is already in this project." if member.active else deactivated)
    return _issue(request, Link.Purpose.INVITATION, username, roles)


def _issue(request: ProjectRequest, purpose: str, username: str, roles: Sequence[str] = ()) -> dict[str, Any]:
    """Issue a link, and return what the page shows of a new link."""
    step, path = new_link(purpose, username, roles, issuer=request.member)
    return {"held": submit(request.project, [step], by=request.member), "address": full_address(request, path)}


@requires(Role.ADMIN)
def person(request: ProjectRequest, member_id: int) -> HttpResponse:
    member = get_object_or_404(request.project.memberships, pk=member_id)
    action, shown = request.POST.get("action"), {}
    initial = {"roles": member.roles, "groups": list(member.groups.all())}
    form = AccessForm(request.project, request.POST if action == "save" else None, initial=initial)
    known = shortages(request.project)
    try:
        if action == "reset":
            if not member.active:
                raise Conflict(f"{member} has been deactivated, so no link was made.")
            shown = _issue(request, Link.Purpose.RESET, str(member))
        elif action in ("deactivate", "reactivate"):
            step = (DEACTIVATE if action == "deactivate" else REACTIVATE).step(user=str(member))
            return _change_access(request, [step], f"{member} is {action}d.", known)
        elif form.is_valid():
            return _change_access(request, list(_edits(member, form)), f"Saved the access of {member}.", known)
    except Refused as refusal:
        messages.error(request, str(refusal))
    at_stake = [each for each in shortages(request.project, without=member) if each not in known]
    context = {"person": member, "form": form, "at_stake": at_stake, "aliases": aliases_of(member), **shown}
    return render(request, "access/person.html", context)


def _edits(member: Membership, form: AccessForm) -> Iterator[Step]:
    if "roles" in form.changed_data:
        yield SET_ROLES.step(user=str(member), roles=form.cleaned_data["roles"])
    if "groups" in form.changed_data:
        yield SET_GROUPS.step(user=str(member), groups=[group.name for group in form.cleaned_data["groups"]])


def _change_access(request: ProjectRequest, steps: list[Step], done: str, known: list[str]) -> HttpResponse:
    if held := submit(request.project, steps, by=request.member):
        return redirect(held)
    messages.success(request, done)
    _warn_of_shortages(request, known)
    request.member.refresh_from_db()
    lost_this_page = request.member.active and not request.member.has(Role.ADMIN)
    return redirect("overview" if lost_this_page else "settings", request.project.slug)


def _warn_of_shortages(request: ProjectRequest, known: list[str]) -> None:
    """Warn of new shortages of reviewers.

    They are not refused, because taking away someone's access cannot wait for a successor.
    """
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
    project, form = request.project, GroupForm(request.POST or None)
    if "delete" in request.POST:
        group = get_object_or_404(project.groups, name=label(request.POST["delete"]))
        return _change_groups(request, DELETE_GROUP.step(group=group.name))
    if form.is_valid():
        return _change_groups(request, CREATE_GROUP.step(group=form.cleaned_data["name"]))
    uses = uses_of_groups(project)
    rows = [(group, uses.get(group.name)) for group in project.groups.prefetch_related("members__user")]
    return render(request, "access/groups.html", {"form": form, "groups": rows, "shortages": shortages(project)})


def _change_groups(request: ProjectRequest, step: Step) -> HttpResponse:
    try:
        if held := submit(request.project, [step], by=request.member):
            return redirect(held)
    except Refused as refusal:
        messages.error(request, str(refusal))
    return redirect("groups", request.project.slug)
