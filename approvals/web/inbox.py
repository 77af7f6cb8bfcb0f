from difflib import unified_diff
from functools import partial
from typing import Any
from urllib.parse import urlencode

from django.core.paginator import Page, Paginator
from django.db.models import Exists, OuterRef, Q
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils import timezone

from approvals.core.earlier_calls import context_of
from approvals.core.freezes import freeze_on_request
from approvals.core.notifying import deliveries_of, webhook_posts
from approvals.core.requesters import Directory, all_known
from approvals.core.restoring import recent_blind_restore
from approvals.core.reviewer_shortages import why_unapprovable
from approvals.core.reviewers import (
    needs_in_words,
    objection_to_approving,
    objection_to_deciding,
    standing_votes,
)
from approvals.core.transitions import apply_deadlines, bring_up_to_date
from approvals.models import RELEASED, ApprovalRequest, Decision, Requests, Status
from approvals.web.filters import NEWEST_FIRST, RequestFilter, Sifted, sift
from approvals.web.spreadsheet import as_csv
from sessions.access.models import Project
from sessions.connectors.models import upstream_of
from sessions.domain import exact_json
from sessions.domain.lenient import identifier, mapping, text
from sessions.domain.notes import NoteKind
from sessions.domain.rows import CODEX
from sessions.domain.steps import APPLY_PATCH
from sessions.projections.aliases import session_named
from sessions.projections.edits import Edits, approval_notes
from sessions.projections.models import Item, Session
from sessions.projections.search.choices import MAX_CHOICES, values_of
from sessions.projections.search.finding import leading_rows
from sessions.web.access.middleware import ProjectRequest
from sessions.web.long_lists import long_page
from sessions.web.parameters import left_out
from sessions.web.rendering import render

PAGE_SIZE = 50
STEPS_BEFORE = 6
# Comparing texts takes more than linear time.
MAX_DIFF_LINES = 2000
_COLUMNS = ("tool", "rule", "agent")


def inbox(request: ProjectRequest, approval_id: str = "") -> HttpResponse:
    requests = ApprovalRequest.objects.filter(project=request.project).for_rows()
    history = request.GET.get("show") == "history"
    shown = requests.order_by(*NEWEST_FIRST) if history else requests.awaiting_decision().order_by("expires_at", "id")
    chosen = RequestFilter(request.GET, shown, timezone.get_current_timezone())
    rows, applied = chosen.qs if chosen.is_valid() else shown.none(), chosen.applied
    if resumed := history and chosen.condition and request.GET.get("after"):
        last = get_object_or_404(requests, pk=identifier(resumed))
        rows = rows.filter(Q(created_at__lt=last.created_at) | Q(created_at=last.created_at, id__gt=last.id))
    sifted = sift(rows, chosen.condition, only_unevaluated=chosen.only_unevaluated) if chosen.condition else None
    page = _page(rows, sifted, request.GET.get("page"))
    selected = get_object_or_404(requests, pk=approval_id) if approval_id else next(iter(page), None)
    context = {
        "page": page,
        "history": history,
        "chosen": bool(approval_id),
        "filters": _filters(request.project, applied, history),
        "filtered": bool(applied or chosen.errors),
        "asked_for": chosen.data,
        "more_open": any(chosen.data.get(name) for name in ("from", "to", "where")),
        "other_filters": {name: applied[name] for name in ("session_id", "tz") if name in applied},
        "sifted": sifted,
        "resumed": bool(resumed),
        "only_unevaluated": "only" in applied,
        "filters_query": urlencode(applied),
        "problems": left_out(chosen.data, [*chosen.filters, "show", "seen", "after"]),
        "unreadable": chosen.errors,
    }
    return render(request, "approvals/inbox.html", context | (detail(request, selected) if selected else {}))


def history_csv(request: ProjectRequest) -> HttpResponseBase:
    requests = ApprovalRequest.objects.filter(project=request.project)
    chosen = RequestFilter(request.GET, requests, timezone.get_current_timezone())
    # A file cannot say that a filter was left out, so the page does.
    if left_out(chosen.data, chosen.filters, errors=chosen.errors):
        return redirect(reverse("approvals", args=[request.project.slug]) + f"?{request.GET.urlencode()}&show=history")
    bring_up_to_date(requests)
    return as_csv(request.project, chosen, by=request.member.actor)


def _page(rows: Requests, sifted: Sifted | None, number: str | None) -> Page[Any]:
    if not sifted:
        return long_page(partial(leading_rows, rows), ApprovalRequest.objects.for_rows(), number, PAGE_SIZE)
    page: Page[Any] = Paginator(sifted.ids, PAGE_SIZE).get_page(number)
    page.object_list = list(rows.filter(pk__in=page.object_list))
    return page


