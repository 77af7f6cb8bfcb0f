"""Batch records on a background thread, and send them to Watchbill or to the spool."""

import random
import threading
import time
from collections import deque
from contextlib import suppress

from watchbill_client._log import log, log_errors
from watchbill_client._losses import Losses
from watchbill_client._server import Server, Unavailable
from watchbill_client._spool import Spool

MEMORY_BYTES = 64 * 2**20
BATCH_BYTES = 2**19
GAP_ALLOWANCE = 2**20
"""Room beyond the spool's limit, so that a full spool can still say what it dropped."""
LINGER, LINGER_WHILE_AWAY, IDLE_CHECK, MAX_BACK_OFF, BETWEEN_SPOOLED_GAPS = 0.1, 1, 5, 30, 60

QUEUE_FULL = "The client's queue in memory was full."
SPOOL_FULL = "Watchbill was unavailable, and the client's spool was full."
REFUSED = "Watchbill refused records that the client sent."


class Outbox:
    def __init__(self, server: Server, spool: Spool) -> None:
        self._server, self._spool, self._losses = server, spool, Losses()
        self._changed = threading.Condition()
        self._queue: deque[bytes] = deque()
        self._in_flight: list[bytes] = []
        self._gaps: list[bytes] = []
        self._bytes = self._flushes_asked = self._flushes_done = self._failures = 0
        self._retry_at = self._not_before = self._spool_gaps_at = 0.0
        self._started = self._closed = self._delivered = False
        self._warnings: set[str] = set()

    def start(self) -> None:
        with self._changed:
            if not self._started:
                threading.Thread(target=self._run, name="watchbill-sender", daemon=True).start()
                self._started = True

    def put(self, line: bytes) -> None:
        with self._changed:
            if self._closed:
                return
            if fits := self._bytes + len(line) <= MEMORY_BYTES:
                self._queue.append(line)
                self._bytes += len(line)
                if len(self._queue) == 1 or self._half_full():
                    self._changed.notify_all()
        if not fits:
            self._losses.add([line], QUEUE_FULL)
        self.start()

    def flush(self, timeout: float) -> bool:
        """Try once to send everything, and return whether Watchbill has it."""
        with self._changed:
            if self._closed:
                return self._delivered
            self.start()
            self._flushes_asked = ticket = self._flushes_asked + 1
            self._changed.notify_all()
            return self._changed.wait_for(lambda: self._flushes_done >= ticket, timeout) and self._delivered

    def close(self) -> None:
        """Spool what is left, with the batch being sent: the process may end before its reply."""
        with self._changed:
            self._closed = True
            left = [self._in_flight] if self._in_flight else []
            while self._queue:
                left.append(self._take())
            self._changed.notify_all()
        if lost := sum(len(batch) for batch in left if not self._store(batch)):
            log.error("%d records are lost: they could be neither sent to Watchbill nor spooled.", lost)
        self._store_gaps()

    def _run(self) -> None:
        self._spool.sweep()
        while not self._closed:
            ticket, delivered = self._flushes_asked, False
            with log_errors():
                delivered = self._deliver(hurry=ticket > self._flushes_done)
            with self._changed:
                self._flushes_done, self._delivered = ticket, delivered
                self._changed.notify_all()
                self._wait_for_work(delivered)
        self._server.close()

    def _wait_for_work(self, delivered: bool) -> None:
        def called() -> bool:
            return self._closed or self._flushes_asked > self._flushes_done

        if delivered:
            self._changed.wait_for(lambda: called() or self._queue, IDLE_CHECK)
        # A queue that is still crowded has nowhere to go, and must not make this loop spin.
        stuck = self._half_full() and not delivered
        linger = LINGER_WHILE_AWAY if self._failures else LINGER
        self._changed.wait_for(lambda: called() or (self._half_full() and not stuck), linger)

    def _deliver(self, *, hurry: bool) -> bool:
        sending = time.monotonic() >= (self._not_before if hurry else self._retry_at) and self._send_spool()
        remaining = len(self._queue)
        while remaining > 0 and not self._closed:
            with self._changed:
                batch = self._in_flight = self._take()
            remaining -= len(batch)
            # A slow server must not overflow the queue while the disk has room.
            if sending and self._half_full() and self._spill(batch):
                sending, kept = False, True
            else:
                sending = sending and self._send(batch) is None
                kept = sending or self._closed or self._store(batch)
            with self._changed:
                self._in_flight = []
                if not kept:
                    self._queue.extendleft(reversed(batch))
                    self._bytes += sum(map(len, batch))
                    return False
        if sending:
            return self._send_gaps()
        if self._losses and time.monotonic() >= self._spool_gaps_at:
            self._spool_gaps_at = time.monotonic() + BETWEEN_SPOOLED_GAPS
            self._store_gaps()
        return False

    def _take(self) -> list[bytes]:
        batch: list[bytes] = []
        size = 0
        while self._queue and (not batch or size + len(self._queue[0]) <= BATCH_BYTES):
            batch.append(self._queue.popleft())
            size += len(batch[-1])
        self._bytes -= size
        return batch

    def _half_full(self) -> bool:
        return self._bytes > MEMORY_BYTES // 2

    def _send_spool(self) -> bool:
        for batch in self._spool.batches():
            if self._closed:
                return False
            if not (lines := self._spool.read(batch)):
                continue
            if unavailable := self._send(lines):
                if unavailable.status == 500:  # The batch itself may be the cause, and must not block the others.
                    self._spool.postpone(batch)
                return False
            self._spool.remove(batch)
            if self._half_full():
                return False
        return True

    def _send_gaps(self) -> bool:
        self._gaps += self._losses.take()
        if self._gaps and self._send(self._gaps):
            self._store_gaps()
            return False
        self._gaps = []
        return True

    def _send(self, lines: list[bytes]) -> Unavailable | None:
        try:
            refused = self._server.post_events(lines)
        except Unavailable as unavailable:
            self._failures += 1
            back_off = min(2 ** min(self._failures - 1, 10), MAX_BACK_OFF) * random.uniform(0.5, 1)
            self._not_before = time.monotonic() + unavailable.wait
            self._retry_at = max(self._not_before, time.monotonic() + back_off)
            self._warn_once(f"Records for Watchbill are being kept for later, as {unavailable}.")
            return unavailable
        self._failures, self._retry_at = 0, 0
        self._warnings.clear()
        # A refused gap is not reported by another.
        self._losses.add([line for line in refused if b'"event": {"type": "watchbill.gap"' not in line], REFUSED)
        return None

    def _spill(self, batch: list[bytes]) -> bool:
        with suppress(OSError):
            return self._spool.add(batch)
        return False

    def _store(self, batch: list[bytes]) -> bool:
        """Return False if the batch is still the caller's to keep."""
        try:
            if not self._spool.add(batch):
                self._losses.add(batch, SPOOL_FULL)
        except OSError as error:
            self._warn_once(f"The spool {self._spool.folder} cannot be written: {error.strerror or error}.")
            return False
        return True

    def _store_gaps(self) -> None:
        gaps = self._gaps = self._gaps + self._losses.take()
        try:
            if gaps and self._spool.add(gaps, GAP_ALLOWANCE):
                self._gaps = []
        except OSError:
            self._warn_once("Gaps in the capture could not be spooled.")

    def _warn_once(self, message: str) -> None:
        """Log a warning once in each outage."""
        if message not in self._warnings:
            self._warnings.add(message)
            log.warning("%s", message)
