"""The background machinery of one `Watchbill`, through forks and to the end of the process."""

import atexit
import os
import time
from collections.abc import Callable

from watchbill_client._chains import Chains
from watchbill_client._follower import Follower, WaitTimes
from watchbill_client._log import log_errors
from watchbill_client._omitted_details import OmittedDetails
from watchbill_client._outbox import Outbox
from watchbill_client._server import Server
from watchbill_client._service import Connections
from watchbill_client._spool import Spool

_open: set["Recorder"] = set()


class Recorder:
    def __init__(self, url: str, key: str, spool: Spool, times: WaitTimes, exit_wait: float) -> None:
        self._url, self._key, self._spool, self._times = url, key, spool, times
        self.exit_wait, self.closed, self._delivered = exit_wait, False, False
        self.traced: Callable[[], OmittedDetails | None] = lambda: None
        """Set if the tracing processor reports the model call that is being made."""
        self.renew()
        self.server.prepare()
        self._outbox.start()
        _open.add(self)

    def renew(self) -> None:
        """Make the background parts afresh.

        A forked child has none of the threads, and must leave the parent's locks, sockets and records alone.
        """
        self.server = Server(self._url, self._key)
        self._outbox = Outbox(self.server, self._spool)
        self.follower = Follower(self.put, self._times)
        self.connections = Connections()
        self.chains = Chains()

    def put(self, line: bytes) -> None:
        with log_errors():
            self._outbox.put(line)

    def flush(self, timeout: float, *, closing: bool = False) -> bool:
        if self.closed:
            return self._delivered
        deadline = time.monotonic() + timeout
        with log_errors():
            # Some of the time is kept for sending what was read.
            read = self.follower.wait(timeout - min(timeout / 4, 2))
            if closing:
                self.follower.close()
            return self._outbox.flush(max(deadline - time.monotonic(), 0)) and read
        return False

    def close(self, timeout: float) -> bool:
        if not self.closed:
            try:
                self._delivered = self.flush(timeout, closing=True)
            finally:  # Also after Ctrl-C, so that what was captured is spooled.
                self.closed = True
                _open.discard(self)
                with log_errors():
                    self.follower.close()
                    self._outbox.close()
                    self.connections.close()
        return self._delivered


@atexit.register
def _close_all() -> None:
    start = time.monotonic()
    for recorder in list(_open):
        recorder.close(max(start + recorder.exit_wait - time.monotonic(), min(recorder.exit_wait, 1)))


def _renew_all() -> None:
    for recorder in _open:
        recorder.renew()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_all)
