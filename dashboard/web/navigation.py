from functools import cache
from typing import Any, cast

from django.http import HttpRequest

from approvals.models import ApprovalRequest
from dashboard.web.saved_views.views import panel
from dashboard.web.submissions.refused_input import take_typed
from sessions.access.models import Project, Role, User
from sessions.changes.models import waiting_changes
from sessions.log.models import Integrity
from sessions.web.access.middleware import ProjectRequest

_SECTION_OF = {
    "": "overview",
    "agents": "overview",
    "compare": "overview",
    "tasks": "sessions",
    "import": "connect",
    "reports": "audit",
    "activity": "audit",
    "skills": "tools",
}
"""By the first part of a page's path, the entry of the navigation that it is under, if that has another name."""


def _section(path: str) -> str:
    first = path.split("/")[3]
    return _SECTION_OF.get(first, first)


def _log_faults(project: Project) -> list[dict[str, Any]]:
    found = Integrity.objects.filter(project=project).values("fault", "signing_fault")
    return [dict(each) for each in found if any(each.values())]


def navigation(request: HttpRequest) -> dict[str, Any]:
    """Return what the frame around every page shows. The queries run only if a template uses them."""
    member = getattr(request, "member", None)
    if member is None:
        return {"has_accounts": User.objects.exists}
    theirs = {"memberships__user": member.user, "memberships__active": True}
    return {
        "project": member.project,
        "member": member,
        "section": _section(request.path),
        "can": {role: member.has(role) for role in Role.values},
        "projects": lambda: Project.objects.filter(**theirs).order_by("name").values("slug", "name"),
        "freezes": member.project.freezes.order_by("at"),
        "log_faults": lambda: _log_faults(member.project),
        "pending_count": lambda: ApprovalRequest.objects.filter(project=member.project).awaiting_decision().count(),
        "changes_waiting": cache(lambda: waiting_changes(member.project)),
        "take_typed": lambda: take_typed(request),
        "saved_views": lambda: panel(cast(ProjectRequest, request)),
    }
