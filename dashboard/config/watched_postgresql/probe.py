"""Find out whether PostgreSQL is there, by opening a new connection. A process asks once for all of its threads."""

import math
import threading
import time
from typing import Any

import psycopg
from psycopg.errors import ConnectionTimeout

ANSWER_WITHIN_SECONDS = 3
FRESH_FOR_SECONDS = 0.5
# A failure to connect carries no SQLSTATE. These come from a server that is up, and has no place to spare.
_OUT_OF_SLOTS = ("too many", "connection slots")


class ConnectionProbe:
    def __init__(self) -> None:
        self.parameters: dict[str, Any] = {}
        self._lock, self._looked_at, self._problem = threading.Lock(), -math.inf, ""
        self.stalled = False
        """True from when the server leaves a new connection unanswered until it answers or refuses one."""

    def problem(self) -> str:
        """Why the server cannot be reached, or nothing if it can."""
        with self._lock:
            if not self.stalled and time.monotonic() - self._looked_at > FRESH_FOR_SECONDS:
                self._look()
                if self.stalled:
                    threading.Thread(target=self._await_return, name="probe", daemon=True).start()
            return self._problem

    def _await_return(self) -> None:
        while self.stalled:
            self._look()

    def _look(self) -> None:
        parameters: dict[str, Any] = self.parameters | {"connect_timeout": ANSWER_WITHIN_SECONDS}
        # libpq's ping would do, but psycopg holds the interpreter's lock for as long as it takes.
        try:
            psycopg.connect(**parameters).close()
        except psycopg.OperationalError as error:
            problem = "" if any(words in str(error) for words in _OUT_OF_SLOTS) else str(error)
            stalled = isinstance(error, ConnectionTimeout)
        else:
            problem, stalled = "", False
        self._problem, self._looked_at, self.stalled = problem, time.monotonic(), stalled
