"""Look after one session for as long as it is active: its stream, and the reads that fill in around it."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from sessions.connectors.database import DatabaseThread
from sessions.connectors.discovery import ACTIVE
from sessions.connectors.leases import Leases, request_missing_traces
from sessions.connectors.listener import Listener
from sessions.connectors.models import Connection, Watch
from sessions.connectors.pace import Pace
from sessions.connectors.remote import Remote, RemoteError
from sessions.connectors.saved_state import TRACES_REFUSED, SavedState, SessionGone
from sessions.connectors.writer import Writer
from sessions.domain.exact_json import Json
from sessions.domain.lenient import text, whole_number
from sessions.infrastructure.live import announce
from sessions.projections.models import Turn

TRY_TRACES_AGAIN_AFTER = timedelta(hours=1)
# A session that is stuck is read again after this share of the time for which it has been quiet.
_BACK_OFF = 0.1
_READ_AFTER_EVENTS = (
    "turn.completed",
    "turn.failed",
    "turn.cancelled",
    "subagent.created",
    "subagent.active",
    "subagent.closed",
)
logger = logging.getLogger(__name__)


@dataclass
class WatcherContext:
    """What all the watchers of one connection have in common."""

    connection: Connection
    remote: Remote
    writer: Writer
    store: DatabaseThread
    leases: Leases
    pace: Pace
    crowded: bool = False


class Watcher:
    def __init__(self, watch: Watch, shared: WatcherContext) -> None:
        self.watch, self.shared, self.pace = watch, shared, shared.pace
        self.saved = SavedState(watch.session_id, watch.progress, shared.remote, shared.writer, shared.pace)
        heard_at = watch.heard_at.timestamp() if watch.heard_at else None
        self.listener = Listener(watch.session_id, shared.remote, shared.writer, heard_at)
        self._wake = asyncio.Event()
        self._read_requested = False
        self._listening: asyncio.Task[None] | None = None
        self._missed_events = True
        # The gateway asks for a read as it passes input on, which can be before the session looks active.
        self._last_event_at = time.time() if watch.upstream and watch.active else 0.0
        self._turns_heard_starting: set[str] = set()

    def request_read(self) -> None:
        self._read_requested = True
        self._last_event_at = time.time() if self.watch.upstream else self._last_event_at
        self._wake.set()

    async def run(self) -> None:
        wait: float | None = None
        outcome: Json = {"heard_at": None, "active": False}
        try:
            wait = await self._follow()
            self.listener.close_gap()
        except SessionGone:
            if not self.listener.ever_opened:  # Otherwise it was the deletion that ended the stream.
                self.listener.close_gap()
            outcome |= {
                "gone_at": timezone.now(),
                "awaiting": self.saved.awaiting if self.saved.session else self.watch.awaiting,
            }
        except Exception as error:
            if not isinstance(error, RemoteError):
                logger.exception("Reading %s failed", self.watch.session_id)
            passing = isinstance(error, RemoteError) and (error.temporary or error.status == 401)
            wait = self.pace.after_error if passing else self._backed_off(self.pace.after_error * 30)
            outcome = {"problem": str(error) if isinstance(error, RemoteError) else "Watchbill could not read it."}
        finally:
            if self._listening:
                self._listening.cancel()
        await self.shared.writer.wait_until_projected(self.watch.session_id)
        due_at = None if wait is None else timezone.now() + timedelta(seconds=wait)
        await self.shared.store.run(self.shared.leases.release, self.watch, due_at, **outcome)

    async def _follow(self) -> float | None:
        """Return when to read the session next, if ever, once there is no reason to keep its stream open."""
        if self.watch.active or self.watch.heard_at:
            await self._subscribe()
        while True:
            self._wake.clear()
            try:
                await self._read()
            except RemoteError as error:
                # A read can be repeated, but what the stream carries meanwhile cannot.
                if error.status == 401 or not self.listener.open or (self.saved.session and not self._needs_stream()):
                    raise
                self._missed_events = True
                await self._note(problem=str(error), active=True)
                wait: float | None = self.pace.after_error if error.temporary else None
            else:
                wait = self.saved.next_read_in()
                if not self._needs_stream():
                    return wait and self._wait_without_stream(wait)
            longest = min(self.pace.check, self.pace.linger) if self.listener.open else self.pace.poll
            with suppress(TimeoutError):
                async with asyncio.timeout(min(wait or longest, longest)):
                    await self._wake.wait()
            await asyncio.sleep(self.pace.tick)  # Requests to read come in bursts.

    def _wait_without_stream(self, wait: float) -> float:
        if not self.saved.running:
            return wait
        settling = set(self.saved.awaiting) - {"subagents"}
        return max(wait, self.pace.check if settling else self._backed_off(self.pace.check))

    def _backed_off(self, least: float) -> float:
        """Return a wait that grows while the session is quiet.

        Each read is logged, so a turn that never ends or a list that is always refused must not be read forever.
        """
        return max(least, self._quiet_for() * _BACK_OFF) if self.saved.session.get("last_active_at") else least

    async def _read(self) -> None:
        if self._read_requested:
            self._read_requested = False
            await self.shared.store.run(self.shared.leases.clear_read_request, self.watch)
        await self.saved.read_session()
        if self._needs_stream() and not self._listening:
            await self._subscribe()
            await self.saved.read_session()
        await self._read_work()

    async def _subscribe(self) -> None:
        """Open the stream before reading, so that nothing falls between the read and the stream."""
        self._listening = asyncio.create_task(self.listener.run(self._on_event, self._stream_changed))
        with suppress(TimeoutError):
            async with asyncio.timeout(self.pace.poll):
                await self.listener.tried.wait()

    async def _read_work(self) -> None:
        refused_at = self.shared.connection.traces_refused_at
        traces = refused_at is None or timezone.now() - refused_at > TRY_TRACES_AGAIN_AFTER
        missed, self._missed_events = self._missed_events or not self.listener.open, False
        try:
            await self.saved.read_work(running_items=missed, traces=traces)
        except RemoteError as error:
            if error.status == 404:
                await self.saved.read_session()
            raise
        await self._record_late_start()
        problem = self.saved.trace_problem
        if problem and problem.status in TRACES_REFUSED:
            await self.saved.read_session()  # A deleted session gives a 404 too.
            await self.shared.store.run(self._note_traces_refused, timezone.now())
        elif refused_at and self.saved.traces_exported:
            await self.shared.store.run(self._note_traces_refused, None)
        await self._note(
            progress=self.saved.progress,
            awaiting=self.saved.awaiting,
            problem=f"Its trace could not be exported. {problem}" if problem and problem.status == 400 else "",
            active=bool(self._listening),
            gone_at=None,
        )

    async def _note(self, **state: object) -> None:
        if self.listener.open and self.watch.heard_at is None:
            state["heard_at"] = timezone.now()
        if any(getattr(self.watch, name) != value for name, value in state.items()):
            vars(self.watch).update(state)
            await self.shared.store.run(self.shared.leases.note, self.watch, **state)

    @transaction.atomic
    def _note_traces_refused(self, at: datetime | None) -> None:
        connection = self.shared.connection
        connection.traces_refused_at = at
        Connection.objects.filter(pk=connection.pk).update(traces_refused_at=at)
        if at is None:
            request_missing_traces(connection.project_id)
        announce(connection.project_id, "capture")

    async def _record_late_start(self) -> None:
        opened_at, self.listener.first_opened_at = self.listener.first_opened_at, 0
        if opened_at and self.watch.upstream:  # The gateway records the stream that it relays.
            turns = Turn.objects.filter(session__project=self.watch.project_id, session__key=self.watch.session_id)
            relayed = turns.filter(key__in=list(self.saved.running), streamed=True).values_list("key", flat=True)
            await self.shared.store.run(self._turns_heard_starting.update, relayed)
        for key, turn in self.saved.running.items() if opened_at else ():
            if opened_at and not turn.owner and key not in self._turns_heard_starting and turn.created_at <= opened_at:
                self.listener.record_gap(
                    "The turn began before Watchbill found the session.", turn.created_at, opened_at
                )

    def _needs_stream(self) -> bool:
        session = self.saved.session
        if session.get("status") in ACTIVE:
            return True
        recent = self._quiet_for() < (0 if self.shared.crowded else self.pace.linger)
        return recent and session.get("status") not in ("failed", "expired")

    def _quiet_for(self) -> float:
        return time.time() - max(
            self._last_event_at, whole_number(self.saved.session.get("last_active_at"), 2**40) or 0
        )

    def _on_event(self, event: Json) -> None:
        self._last_event_at = time.time()
        kind = text(event.get("type")).removeprefix("agent.session.")
        if "session" in event:
            self.saved.forget_session()
        if kind == "turn.created":
            self._turns_heard_starting.add(text(event.get("turn_id")))
        if kind in _READ_AFTER_EVENTS:
            self._wake.set()

    def _stream_changed(self) -> None:
        self._missed_events = True
        self._wake.set()
