"""How followers share the work: each holds connections and sessions by a lease that it must keep renewing."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from django.db.models import F, Q, QuerySet, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from sessions.connectors.models import Connection, Watch
from sessions.infrastructure.live import announce


class Leases:
    def __init__(self, owner: str, seconds: float) -> None:
        self.owner, self._length = owner, timedelta(seconds=seconds)

    def claim_connection(self, connection: Connection) -> bool:
        """Take or renew the lease on finding a connection's sessions."""
        free = Q(owner__in=["", self.owner]) | Q(lease_until__lt=timezone.now())
        return bool(Connection.objects.filter(free, pk=connection.pk).update(**self._held()))

    def claim_watches(self, connection: Connection, *, active: bool, limit: int) -> list[Watch]:
        now = timezone.now()
        abandoned = Q(owner__gt="", lease_until__lt=now) & ~Q(owner=self.owner)
        free = watches_of(connection).filter(Q(owner="", due_at__lte=now) | abandoned, active=active)
        wanted = list(free.order_by("due_at", "pk").values_list("pk", flat=True)[: max(0, limit)])
        if not wanted:
            return []
        free.filter(pk__in=wanted).update(due_at=None, **self._held())
        return list(self._watches().filter(pk__in=wanted))

    def read_requests(self, connection: Connection) -> list[int]:
        """Return the sessions that we hold and have been asked to read again."""
        due = watches_of(connection).filter(owner=self.owner, due_at__lte=timezone.now())
        return list(due.values_list("pk", flat=True))

    def clear_read_request(self, watch: Watch) -> None:
        """Clear a request to read.

        Call it just before the read that answers it, so that the request outlasts a watcher that is finishing.
        """
        self._watches().filter(pk=watch.pk).update(due_at=None)

    def renew(self, connection: Connection, watched: set[int], streaming: Collection[int]) -> set[int]:
        """Return the sessions that are still ours."""
        # A pass over the list can outlast its lease, above all while it waits out a `Retry-After`.
        Connection.objects.filter(pk=connection.pk, owner=self.owner).update(**self._held())
        ours = watches_of(connection).filter(owner=self.owner)
        held = set(ours.values_list("pk", flat=True))
        # A store error can hide a claim that was committed, or stop a release.
        if unwatched := held - watched:
            ours.filter(pk__in=unwatched).update(owner="", lease_until=None, due_at=timezone.now())
        if held:
            ours.update(**self._held())
        if streaming:
            ours.filter(pk__in=streaming).update(heard_at=timezone.now())
        return held - unwatched

    def note(self, watch: Watch, **changes: Any) -> None:
        self._watches().filter(pk=watch.pk).update(**changes)
        announce(watch.project_id, "capture", f"session/{watch.session_id}")

    def release(self, watch: Watch, due_at: datetime | None, **changes: Any) -> None:
        """Release the lease, but keep a request to read that came at the last moment."""
        self.note(watch, owner="", due_at=Coalesce(F("due_at"), Value(due_at)) if due_at else F("due_at"), **changes)

    def release_all(self, connection: Connection) -> None:
        watches_of(connection).filter(owner=self.owner).update(owner="", lease_until=None, due_at=timezone.now())
        Connection.objects.filter(pk=connection.pk, owner=self.owner).update(owner="")

    def _watches(self) -> QuerySet[Watch]:
        return Watch.objects.filter(owner=self.owner)

    def _held(self) -> dict[str, Any]:
        return {"owner": self.owner, "lease_until": timezone.now() + self._length}


def watches_of(connection: Connection) -> QuerySet[Watch]:
    return Watch.objects.filter(project=connection.project_id, upstream=connection.upstream)


def request_missing_traces(project_id: int) -> None:
    """Have the traces read that were passed over while their export was refused."""
    Watch.objects.filter(project=project_id, gone_at=None, progress__has_key="untraced_since").update(
        due_at=timezone.now()
    )


def request_read(project_id: int, session_id: str) -> None:
    """Have a session read now, whether or not it is known yet."""
    watch = Watch(project_id=project_id, session_id=session_id, due_at=timezone.now(), active=True)
    Watch.objects.bulk_create(
        [watch], update_conflicts=True, unique_fields=["project", "session_id"], update_fields=["due_at", "active"]
    )
