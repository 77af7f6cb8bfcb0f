"""An operator's stop: while it holds, nothing that it covers is claimed or allowed automatically."""

from fnmatch import fnmatchcase

from django.db import transaction

from approvals.models import ApprovalRequest, Freeze, Kind, Status
from approvals.transitions import ANSWER
from sessions.access.models import Project
from sessions.audit.log import log_administration
from sessions.audit.redaction import Redactor
from sessions.capture.errands import retry_errand
from sessions.errors import Refused
from sessions.live import announce


@transaction.atomic
def freeze(project: Project, scope: str, name: str, reason: str, *, by: str) -> None:
    reason = Redactor(project).mask(reason)
    name = "" if scope == Freeze.Scope.PROJECT else name.strip()
    if scope != Freeze.Scope.PROJECT and not name:
        raise Refused(f"Name the {scope} to freeze.")
    if project.freezes.get_or_create(scope=scope, name=name, defaults={"reason": reason, "by": by})[1]:
        log_administration(project, "freeze.set", by=by, scope=scope, name=name, reason=reason)
        announce(project.pk, "approvals", "freezes")


@transaction.atomic
def thaw(frozen: Freeze, *, by: str) -> None:
    project = frozen.project
    if not project.freezes.filter(pk=frozen.pk).delete()[0]:
        return
    log_administration(project, "freeze.lifted", by=by, scope=frozen.scope, name=frozen.name)
    announce(project.pk, "approvals", "freezes")
    held = project.approval_requests.filter(status__in=(Status.APPROVED, Status.CLAIMED)).exclude(kind=Kind.FUNCTION)
    for errand in project.errands.filter(kind=ANSWER, subject__in=held.values("call_id")):
        retry_errand(errand)


def freeze_on(project: Project, tool: str, agent: str | None) -> Freeze | None:
    """A call whose agent is not known could be any agent's."""
    subjects = {Freeze.Scope.TOOL: tool, Freeze.Scope.AGENT: agent}
    for each in project.freezes.order_by("pk"):
        subject = subjects.get(Freeze.Scope(each.scope))
        if not subject or subject == each.name or fnmatchcase(subject, each.name):
            return each
    return None


def freeze_on_request(request: ApprovalRequest) -> Freeze | None:
    captured = request.project.sessions.filter(key=request.session_id).values_list("agent", flat=True).first()
    return freeze_on(request.project, request.tool, captured or request.agent)
