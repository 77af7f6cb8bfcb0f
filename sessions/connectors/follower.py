"""Follow every connected project. Any number of followers can run, and they share the sessions between them."""

import asyncio
import logging
import time
import uuid
from contextlib import suppress

from sessions.connectors.connections import remote_for, share_pause
from sessions.connectors.database import DatabaseThread
from sessions.connectors.discovery import Discovery
from sessions.connectors.leases import Leases
from sessions.connectors.models import Connection, Watch
from sessions.connectors.pace import Pace
from sessions.connectors.watcher import Watcher, WatcherContext
from sessions.connectors.writer import Writer
from sessions.infrastructure import sql
from sessions.infrastructure.async_tasks import cancel_all
from sessions.infrastructure.errors import Refused

MAX_STREAMS = 2000
# Taking a few at a time leaves some for the other followers.
CLAIMS_PER_TICK = 25
BACKFILLS_AT_ONCE = 8
logger = logging.getLogger(__name__)


async def follow(pace: Pace | None = None, *, only_upstreams: bool = False) -> None:
    """Follow every connection, until cancelled."""
    pace, store = pace or Pace(), DatabaseThread()
    leases = Leases(uuid.uuid4().hex, pace.lease)
    following: dict[int, asyncio.Task[None]] = {}
    try:
        while True:
            connections = await store.run(_connections, only_upstreams)
            await cancel_all([following.pop(pk) for pk in following.keys() - connections.keys()])
            for pk, connection in connections.items():
                if pk not in following or following[pk].done():
                    following[pk] = asyncio.create_task(_follow_project(connection, store, leases, pace))
            await asyncio.sleep(pace.tick * 2)
    finally:
        await cancel_all(list(following.values()))
        store.close()


def _connections(only_upstreams: bool) -> dict[int, Connection]:
    """An idle server asks twice a second, and plain SQL is much the cheaper way to learn that there is none."""
    if not sql.fetch(f"SELECT 1 FROM {Connection._meta.db_table} LIMIT 1"):
        return {}
    followed = Connection.objects.exclude(upstream="") if only_upstreams else Connection.objects.all()
    return followed.select_related("project").in_bulk()


async def _follow_project(connection: Connection, store: DatabaseThread, leases: Leases, pace: Pace) -> None:
    try:
        async with await asyncio.to_thread(remote_for, connection) as remote, asyncio.TaskGroup() as tasks:
            shared = WatcherContext(connection, remote, Writer(store, connection.project), store, leases, pace)
            tasks.create_task(shared.writer.run())
            if not connection.upstream:
                tasks.create_task(Discovery(connection, remote, store, leases, pace).run())
            await _Dispatcher(shared, tasks).run()
    except Refused as unreadable_key:
        problem = {"problem": Connection.Problem.KEY_REFUSED, "problem_detail": str(unreadable_key)}
        await store.run(Connection.objects.filter(pk=connection.pk).update, **problem)
    except Exception:
        logger.exception("Following %s failed, and will be restarted", connection.project.slug)
    finally:
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                await store.run(leases.release_all, connection)
    await asyncio.sleep(pace.after_error)


class _Dispatcher:
    """Claims the sessions that are due, and gives each a watcher."""

    def __init__(self, shared: WatcherContext, tasks: asyncio.TaskGroup) -> None:
        self.shared, self.tasks = shared, tasks
        self.watchers: dict[int, tuple[Watcher, asyncio.Task[None]]] = {}
        self._room = asyncio.Event()

    async def run(self) -> None:
        store, leases, pace, renewed_at = self.shared.store, self.shared.leases, self.shared.pace, 0.0
        while True:
            self.watchers = {pk: pair for pk, pair in self.watchers.items() if not pair[1].done()}
            self.shared.crowded = len(self.watchers) >= MAX_STREAMS
            if time.monotonic() - renewed_at > pace.lease / 4:
                renewed_at = time.monotonic()
                streaming = [pk for pk, (watcher, _) in self.watchers.items() if watcher.listener.open]
                held = await store.run(leases.renew, self.shared.connection, set(self.watchers), streaming)
                for lost in self.watchers.keys() - held:
                    self.watchers.pop(lost)[1].cancel()
            backfilling = sum(not watcher.watch.active for watcher, _ in self.watchers.values())
            read_requests, claimed = await store.run(
                self._claim, MAX_STREAMS - len(self.watchers), BACKFILLS_AT_ONCE - backfilling
            )
            for pk in self.watchers.keys() & read_requests:
                self.watchers[pk][0].request_read()
            for watch in claimed:
                watcher = Watcher(watch, self.shared)
                self.watchers[watch.pk] = watcher, (task := self.tasks.create_task(watcher.run()))
                task.add_done_callback(lambda _: self._room.set())
            with suppress(TimeoutError):
                async with asyncio.timeout(pace.tick):
                    await self._room.wait()
            self._room.clear()

    def _claim(self, stream_room: int, backfill_room: int) -> tuple[list[int], list[Watch]]:
        leases, connection = self.shared.leases, self.shared.connection
        current = (
            Connection.objects.filter(pk=connection.pk).values("problem", "traces_refused_at", "paused_until").first()
        )
        if current is None or current["problem"] == Connection.Problem.KEY_REFUSED:
            return [], []
        connection.traces_refused_at, connection.paused_until = current["traces_refused_at"], current["paused_until"]
        share_pause(connection, self.shared.remote)
        live = leases.claim_watches(connection, active=True, limit=min(stream_room, CLAIMS_PER_TICK))
        return leases.read_requests(connection), live + leases.claim_watches(
            connection, active=False, limit=backfill_room
        )
