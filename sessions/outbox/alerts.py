"""An alert is a row, written with the change that it reports and sent afterwards."""

from datetime import timedelta
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from sessions.access.models import Project
from sessions.domain.lenient import label
from sessions.infrastructure.encryption import decrypt, encrypt
from sessions.infrastructure.errors import Refused
from sessions.infrastructure.workers import wake_worker
from sessions.log.segments import log_administration
from sessions.outbox.models import Alert, Destination

if TYPE_CHECKING:
    from apprise import NotifyBase

MAX_ATTEMPTS = 8
FIRST_RETRY = timedelta(seconds=30)
# Apprise can also write to the server's own desktop and system log, and read templates from its disk.
SERVICES = ("slack", "workflow", "workflows", "msteams", "mailto", "mailtos", "discord", "pagerduty", "json", "jsons")
_FILE_OPTIONS = ("template", "pgpkey", "pgppub", "pgpprv")
# Chat services turn these into mentions, links and markup, and part of an alert can be an agent's words.
_INERT = str.maketrans({"<": "‹", ">": "›", "@": "＠", "[": "［", "]": "］", "`": "'", "&": "＆"})


@transaction.atomic
def add_destination(project: Project, name: str, url: str, *, by: str) -> Destination:
    service = str(_service(url).service_name)
    log_administration(project, "alerts.destination_added", by=by, name=name, service=service)
    return project.destinations.create(name=name, service=service, sealed_url=encrypt(url))


@transaction.atomic
def remove_destination(destination: Destination, *, by: str) -> None:
    log_administration(destination.project, "alerts.destination_removed", by=by, name=destination.name)
    destination.delete()


def raise_alert(project: Project, title: str, text: str, path: str) -> None:
    title, body = _inert(f"{project.name}: {title}", 250), f"{_inert(text, 1000)}\n{public_address()}{path}"
    if Alert.objects.bulk_create(
        Alert(destination=each, title=title, body=body) for each in project.destinations.all()
    ):
        wake_worker("sessions.tasks.send_alerts")


def public_address() -> str:
    return settings.WATCHBILL_URL or settings.WATCHBILL_SERVED_AT


def send_due_alerts() -> None:
    for alert in Alert.objects.filter(due_at__lte=timezone.now()).select_related("destination").order_by("pk"):
        row = Alert.objects.filter(pk=alert.pk)
        retry_at = timezone.now() + FIRST_RETRY * 2**alert.attempts
        if not row.filter(attempts=alert.attempts).update(attempts=F("attempts") + 1, due_at=retry_at):
            continue
        if send(alert.destination, alert.title, alert.body) or alert.attempts + 1 >= MAX_ATTEMPTS:
            row.delete()


def send(destination: Destination, title: str, body: str) -> bool:
    import apprise

    try:
        notifier = apprise.Apprise(_service(decrypt(destination.sealed_url)))
        sent = bool(notifier.notify(body, title, body_format=apprise.NotifyFormat.TEXT))
    except Refused:
        sent = False
    outcome = {"failing": not sent} | ({"last_sent_at": timezone.now()} if sent else {})
    Destination.objects.filter(pk=destination.pk).update(**outcome)
    return sent


def _inert(text: str, length: int) -> str:
    return label(text, length).translate(_INERT).replace("://", ":\u200b//")


def _service(url: str) -> "NotifyBase":
    import apprise  # Loading its plug-ins is slow, and most processes never need them.
    from apprise.plugins import url_to_dict

    parsed = url_to_dict(url) or {}
    allowed = parsed.get("schema") in SERVICES and not parsed.get("qsd", {}).keys() & set(_FILE_OPTIONS)
    service = (
        apprise.Apprise.instantiate(url, asset=apprise.AppriseAsset(app_id="Watchbill", image_url_mask=""))
        if allowed
        else None
    )
    if service is None:
        raise Refused("That is not an address for Slack, Teams, email, Discord, PagerDuty or a JSON webhook.")
    return service
