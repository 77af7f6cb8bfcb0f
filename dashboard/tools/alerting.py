"""Alert once when a group of failures is new, and once each time that it comes back."""

from datetime import datetime, timedelta

from django.urls import reverse
from django.utils import timezone

from sessions.access.models import Project
from sessions.domain.failures.occurrences import Failure
from sessions.domain.records import Channel, Origin
from sessions.ingest.rechecking import HISTORY_AFTER
from sessions.outbox.alerts import raise_alert
from sessions.outbox.destinations import is_routed
from sessions.outbox.models import AlertKind
from sessions.projections.hooks import Changed

ALERTS_AN_HOUR = 10
_LIVE_CHANNELS = (Channel.API, Channel.CONNECTION, Channel.GATEWAY)


def alert_of_failures(project: Project, batch: list[Changed], origin: Origin) -> None:
    if origin.channel not in _LIVE_CHANNELS:
        return
    since = timezone.now() - HISTORY_AFTER
    recent = [(failure, each.session.key) for each in batch for failure in each.failures if failure.at > since]
    latest = {pair[0].group: pair for pair in sorted(recent, key=lambda pair: pair[0].at)}
    if latest and is_routed(project, AlertKind.FAILURE):
        for _, (failure, session_id) in sorted(latest.items()):  # In one order, so that two batches cannot deadlock.
            if news := _claim(project, failure, since):
                _alert(project, failure, session_id, news)


def _claim(project: Project, failure: Failure, since: datetime) -> str:
    """Say what is news about it, to only one of those who ask."""
    triage = project.triage.filter(group=failure.group).first()
    through = triage.resolved_through if triage else None
    if (triage and triage.alerted_at) or (through and failure.at <= through):
        return ""
    if not through and project.failures.filter(group=failure.group, at__lte=since).exists():
        return ""
    project.triage.get_or_create(group=failure.group)
    unclaimed = project.triage.filter(group=failure.group, resolved_through=through, alerted_at=None)
    if not unclaimed.update(alerted_at=timezone.now()):
        return ""
    return "A resolved failure is back" if through else "A new failure"


def _alert(project: Project, failure: Failure, session_id: str, news: str) -> None:
    this_hour = timezone.now().replace(minute=0, second=0, microsecond=0)
    number = project.triage.filter(alerted_at__range=(this_hour, this_hour + timedelta(hours=1))).count()
    if number <= ALERTS_AN_HOUR:
        title = f"{news} in {failure.tool or 'a turn'}"
        address = reverse("failure", args=[project.slug, failure.group])
        raise_alert(project, title, failure.pattern, address, kind=AlertKind.FAILURE, quoting=session_id)
    elif number == ALERTS_AN_HOUR + 1:
        text = f"More than {ALERTS_AN_HOUR} have appeared this hour. The rest of the hour's are only on the page."
        address = reverse("failures", args=[project.slug])
        raise_alert(project, "Many kinds of failure", text, address, kind=AlertKind.FAILURE)
