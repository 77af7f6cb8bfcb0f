"""What an erasure and a restore each need of approvals."""

from datetime import datetime, timedelta

from django.utils import timezone

from approvals.models import UNRELEASED, ApprovalRequest, Decision, Edit, Status
from approvals.transitions import lapse, locked, withdraw
from sessions.access.models import Project
from sessions.capture.models import Errand
from sessions.tree.models import Session

BLIND_RESTORE_SHOWN_FOR = timedelta(days=1)


def erase_requests(session: Session) -> None:
    """Who decided what stays. The caller holds the session's lock."""
    requests = ApprovalRequest.objects.filter(project=session.project_id, session_id=session.key)
    for request in requests.filter(status__in=UNRELEASED):
        withdraw(request, "Its session was erased.")
    emptied = dict.fromkeys(
        ("sealed_arguments", "sealed_text", "requested_by", "reason", "claim_digest", "digest", "masked_digest"), ""
    )
    requests.update(**emptied, **dict.fromkeys(("arguments_json", "metadata_json", "output_json"), "null"))
    requests.update(later_askers_json="[]")
    requests.filter(status=Status.DENIED).update(refusal="This call was denied.")
    Decision.objects.filter(request__in=requests).update(reason="")
    Edit.objects.filter(request__in=requests).update(replaced_json="null")


def void_open_requests(project: Project) -> None:
    """After a restore. Any of them may have been released since the backup was made."""
    for request in project.approval_requests.filter(status__in=(*UNRELEASED, Status.CLAIMED)):
        with locked(request):
            if request.status == Status.CLAIMED:
                lapse(request)
            elif request.status in UNRELEASED:
                withdraw(request, "Watchbill was restored from a backup, and the call may have run since.")
    project.errands.filter(status=Errand.Status.WAITING).update(
        status=Errand.Status.FAILED, due_at=None, problem="Watchbill was restored from a backup."
    )
    project.blind_restores.create()


def recent_blind_restore(project: Project) -> datetime | None:
    recent = project.blind_restores.filter(at__gt=timezone.now() - BLIND_RESTORE_SHOWN_FOR)
    return recent.order_by("at").values_list("at", flat=True).last()


def blind_restore_warning(project: Project) -> str:
    return (
        f"Warning: in the project {project.slug}, calls that were released after the backup was made are not on "
        "record, and could be released again. For a day, every request says so."
    )
