"""Send hints to Redis from a thread of their own, so that no writer waits for it. Any of them can be lost."""

import logging
import threading
from collections.abc import Callable, Hashable

MAX_WAITING = 1000
logger = logging.getLogger(__name__)

_waiting: dict[Hashable, Callable[[], object]] = {}
_lock = threading.Lock()
_thread: threading.Thread | None = None


def send_soon(hint: Hashable, send: Callable[[], object]) -> None:
    """Equal hints that are waiting together are sent once."""
    global _thread
    with _lock:
        if len(_waiting) < MAX_WAITING:
            _waiting[hint] = send
        if _thread is None:
            # Not an executor's thread, which would keep the process from ending while Redis is stalled.
            (thread := threading.Thread(target=_send_waiting, name="courier", daemon=True)).start()
            _thread = thread


def finish(seconds: float = 1) -> None:
    """Give what is waiting a moment to go, before the process ends."""
    if thread := _thread:
        thread.join(seconds)


def _send_waiting() -> None:
    global _thread
    warned = False
    while True:
        with _lock:
            if not _waiting:
                _thread = None
                return
            send = _waiting.pop(next(iter(_waiting)))
        try:
            send()
        except Exception as error:
            if not warned:
                logger.warning("Redis was not told of a change (%s). The change is stored.", type(error).__name__)
            warned = True
