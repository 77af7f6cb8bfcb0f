"""Queue what tells others of a request: OpenAI's answer, the application's webhook, and alerts."""

from django.db.models import QuerySet
from django.utils import timezone

from approvals.core.reviewers import groups_for
from approvals.models import WITHHELD, ApprovalRequest, Kind, Status, Webhook
from sessions.access.models import Project
from sessions.connectors.models import connection_for, upstream_of
from sessions.outbox.alerts import raise_alert
from sessions.outbox.models import AlertKind, Message
from sessions.outbox.sending import enqueue

ANSWER = "answer"
"""The kind of outbox message that gives OpenAI a decision."""
WEBHOOK = "webhook"
"""The kind that tells an application of one."""
ASKERS_HEAD_START_SECONDS = 10


def answer_openai(request: ApprovalRequest, *, by_a_person: bool = False) -> None:
    """Queue the decision for OpenAI, if it is waiting for one that no application will bring."""
    if not request.listed:
        return
    function, where = request.kind == Kind.FUNCTION, (request.project_id, request.waiting_session_id)
    never_shown = request.status == Status.WITHDRAWN and bool(request.showing or upstream_of(*where))
    is_ours = request.status in WITHHELD or never_shown or (request.status == Status.APPROVED and not function)
    if not is_ours:
        return
    # With no connection the delivery fails, which a reviewer must be shown if nobody else can answer.
    if connection_for(*where) or upstream_of(*where) or (by_a_person and not function):
        delay = ASKERS_HEAD_START_SECONDS if request.asker and function and not request.showing else 0
        enqueue(request.project, ANSWER, request.call_id, session_id=request.waiting_session_id, delay_seconds=delay)


def deliveries_of(request: ApprovalRequest) -> QuerySet[Message]:
    """Select the message, if there is one, that gives OpenAI this request's decision."""
    return request.project.outbox.filter(session_id=request.waiting_session_id, kind=ANSWER, subject=request.call_id)


def alert(request: ApprovalRequest, title: str, text: str, kind: AlertKind = AlertKind.APPROVAL) -> None:
    """Raise an alert about a request.

    It has only the arguments that a rule says to show, since a chat channel has more readers than the project.
    """
    shown = request.shown
    raise_alert(
        request.project,
        f"{title}: {request.tool}",
        f"{text} Arguments: {shown}" if shown else text,
        request.get_absolute_url(),
        quoting=request.session_id if shown else "",
        kind=kind,
        groups=groups_for(request),
    )


def queue_webhook(request: ApprovalRequest) -> None:
    if request.asker and Webhook.objects.filter(project=request.project_id).exists():
        enqueue(request.project, WEBHOOK, request.id, status=request.status, at=timezone.now().isoformat())


def webhook_posts(project: Project) -> QuerySet[Message]:
    """Select the decisions that the webhook has not taken yet. The subject of each is its request's id."""
    return project.outbox.filter(session_id="", kind=WEBHOOK)
