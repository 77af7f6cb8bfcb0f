from django.db.models import Exists, OuterRef, Q, QuerySet

from approvals.core.transitions import ANSWER
from approvals.models import ApprovalRequest, Notice, Requests, Status
from sessions.access.models import Project
from sessions.connectors.models import Errand


def needing_an_operator(project: Project) -> Requests:
    """Calls whose outcome is unknown, and decisions that could not be delivered."""
    undelivered = with_failed_delivery(project.errands.all())
    unannounced = Q(pk__in=Notice.objects.filter(due_at=None).values("request"))
    requests = ApprovalRequest.objects.filter(project=project).for_rows().order_by("created_at")
    return requests.filter(Q(status=Status.OUTCOME_UNKNOWN) | undelivered | unannounced)


def with_failed_delivery(errands: QuerySet[Errand]) -> Q:
    failed = errands.filter(kind=ANSWER, status=Errand.Status.FAILED)
    waiting_there = Q(session_id=OuterRef("session_id")) | Q(session_id=OuterRef("listed_in"))
    same_call = failed.filter(waiting_there, project=OuterRef("project"), subject=OuterRef("call_id"))
    return Q(Exists(same_call), project__in=failed.values("project"), call_id__in=failed.values("subject"))
