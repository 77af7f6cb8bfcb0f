"""Decide when each session's saved state is read, and read it on background threads."""

import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

from watchbill_client._log import log
from watchbill_client._records import gap, now
from watchbill_client._saved_state import SavedState
from watchbill_client._service import Service, Unreadable

READERS = 8
MAX_SESSIONS = 1000
MAX_PAUSE = 30
MAX_UNSTREAMED_TURN = 3600


@dataclass(frozen=True)
class WaitTimes:
    """In seconds."""

    settle_time: float
    usage_wait: float
    delete_wait: float


@dataclass
class _Watch:
    session_id: str
    service: Service
    state: SavedState
    seen: bool = False
    """The application has used it, so it did exist."""
    stale: bool = True
    """Something has happened since the last whole reading began."""
    reading: bool = False
    since: float = field(default_factory=time.monotonic)
    due: float = 0
    not_before: float = 0
    delete_by: float | None = None

    @property
    def pending(self) -> bool:
        return self.stale or self.state.awaiting


class Follower:
    def __init__(self, put: Callable[[bytes], None], times: WaitTimes) -> None:
        self._put, self._times = put, times
        self._changed = threading.Condition()
        self._watches: dict[str, _Watch] = {}
        self._states: OrderedDict[str, SavedState] = OrderedDict()
        self._streams: Counter[str] = Counter()
        self._readers, self._closed = 0, False

    def follow(self, session_id: str, service: Service, ended_turn: str | None = None) -> None:
        with self._changed:
            watch = self._wake(session_id, service)
            watch.seen, watch.delete_by = True, None
            watch.state.seen_to_end = ended_turn or watch.state.seen_to_end

    def input_sent(self, session_id: str, service: Service) -> None:
        """Start polling a session that was given input, unless an open stream will tell when its turn ends."""
        with self._changed:
            if session_id not in self._streams:
                self.follow(session_id, service)

    def stream_opened(self, session_id: str) -> None:
        with self._changed:
            self._streams[session_id] += 1

    def stream_closed(self, session_id: str) -> None:
        with self._changed:
            self._streams[session_id] -= 1
            if self._streams[session_id] <= 0:
                del self._streams[session_id]

    def before_delete(self, session_id: str, service: Service, *, retry: bool) -> Callable[[], bool]:
        """Start a last reading, and return a test of whether the deletion may go ahead."""
        with self._changed:
            watch = self._wake(session_id, service)
            # The SDK's retries of one deletion share one wait.
            if not retry or watch.delete_by is None:
                watch.delete_by = time.monotonic() + self._times.delete_wait
            deadline = watch.delete_by
        return lambda: not (watch.pending and self._is_current(watch)) or time.monotonic() >= deadline

    def deleted(self, session_id: str) -> None:
        with self._changed:
            self._states.pop(session_id, None)
            if watch := self._watches.get(session_id):
                self._drop(watch, "the application deleted the session")

    def wait(self, timeout: float) -> bool:
        """Return whether every turn that has ended was read, with settled usage."""
        with self._changed:
            for watch in list(self._watches.values()):
                if watch.state.running or not watch.state.found:
                    self._wake(watch.session_id, watch.service)
            return self._changed.wait_for(lambda: not any(each.pending for each in self._watches.values()), timeout)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for watch in list(self._watches.values()):
                self._drop(watch, "the application stopped capturing")
            self._changed.notify_all()

    def _wake(self, session_id: str, service: Service) -> _Watch:
        state = self._states.pop(session_id, None) or SavedState(session_id, self._put, self._times.settle_time)
        watch = self._watches.get(session_id) or _Watch(session_id, service, state)
        watch.service, watch.stale, watch.due, watch.since = service, True, 0, time.monotonic()
        self._states[session_id] = watch.state
        if len(self._states) > MAX_SESSIONS:
            self._states.popitem(last=False)
        if not self._closed:
            self._watches[session_id] = watch
            if self._readers < min(READERS, len(self._watches)):
                threading.Thread(target=self._run, name="watchbill-reader", daemon=True).start()
                self._readers += 1
            self._changed.notify_all()
        return watch

    def _is_current(self, watch: _Watch) -> bool:
        return self._watches.get(watch.session_id) is watch

    def _run(self) -> None:
        while watch := self._next():
            was_running, failure = watch.state.running, None
            try:
                watch.state.read(watch.service)
            except Unreadable as error:
                failure = error
            except Exception:
                if not self._closed:
                    log.exception("The saved state of %s could not be read.", watch.session_id)
                failure = Unreadable("the client could not make sense of it", lasting=True)
            with self._changed:
                watch.reading = False
                if was_running and not watch.state.running:
                    watch.since = time.monotonic()
                if self._is_current(watch):
                    self._plan(watch, failure)
                self._changed.notify_all()

    def _next(self) -> _Watch | None:
        with self._changed:
            while not self._closed:
                clock = time.monotonic()
                idle = [(max(w.due, w.not_before), w) for w in list(self._watches.values()) if not w.reading]
                if ready := [watch for due, watch in idle if due <= clock]:
                    # The application is waiting for those that it is deleting.
                    watch = min(ready, key=lambda each: (each.delete_by is None, each.due))
                    watch.reading, watch.due = True, clock
                    return watch
                self._changed.wait(min(due for due, _ in idle) - clock if idle else None)
        return None

    def _plan(self, watch: _Watch, failure: Unreadable | None) -> None:
        clock, times, state = time.monotonic(), self._times, watch.state
        age, woken_meanwhile = clock - watch.since, watch.due == 0
        polling = state.running and watch.session_id not in self._streams
        overdue = age >= (MAX_UNSTREAMED_TURN if polling else times.usage_wait)
        pause = min(max(times.settle_time / 3, age / 4, 0.05), MAX_PAUSE)
        if failure and (failure.lasting or overdue):
            self._drop(watch, str(failure))
        elif failure:
            watch.due, watch.not_before = clock + pause, clock + failure.wait
        elif not woken_meanwhile:
            watch.stale = False
            if overdue:
                self._drop(watch, f"the client stopped waiting after {age:.0f} seconds")
                state.stop_awaiting()
            elif state.awaiting or polling:
                watch.due = clock + (min(pause, times.settle_time / 3 + 0.05) if watch.delete_by else pause)
            else:
                # Nobody waits for these last looks, which catch a late trace or revision.
                watch.due = clock + max(10 * times.settle_time, age, 1)

    def _drop(self, watch: _Watch, cause: str) -> None:
        del self._watches[watch.session_id]
        self._changed.notify_all()
        if (watch.pending or watch.state.running) and (watch.seen or watch.state.found):
            missing = "Token counts" if not (watch.stale or watch.state.running) else "Saved steps and token counts"
            reason = f"{missing} may be incomplete, as {cause}."
            log.warning("%s: %s", watch.session_id, reason)
            self._put(gap(watch.session_id, reason, None, now()))
