"""Count dropped records, to report them as one gap for each session and cause."""

import threading
from collections.abc import Iterable

from watchbill_client._log import log
from watchbill_client._records import envelope_fields, gap


class Losses:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._counts: dict[tuple[str, str], tuple[int, int, int]] = {}

    def __bool__(self) -> bool:
        return bool(self._counts)

    def add(self, lines: Iterable[bytes], reason: str) -> None:
        for about in filter(None, map(envelope_fields, lines)):
            key, at = (about.get("session_id") or about["response_id"], reason), about["at"]
            with self._lock:
                start, end, count = self._counts.get(key, (at, at, 0))
                self._counts[key] = min(start, at), max(end, at), count + 1
            if not count:
                log.warning("Records of %s were dropped. %s", *key)

    def take(self) -> list[bytes]:
        with self._lock:
            counts, self._counts = self._counts, {}
        return [gap(session_id, reason, *span) for (session_id, reason), span in counts.items()]
