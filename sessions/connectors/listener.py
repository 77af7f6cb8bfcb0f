"""Keep one session's event stream open. It has no replay, so every break in it is recorded as a gap."""

import asyncio
import re
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from io import BufferedReader, BytesIO

from sessions.connectors.remote import Remote, RemoteError
from sessions.connectors.writer import Writer
from sessions.domain import limits
from sessions.domain.exact_json import Json
from sessions.formats.reader import Refusal, read_objects

FIRST_RETRY_SECONDS = 0.1
MAX_RETRY_SECONDS = 30
STEADY_SECONDS = 10
# Reading stops while this many of a session's records wait for the store, which bounds memory in an outage.
MAX_UNCOMMITTED = 500
_END_OF_EVENT = re.compile(rb"\n\r?\n")


class Listener:
    def __init__(self, session_id: str, remote: Remote, writer: Writer, heard_at: float | None) -> None:
        self.id, self.remote, self.writer = session_id, remote, writer
        self.heard_at, self.open = heard_at, False
        self.first_opened_at: float | None = None
        self.ever_opened = False
        self.tried = asyncio.Event()
        self._reason = "Watchbill was not following the session."

    async def run(self, on_event: Callable[[Json], None], on_change: Callable[[], None]) -> None:
        """Read the stream, and reconnect whenever it ends.

        `on_change` is called when the stream opens or ends. The saved state must then make up the loss.
        """
        retry = FIRST_RETRY_SECONDS
        while True:
            began = time.monotonic()
            with suppress(RemoteError):
                async with self.remote.stream(self.id) as chunks:
                    self._opened()
                    on_change()
                    await self._read(chunks, on_event)
            if self.open:
                self.open, self.heard_at, self._reason = False, time.time(), "The event stream was disconnected."
                on_change()
            self.tried.set()
            retry = (
                FIRST_RETRY_SECONDS if time.monotonic() - began > STEADY_SECONDS else min(retry * 2, MAX_RETRY_SECONDS)
            )
            await asyncio.sleep(retry)

    def record_gap(self, reason: str, start: float, end: float) -> None:
        span = {"from": round(start * 1000), "to": round(end * 1000)}
        gap = {"type": "watchbill.gap", "event_id": f"gap_{uuid.uuid4().hex}", "reason": reason, **span}
        self.writer.add(self.id, time.time(), gap)

    def close_gap(self) -> None:
        if self.heard_at and not self.open:
            self.record_gap(self._reason, self.heard_at, time.time())
        self.heard_at = None

    def _opened(self) -> None:
        if self.heard_at is None and self.first_opened_at is None:
            self.first_opened_at = time.time()
        self.close_gap()
        self.open = self.ever_opened = True
        self.tried.set()

    async def _read(self, chunks: AsyncIterator[bytes], on_event: Callable[[Json], None]) -> None:
        pending = bytearray()
        async for chunk in chunks:
            now, searched = time.time(), max(0, len(pending) - 2)
            pending += chunk
            ends = [found.end() for found in _END_OF_EVENT.finditer(pending, searched)]
            if len(pending) > 2 * limits.RECORD_BYTES:
                return
            if not ends:
                continue
            complete, pending = bytes(pending[: ends[-1]]), pending[ends[-1] :]
            for order, found in enumerate(read_objects(BufferedReader(BytesIO(complete)))):
                if isinstance(found, Refusal):
                    self.record_gap(f"An event could not be read. {found.reason}", now, now)
                else:
                    # Events that came in one chunk keep their order by a microsecond each.
                    self.writer.add(self.id, now + order / 10**6, found.value)
                    on_event(found.value)
            await self.writer.wait(self.id, down_to=MAX_UNCOMMITTED)
