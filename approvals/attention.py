from django.db.models import Exists, OuterRef, Q

from approvals.models import ApprovalRequest, Notice, Requests, Status
from approvals.transitions import ANSWER
from sessions.access.models import Project
from sessions.capture.models import Errand


def needing_an_operator(project: Project) -> Requests:
    """Calls whose outcome is unknown, and decisions that could not be delivered."""
    failed = project.errands.filter(kind=ANSWER, status=Errand.Status.FAILED)
    same_call = Exists(failed.filter(session_id=OuterRef("session_id"), subject=OuterRef("call_id")))
    undelivered = Q(same_call, session_id__in=failed.values("session_id"))
    unannounced = Q(pk__in=Notice.objects.filter(due_at=None).values("request"))
    requests = ApprovalRequest.objects.filter(project=project).for_rows().order_by("created_at")
    return requests.filter(Q(status=Status.OUTCOME_UNKNOWN) | undelivered | unannounced)
