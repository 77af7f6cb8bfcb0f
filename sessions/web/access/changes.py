"""The changes that wait for a second admin, and the switch that makes them wait."""

from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect

from sessions.access.guard import admins_of
from sessions.access.links import open_links
from sessions.access.models import Role
from sessions.changes import deciding, second_admin
from sessions.changes.kinds import KINDS
from sessions.changes.models import Change, waiting_changes
from sessions.changes.proposing import diff_of, submit
from sessions.infrastructure.errors import Refused
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.rendering import render

CHANGES_PER_PAGE = 50
CONTEXT_LINES = 8


@dataclass
class Card:
    diff: list[tuple[str, str]]
    titles: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    previews: list[tuple[str, dict[str, Any]]] = field(default_factory=list)


@requires(Role.ADMIN)
def changes(request: ProjectRequest) -> HttpResponse:
    project = request.project
    if request.method == "POST":
        return _switch(request, request.POST.get("action"))
    waiting = waiting_changes(project)
    ended = project.changes.exclude(pk__in=waiting).order_by("-pk")
    context = {
        "waiting": waiting,
        "page": Paginator(ended, CHANGES_PER_PAGE).get_page(request.GET.get("page")),
        "admins": admins_of(project),
        "open_links": open_links().filter(project=project).count(),
    }
    return render(request, "access/changes.html", context)


def _switch(request: ProjectRequest, action: str | None) -> HttpResponse:
    try:
        if action == "on":
            withdrawn = second_admin.turn_on(request.project, by=request.member.actor)
            links = " Open invitations and reset links were withdrawn." * bool(withdrawn)
            messages.success(request, f"Changes to the rules now need two admins.{links}")
        elif action == "off" and (held := submit(request.project, [second_admin.TURN_OFF.step()], by=request.member)):
            return redirect(held)
    except Refused as refusal:
        messages.error(request, str(refusal))
    return redirect("changes", request.project.slug)


@requires(Role.ADMIN)
def change(request: ProjectRequest, change_id: int) -> HttpResponse:
    found = get_object_or_404(request.project.changes, pk=change_id)
    if request.method == "POST":
        return _decide(request, found)
    lapsed = deciding.why_lapsed(found) if found.status == Change.Status.WAITING else ""
    context: dict[str, Any] = {"change": found, "lapsed": lapsed, "is_open": found.is_waiting and not lapsed}
    if context["is_open"]:
        context |= {
            "objection": deciding.objection_to_approving(found, request.member),
            "may_reject": not deciding.objection_to_rejecting(found, request.member),
            "missing": max(deciding.admins_needed(found) - len(deciding.backers(found)), 1),
        }
    return render(request, "access/change.html", context | {"cards": _cards(found, context["is_open"])})


def _cards(change: Change, is_open: bool) -> list[Card]:
    """Build a change's cards.

    Steps on one thing, such as a person's roles and groups, have the same diff, and share a card.
    """
    steps, cards = change.steps if is_open else [], dict[tuple[str, str], Card]()
    for part, step in zip_longest(change.parts, steps):
        diff = [(line[0], line[1:]) for line in diff_of(part, CONTEXT_LINES)]
        card = cards.setdefault((part["before"], part["after"]), Card(diff))
        card.titles.append(part["title"])
        if step:
            kind = KINDS[step.kind]
            card.cautions += kind.cautions(change.project, step.arguments)
            if kind.preview_template:
                card.previews.append((kind.preview_template, kind.preview(change.project, step.arguments)))
    return list(cards.values())


def _decide(request: ProjectRequest, change: Change) -> HttpResponse:
    try:
        match request.POST.get("action"):
            case "approve":
                deciding.approve(change, by=request.member)
            case "reject":
                deciding.reject(change, request.POST.get("reason", ""), by=request.member)
            case "withdraw":
                deciding.withdraw(change, by=request.member)
    except Refused as refusal:
        messages.error(request, str(refusal))
    except ValidationError as error:
        messages.error(request, " ".join(error.messages))
    if request.member in admins_of(request.project):
        return redirect(change)
    return redirect("home")  # They approved the end of their own role.
