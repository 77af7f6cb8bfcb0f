from django.db.models import Exists, OuterRef, Q, QuerySet

from approvals.core.notifying import ANSWER, webhook_posts
from approvals.models import ApprovalRequest, Requests, Status
from sessions.access.models import Project
from sessions.outbox.models import Message


def needing_an_operator(project: Project) -> Requests:
    """Select calls whose outcome is unknown, and decisions that could not be delivered."""
    undelivered = with_failed_delivery(project.outbox.all())
    unannounced = Q(pk__in=webhook_posts(project).filter(status=Message.Status.FAILED).values("subject"))
    requests = ApprovalRequest.objects.filter(project=project).for_rows().order_by("created_at")
    return requests.filter(Q(status=Status.OUTCOME_UNKNOWN) | undelivered | unannounced)


def with_failed_delivery(messages: QuerySet[Message]) -> Q:
    failed = messages.filter(kind=ANSWER, status=Message.Status.FAILED)
    waiting_there = Q(session_id=OuterRef("session_id")) | Q(session_id=OuterRef("listed_in"))
    same_call = failed.filter(waiting_there, project=OuterRef("project"), subject=OuterRef("call_id"))
    return Q(Exists(same_call), project__in=failed.values("project"), call_id__in=failed.values("subject"))
