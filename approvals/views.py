from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse, HttpResponseBadRequest
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from approvals import lifecycle
from approvals.models import ApprovalRequest
from sessions.access.middleware import ProjectRequest, requires
from sessions.access.models import Role
from sessions.errors import Refused
from sessions.formats.facts import NoteKind
from sessions.rendering import render
from sessions.tree.models import Item

PAGE_SIZE = 50
STEPS_BEFORE = 6


def inbox(request: ProjectRequest, approval_id: str = "") -> HttpResponse:
    requests = ApprovalRequest.objects.filter(project=request.project).select_related("project")
    history = request.GET.get("show") == "history"
    listed = requests.order_by("-created_at") if history else requests.awaiting_decision().order_by("expires_at")
    page = Paginator(listed, PAGE_SIZE).get_page(request.GET.get("page"))
    selected = get_object_or_404(requests, pk=approval_id) if approval_id else next(iter(page), None)
    context = {"page": page, "history": history, "chosen": bool(approval_id)}
    return render(request, "approvals/inbox.html", context | (_detail(request, selected) if selected else {}))


def pending_count(request: ProjectRequest) -> HttpResponse:
    return render(request, "frame.html#pending", {})


@requires(Role.REVIEWER)
@require_POST
def decide(request: ProjectRequest, approval_id: str) -> HttpResponse:
    approval = get_object_or_404(request.project.approval_requests, pk=approval_id)
    decision = request.POST.get("decision")
    if decision not in ("approve", "deny"):
        return HttpResponseBadRequest("The decision must be approve or deny.")
    try:
        lifecycle.decide(
            approval, by=request.member, approve=decision == "approve", reason=request.POST.get("reason", "")
        )
    except Refused as refusal:
        messages.error(request, str(refusal))
        return redirect(approval)
    messages.success(request, f"You {approval.status} {approval.tool}.")
    return redirect("approvals", request.project.slug)


def _detail(request: ProjectRequest, approval: ApprovalRequest) -> dict[str, Any]:
    lifecycle.current(approval)
    session = get_object_or_404(request.project.sessions, key=approval.session_id)
    call = session.items.filter(call_id=approval.call_id, kind="function").select_related("turn").first()
    before = (
        session.items.filter(seen_at__lte=call.seen_at).exclude(call_id=call.call_id) if call else session.items.all()
    )
    newest_first = before.order_by(*(f"-{column}" for column in Item.ORDER))
    return {
        "approval": approval,
        "objection": lifecycle.objection_to(approval, request.member),
        "session": session,
        "call": call,
        "asked": newest_first.filter(kind="user", turn__subagent_key="").first(),
        "steps_before": list(newest_first.exclude(kind="user").defer("packed_state")[:STEPS_BEFORE])[::-1],
        "steps": session.notes.filter(kind=NoteKind.APPROVAL, call_id=approval.call_id).order_by("record"),
    }