def pending_count(request: ProjectRequest) -> HttpResponse:
    return render(request, "frame.html#pending", {})


def _filters(project: Project, applied: dict[str, str], history: bool) -> list[tuple[str, str, list[str]]]:
    """Each filter's name, its value, and the values to choose from."""
    names = [*_COLUMNS, *(name for name in ("status", "reviewer") if history or name in applied)]
    waiting = [] if history else ApprovalRequest.objects.filter(project=project).awaiting_decision().values(*_COLUMNS)
    filters = []
    for name in names:
        if name == "reviewer":
            voters = project.memberships.filter(Exists(Decision.objects.filter(member=OuterRef("pk"))))
            values = list(voters.values_list("user__username", flat=True))
        elif history or name == "status":
            values = values_of(ApprovalRequest, project, name)
        else:
            values = sorted({each[name] for each in waiting})[:MAX_CHOICES]
        filters.append((name, value := applied.get(name, ""), sorted(filter(None, {*values, value}))))
    return filters


def detail(request: ProjectRequest, approval: ApprovalRequest) -> dict[str, Any]:
    session = get_object_or_404(session_named(request.project, apply_deadlines(approval).session_id))
    votes = standing_votes(approval) if approval.status == Status.PENDING else []
    voted = approval.decisions.filter(member=request.member, revision=approval.revision).exists()
    return _surroundings(session, approval) | {
        "approval": approval,
        # A refresh keeps the revision that the reader started with, so that a click in mid-air cannot approve another.
        "seen": int(seen)
        if (seen := request.GET.get("seen", "")[:9]).isdecimal() and request.htmx
        else approval.revision,
        "may_decide": not objection_to_deciding(approval, request.member) and not voted,
        "objection": "You have approved this." if voted else objection_to_approving(approval, request.member),
        "votes": votes,
        "needs": needs_in_words(approval),
        "stranded": why_unapprovable(approval),
        "requesters": (named := Directory(request.project).identify(approval)),
        "requester_known": all_known(named),
        "is_behind_gateway": bool(upstream_of(request.project.pk, approval.waiting_session_id)),
        "context": context_of(approval),
        "diff": _diff(approval),
        "patch": _patch_lines(approval),
        "released": approval.status in RELEASED,
        "restored_at": recent_blind_restore(request.project),
        "freeze": approval.deadline and freeze_on_request(approval),
        "delivery": deliveries_of(approval).first(),
        "webhook_post": webhook_posts(request.project).filter(subject=approval.id).exclude(problem="").first(),
        "steps": session.notes.filter(kind=NoteKind.APPROVAL, call_id=approval.call_id).order_by("at", "record"),
    }


def _surroundings(session: Session, approval: ApprovalRequest) -> dict[str, Any]:
    kinds = ("function", "command", "mcp" if session.runtime == CODEX else "consent")
    call = session.items.filter(Q(call_id=approval.call_id, kind__in=kinds) | Q(key=approval.item_key)).first()
    before = session.items.filter(Q(turn__key=approval.turn_id) if approval.turn_id else Q())
    if call:
        before = before.filter(Q(seen_at__lt=call.seen_at) | Q(seen_at=call.seen_at, position__lt=call.position))
    newest_first = before.order_by(*(f"-{column}" for column in Item.ORDER))
    asked = newest_first.filter(kind="user", turn__subagent_key="").first()
    if not asked and approval.turn_id:  # A subagent's turn has no words of the user's.
        task = session.turns.filter(key=approval.turn_id).values("task_key")
        asked = (
            session.items.filter(kind="user", turn__key__in=task, turn__subagent_key="").order_by(*Item.ORDER).last()
        )
    return {
        "session": session,
        "call": call,
        "edits": Edits(approval_notes(session.project_id, [session.pk])),
        "asked": asked,
        "steps_before": list(newest_first.exclude(kind="user")[:STEPS_BEFORE])[::-1],
    }


def _patch_lines(approval: ApprovalRequest) -> list[str]:
    """In the exact arguments a patch is one long string."""
    patch = text(mapping(approval.arguments).get("diff")) if approval.tool == APPLY_PATCH else ""
    return patch.split("\n") if patch else []


def _diff(approval: ApprovalRequest) -> list[tuple[str, str]]:
    """From what the agent asked to what would run, as each line's sign and text."""
    if not approval.revision:
        return []
    asked, now = (exact_json.pretty(each).split("\n") for each in (approval.asked_arguments, approval.arguments))
    if len(asked) + len(now) > MAX_DIFF_LINES:
        return [*(("-", line) for line in asked), *(("+", line) for line in now)]
    return [(line[0], "…" if line[0] == "@" else line[1:]) for line in list(unified_diff(asked, now, n=1))[3:]]
