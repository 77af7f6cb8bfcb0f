"""Find a project's sessions. The list cannot be filtered by status or by change, so two passes share the job:
a quick one over the newest sessions, and a slow one that goes round all the others a page at a time."""

import asyncio
import time

from django.db import transaction
from django.utils import timezone

from sessions.connectors.database import DatabaseThread
from sessions.connectors.leases import Leases
from sessions.connectors.models import Connection, Watch
from sessions.connectors.pace import Pace
from sessions.connectors.remote import PAGE_SIZE, Remote, RemoteError
from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.lenient import digest, text, whole_number
from sessions.domain.records import SESSION_ID
from sessions.infrastructure.live import announce

ACTIVE = ("in_progress", "requires_action")
# A session can reach the list a little after others that were made later.
_OVERLAP_SECONDS = 5
_HISTORY_PAGES_PER_PASS = 5


class Discovery:
    def __init__(
        self, connection: Connection, remote: Remote, store: DatabaseThread, leases: Leases, pace: Pace
    ) -> None:
        self.connection, self.remote, self.store, self.leases, self.pace = connection, remote, store, leases, pace
        self._scanned_at = 0.0

    async def run(self) -> None:
        while True:
            wait = self.pace.discovery
            if current := await self.store.run(self._claim):
                self.connection = current
                try:
                    await self._read_newest()
                    await self._scan()
                except RemoteError as error:
                    await self._save(problem=_problem(error), problem_detail=str(error))
                    wait = self.pace.after_error
                else:
                    await self._save(problem="", problem_detail="", checked_at=timezone.now())
            await asyncio.sleep(wait)

    def _claim(self) -> Connection | None:
        held = self.leases.claim_connection(self.connection)
        return Connection.objects.filter(pk=self.connection.pk).first() if held else None

    async def _read_newest(self) -> None:
        known = newest = self.connection.newest_created_at
        async for page in self.remote.pages(self.remote.sessions.list, order="desc"):
            await self.store.run(self._mark_due, page.objects)
            created = [_time(session, "created_at") for session in page.objects]
            newest = max([newest, *created])
            if not known or min(created, default=0) < known - _OVERLAP_SECONDS:
                break
        if newest != known:
            await self._save(newest_created_at=newest)

    async def _scan(self) -> None:
        """Read the next pages of the slow pass.

        The first time round, this is the backfill, and goes as fast as it can.
        """
        connection = self.connection
        if connection.history_listed and time.monotonic() - self._scanned_at < self.pace.scan:
            return
        self._scanned_at = time.monotonic()
        for _ in range(_HISTORY_PAGES_PER_PASS):
            after: Json = {"after": connection.scan_cursor} if connection.scan_cursor else {}
            try:
                page = await self.remote.call(self.remote.sessions.list, order="desc", limit=PAGE_SIZE, **after)
            except RemoteError as error:
                if not after or error.status not in (400, 404):
                    raise
                await self._save(scan_cursor="")  # The session that the cursor named has been deleted.
                return
            await self.store.run(self._mark_due, page.objects)
            past_since = any(_time(session, "created_at") < self._since for session in page.objects)
            listed = connection.history_listed or past_since or not page.next_cursor
            await self._save(scan_cursor=page.next_cursor, history_listed=listed)
            if listed:
                return

    @property
    def _since(self) -> float:
        return self.connection.since.timestamp() if self.connection.since else 0

    def _mark_due(self, listed: list[Json]) -> None:
        """Mark as due each session that is new, or that looks different from last time."""
        sessions = {each["id"]: each for each in listed if SESSION_ID.fullmatch(text(each.get("id")))}
        watches = Watch.objects.filter(project=self.connection.project_id, session_id__in=sessions)
        known = dict(watches.filter(gone_at=None).values_list("session_id", "listed_as"))
        if orphans := watches.exclude(upstream__in=self.connection.project.connections.values("upstream")):
            orphans.update(upstream="", due_at=timezone.now())  # They came through an upstream that has been removed.
        changed = []
        for key, session in sessions.items():
            last_active = max(_time(session, "last_active_at"), _time(session, "created_at"))
            running = session.get("status") in ACTIVE
            look = digest(
                exact_json.canonical([session.get(name) for name in ("status", "last_active_at", "usage")])
            ).hex()
            if known.get(key) != look and (running or key in known or last_active >= self._since):
                active = running or time.time() - last_active < self.pace.linger
                changed.append(
                    Watch(
                        project_id=self.connection.project_id,
                        session_id=key,
                        listed_as=look,
                        active=active,
                        due_at=timezone.now(),
                    )
                )
        if changed:
            columns = ["listed_as", "active", "due_at", "gone_at"]
            Watch.objects.bulk_create(
                changed, update_conflicts=True, unique_fields=["project", "session_id"], update_fields=columns
            )

    async def _save(self, **changes: object) -> None:
        changes = {name: value for name, value in changes.items() if getattr(self.connection, name) != value}
        shown = changes.keys() & {"problem", "history_listed"} or ("checked_at" in changes and self.connection.stalled)

        @transaction.atomic
        def save() -> None:
            Connection.objects.filter(pk=self.connection.pk).update(**changes)
            if shown or self.connection.checked_at is None:
                announce(self.connection.project_id, "capture")

        if changes:
            await self.store.run(save)
            vars(self.connection).update(changes)


def _time(session: Json, name: str) -> int:
    return whole_number(session.get(name), 2**40) or 0


def _problem(error: RemoteError) -> str:
    if error.status in (401, 403):
        return Connection.Problem.KEY_REFUSED
    return Connection.Problem.RATE_LIMITED if error.status == 429 else Connection.Problem.UNREACHABLE
