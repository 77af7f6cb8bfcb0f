"""Whether capture is keeping up, and an alert when it is not."""

from dataclasses import dataclass

from django.db import transaction
from django.db.models import Count, Q
from django.urls import reverse
from django.utils import timezone

from sessions.access.models import Project
from sessions.connectors.leases import watches_of
from sessions.connectors.models import Connection
from sessions.infrastructure.live import announce
from sessions.outbox.alerts import raise_alert
from sessions.outbox.models import AlertKind

_NEXT_STEPS = {
    Connection.Problem.KEY_REFUSED: "Connect again with a working key. Capture then resumes where it stopped.",
    Connection.Problem.RATE_LIMITED: "Watchbill waits as long as OpenAI asks, then catches up by itself.",
    Connection.Problem.UNREACHABLE: "Check this server's network. Watchbill keeps trying, and catches up by itself.",
}


@dataclass
class Health:
    connection: Connection
    streaming: int
    backfilling: int
    awaiting: int
    unreadable: int

    @property
    def state(self) -> str:
        if self.connection.stalled:
            return "stalled"
        if self.connection.problem:
            return "delayed"
        return "backfilling" if self.backfilling or not self.connection.history_listed else "live"

    @property
    def trouble(self) -> str:
        """What is wrong and what to do, or nothing."""
        if self.connection.problem:
            return f"{self.connection.problem_detail} {_NEXT_STEPS[Connection.Problem(self.connection.problem)]}"
        if self.connection.stalled:
            return "Nothing is following the project. Start `watchbill serve`, or with Redis, `watchbill follow`."
        return ""


def capture_health(project: Project) -> Health | None:
    connection = project.connections.filter(upstream="").first()
    if connection is None:
        return None
    busy = watches_of(connection).filter(Q(owner__gt="") | Q(due_at__isnull=False))
    counts = busy.aggregate(
        streaming=Count("pk", filter=Q(heard_at__isnull=False, lease_until__gt=timezone.now())),
        backfilling=Count("pk", filter=Q(progress={}, problem="")),
        awaiting=Count("pk", filter=~Q(awaiting=[])),
        unreadable=Count("pk", filter=~Q(problem="")),
    )
    return Health(connection, **counts)


def announce_stalls() -> None:
    """Raise one alert when capture stalls, and one when it resumes."""
    for connection in Connection.objects.filter(upstream="").select_related("project"):
        project, stalled = connection.project, connection.stalled
        if stalled == connection.stall_announced:
            continue
        with transaction.atomic():
            if Connection.objects.filter(pk=connection.pk, stall_announced=not stalled).update(stall_announced=stalled):
                trouble = Health(connection, 0, 0, 0, 0).trouble if stalled else "What was missed is being read now."
                title = f"Capture has {'stalled' if stalled else 'resumed'}"
                raise_alert(project, title, trouble, reverse("overview", args=[project.slug]), kind=AlertKind.CAPTURE)
                announce(project.pk, "capture")
