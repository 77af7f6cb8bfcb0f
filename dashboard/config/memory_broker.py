"""Kombu's in-memory broker, with a worker that sleeps until a task is sent where Kombu's would keep looking."""

from queue import Empty
from threading import Event
from typing import Any

from kombu.transport import memory

_sent = Event()


class Channel(memory.Channel):
    def _put(self, queue: str, message: Any, **options: Any) -> None:
        super()._put(queue, message, **options)
        _sent.set()


class Transport(memory.Transport):
    Channel = Channel

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        """There is one worker, which calls this again as soon as it returns."""
        assert self.cycle
        _sent.clear()
        try:
            self.cycle.get(self._deliver, timeout=timeout)
        except Empty:
            if not _sent.wait(timeout):
                raise TimeoutError from None
