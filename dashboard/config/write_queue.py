"""Make SQLite's writers take turns.

SQLite keeps no queue. A waiting writer looks again every 100 ms, while an import takes the lock back within a
millisecond of each commit. So a writer holds the head of a queue until it has the lock, and the import joins behind it.
"""

import re
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

from django.conf import settings
from django.db import OperationalError
from django.db.backends.base.base import BaseDatabaseWrapper
from filelock import FileLock, Timeout

LOOK_AGAIN_MS = 2
# The queue only orders writers, so a suspended process at its head can safely be passed.
PASS_AFTER_SECONDS = 5
_WRITE = re.compile(r"\s*(BEGIN|INSERT|UPDATE|DELETE)\b")
_threads = threading.Lock()


@cache
def _processes() -> FileLock:
    return FileLock(settings.WATCHBILL_HOME / "writers.lock", thread_local=False)


def join(connection: BaseDatabaseWrapper, **_: Any) -> None:
    if connection.vendor == "sqlite" and _in_turn not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, _in_turn)


def _in_turn(execute: Callable[..., Any], sql: str, params: Any, many: bool, context: dict[str, Any]) -> Any:
    raw: sqlite3.Connection = context["connection"].connection
    if raw.in_transaction or many or not _WRITE.match(sql):
        return execute(sql, params, many, context)
    [(patience_ms,)] = raw.execute("PRAGMA busy_timeout")
    deadline = time.monotonic() + patience_ms / 1000
    with _head_of_queue(patience_ms / 1000):
        raw.execute(f"PRAGMA busy_timeout={LOOK_AGAIN_MS}")
        try:
            while True:
                try:
                    return execute(sql, params, many, context)
                except OperationalError as error:
                    busy = getattr(error.__cause__, "sqlite_errorname", "") in ("SQLITE_BUSY", "SQLITE_BUSY_RECOVERY")
                    if not busy or time.monotonic() > deadline:
                        raise
                    time.sleep(0.001)  # SQLite does not wait at all if this connection is in the middle of a read.
        finally:
            raw.execute(f"PRAGMA busy_timeout={patience_ms}")


@contextmanager
def _head_of_queue(seconds: float) -> Iterator[None]:
    with ExitStack() as held:
        if not _threads.acquire(timeout=seconds):
            raise OperationalError("database is locked")
        held.callback(_threads.release)
        with suppress(Timeout):
            held.enter_context(_processes().acquire(PASS_AFTER_SECONDS, poll_interval=LOOK_AGAIN_MS / 1000))
        yield
