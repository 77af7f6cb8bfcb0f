"""What becomes of approvals when a backup is restored."""

from datetime import datetime, timedelta

from django.utils import timezone

from approvals.core.tallies import count_as_released
from approvals.core.transitions import lapse, locked, withdraw
from approvals.models import UNRELEASED, Status
from sessions.access.models import Project
from sessions.connectors.calls import calls_of
from sessions.outbox.models import Message

BLIND_RESTORE_SHOWN_FOR = timedelta(days=1)


def void_open_requests(project: Project) -> None:
    """End every open request after a restore. Any of them may have been released since the backup was made."""
    for request in project.approval_requests.filter(status__in=(*UNRELEASED, Status.CLAIMED)):
        with locked(request):
            if request.status == Status.CLAIMED:
                lapse(request)
            elif request.status in UNRELEASED:
                if request.status == Status.APPROVED:
                    count_as_released(request)
                withdraw(request, "Watchbill was restored from a backup, and the call may have run since.")
    calls_of(project).filter(status=Message.Status.WAITING).update(
        status=Message.Status.FAILED, due_at=None, problem="Watchbill was restored from a backup."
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
