"""An operator's stop: while it holds, nothing that it covers is claimed or allowed automatically."""

from fnmatch import fnmatchcase

from django.db import transaction

from approvals.core.call_facts import request_facts
from approvals.core.notifying import ANSWER
from approvals.models import ApprovalRequest, Freeze, Kind, Status
from approvals.policy.facts import CallFacts
from sessions.access.models import Project
from sessions.infrastructure import sql
from sessions.infrastructure.errors import Refused
from sessions.infrastructure.live import announce
from sessions.ingest.redaction import Redactor
from sessions.log.models import Stream
from sessions.log.segments import lock_streams, log_administration
from sessions.outbox.sending import retry


@transaction.atomic
def freeze(project: Project, scope: str, name: str, reason: str, *, by: str) -> bool:
    """Return False if it was frozen already."""
    reason = Redactor(project).mask(reason)
    name = "" if scope == Freeze.Scope.PROJECT else name.strip()
    if scope != Freeze.Scope.PROJECT and not name:
        raise Refused(f"Name the {scope} to freeze.")
    lock_streams(project, [Stream.ADMINISTRATION])  # First, so that claims are not kept waiting while we wait for it.
    sql.lock(f"freezes {project.pk}")
    _, made = project.freezes.get_or_create(scope=scope, name=name, defaults={"reason": reason, "by": by})
    if made:
        log_administration(project, "freeze.set", by=by, scope=scope, name=name, reason=reason)
        announce(project.pk, "approvals", "freezes")
    return made


@transaction.atomic
def lift_freeze(frozen: Freeze, *, by: str) -> None:
    project = frozen.project
    if not project.freezes.filter(pk=frozen.pk).delete()[0]:
        return
    log_administration(project, "freeze.lifted", by=by, scope=frozen.scope, name=frozen.name)
    announce(project.pk, "approvals", "freezes")
    held = project.approval_requests.filter(status__in=(Status.APPROVED, Status.CLAIMED)).exclude(kind=Kind.FUNCTION)
    retry(project.outbox.filter(kind=ANSWER, subject__in=held.values("call_id")))


def lock_freezes_shared(project: Project) -> None:
    """Hold off new freezes until commit, so that none is acknowledged while a claim that missed it is under way."""
    sql.lock(f"freezes {project.pk}", shared=True)


def freeze_on(project: Project, facts: CallFacts) -> Freeze | None:
    return next((each for each in project.freezes.order_by("pk") if _covers(each, facts)), None)


def freeze_on_request(request: ApprovalRequest) -> Freeze | None:
    return freeze_on(request.project, request_facts(request, None)) if request.project.freezes.exists() else None


def _covers(frozen: Freeze, facts: CallFacts) -> bool:
    """Whether a freeze applies to a call.

    A call whose agent is not known could be any agent's, and one that names only its MCP server any of its tools.
    """
    if frozen.scope == Freeze.Scope.PROJECT:
        return True
    names = facts.agents if frozen.scope == Freeze.Scope.AGENT else (*facts.tools, *facts.bare_names)
    server = frozen.name.partition("/")[0] + "/" if frozen.scope == Freeze.Scope.TOOL and "/" in frozen.name else ""
    return not names or any(
        name == frozen.name or fnmatchcase(name, frozen.name) or fnmatchcase(name, server) for name in names
    )
