"""Commit what a follower reads, in batches."""

import asyncio
import logging
import time
from collections import defaultdict
from contextlib import suppress
from itertools import islice

from sessions.access.models import Project
from sessions.connectors.database import DatabaseThread
from sessions.domain.exact_json import Json
from sessions.domain.records import Channel, Origin, Record
from sessions.formats import agents_api
from sessions.formats.envelopes import unwrap
from sessions.formats.reader import Found, Refusal
from sessions.ingest.storing import ingest
from sessions.projections.locking import project_waiting
from sessions.projections.projector import refresh_settings

ORIGIN = Origin(Channel.CONNECTION, "OpenAI")
SESSIONS_PER_COMMIT = 10
RECORDS_PER_SESSION = 500
PROJECTION_SECONDS = 0.1

logger = logging.getLogger(__name__)


class Writer:
    """Commits a project's records as soon as it can. Those that arrive during one commit share the next.

    It does not wait for them to be projected: that happens at most every `PROJECTION_SECONDS`, for all that came.
    """

    def __init__(self, store: DatabaseThread, project: Project) -> None:
        self._store, self._project = store, project
        self._waiting: defaultdict[str, list[Record]] = defaultdict(list)
        self._uncommitted: defaultdict[str, int] = defaultdict(int)
        self._projected_at, self._behind = 0.0, False
        self._arrived, self._committed = asyncio.Event(), asyncio.Condition()

    def add(self, session_id: str, at: float, body: Json, **envelope: object) -> None:
        found = Found(0, {"at": round(at * 10**6), "session_id": session_id, "event": body, **envelope}, 0)
        for each in unwrap(found, otherwise=agents_api.FORMAT):
            if isinstance(each, Refusal):
                logger.warning("A record of %s was refused: %s", session_id, each.reason)
            else:
                self._waiting[session_id].append(each.record)
                self._uncommitted[session_id] += 1
                self._arrived.set()

    async def wait(self, session_id: str, *, down_to: int = 0) -> None:
        """Return once no more than this many of a session's records are still to be committed."""
        async with self._committed:
            await self._committed.wait_for(lambda: self._uncommitted.get(session_id, 0) <= down_to)

    async def wait_until_projected(self, session_id: str) -> None:
        """Wait until a session's pages show all its records, as they must before anything says it was read."""
        await self.wait(session_id)
        if self._behind:
            await self._store.run(project_waiting, self._project)

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._until_projection() if self._behind else None):
                    await self._arrived.wait()
            self._arrived.clear()
            if self._behind and not self._until_projection():
                await self._store.run(self._project_what_waits)
                self._projected_at, self._behind = time.monotonic(), False
            if self._waiting:
                await self._commit({key: self._take(key) for key in list(islice(self._waiting, SESSIONS_PER_COMMIT))})
            if self._waiting:
                self._arrived.set()

    def _project_what_waits(self) -> None:
        refresh_settings(self._project)
        project_waiting(self._project)

    def _until_projection(self) -> float:
        return max(0, self._projected_at + PROJECTION_SECONDS - time.monotonic())

    def _take(self, session_id: str) -> list[Record]:
        records = self._waiting.pop(session_id)
        if rest := records[RECORDS_PER_SESSION:]:
            self._waiting[session_id] = rest  # At the back of the queue.
        return records[:RECORDS_PER_SESSION]

    async def _commit(self, batch: dict[str, list[Record]]) -> None:
        deferred = bool(self._until_projection())
        outcomes = await self._store.run(ingest, self._project, batch, ORIGIN, deferred=deferred)
        self._behind |= any(each.behind for each in outcomes.values())
        if not deferred:
            self._projected_at = time.monotonic()
        for session_id, records in batch.items():
            self._uncommitted[session_id] -= len(records)
            if not self._uncommitted[session_id]:
                del self._uncommitted[session_id]
        async with self._committed:
            self._committed.notify_all()
