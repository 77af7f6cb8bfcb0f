"""Alerts to chat, email and paging services. Each is one message in the outbox for each destination."""

from collections.abc import Collection, Sequence

from django.conf import settings
from django.db.models import Q, QuerySet
from django.db.models.fields.json import KT
from django.utils import timezone

from sessions.access.models import Project
from sessions.domain.exact_json import Json
from sessions.domain.lenient import label
from sessions.infrastructure.encryption import decrypt
from sessions.infrastructure.errors import Refused
from sessions.outbox.alert_services import deliver
from sessions.outbox.models import AlertKind, Destination, Message
from sessions.outbox.sending import Kind, TryAgain, enqueue, register, send_due

# Chat services turn these into mentions, links and markup, and part of an alert can be an agent's words.
_MARKUP_LOOKALIKES = str.maketrans({"<": "‹", ">": "›", "@": "＠", "[": "［", "]": "］", "`": "'", "&": "＆"})


class Alert(Kind):
    name = "alert"
    task = "sessions.tasks.send_alerts"
    max_attempts = 8
    first_retry_seconds = 30

    def send(self, message: Message) -> Sequence[Json]:
        destination = message.project.destinations.filter(pk=message.subject).first()
        if destination and not send_alert(destination, message.details["title"], message.details["body"]):
            raise TryAgain("The destination did not take the alert.")
        return ()


register(Alert())


def raise_alert(
    project: Project,
    title: str,
    text: str,
    path: str,
    *,
    kind: AlertKind,
    groups: Collection[str] = (),
    quoting: str = "",
) -> None:
    """Queue an alert for each destination that takes it.

    `groups` are the reviewer groups that it is for, if it is not for everyone.

    `quoting` is the id of a session whose content it holds, if `path` does not lead to that session.
    """
    title, body = (
        without_markup(f"{project.name}: {title}", 250),
        f"{without_markup(text, 1000)}\n{public_address()}{path}",
    )
    for destination in project.destinations.all():
        if destination.takes(kind, groups):
            enqueue(project, Alert.name, str(destination.pk), title=title, body=body, quoting=quoting)


def alerts_of(project: Project) -> QuerySet[Message]:
    return project.outbox.filter(session_id="", kind=Alert.name)


def erase_alerts(project: Project, session_id: str) -> None:
    """Delete the unsent alerts that link to a session or quote it."""
    alerts = alerts_of(project).alias(body=KT("details__body"))
    alerts.filter(Q(body__contains=f"/{session_id}/") | Q(details__quoting=session_id)).delete()


def public_address() -> str:
    return settings.WATCHBILL_URL or settings.WATCHBILL_SERVED_AT


def send_due_alerts() -> None:
    send_due(Alert.task)


def send_alert(destination: Destination, title: str, body: str) -> bool:
    try:
        sent = deliver(decrypt(destination.sealed_url), title, body)
    except Refused:
        sent = False
    outcome = {"failing": not sent} | ({"last_sent_at": timezone.now()} if sent else {})
    Destination.objects.filter(pk=destination.pk).update(**outcome)
    return sent


def without_markup(text: str, length: int) -> str:
    return label(text, length).translate(_MARKUP_LOOKALIKES).replace("://", ":\u200b//")
