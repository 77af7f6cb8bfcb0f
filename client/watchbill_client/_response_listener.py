"""Turn a reply of the Responses API, whole or streamed, into records."""

import json
from collections.abc import Callable

from watchbill_client._chains import Chains
from watchbill_client._records import Json, envelope, gap, mapping, now, parse
from watchbill_client._secrets import without_secrets
from watchbill_client._sse import EventSplitter

CLOSED_EARLY = "The application's stream closed before the response ended, so its later events and usage were not seen."
_OBJECTS = ("response", "response.compaction")
_UNDER_WAY = ("queued", "in_progress")


class ResponseListener:
    def __init__(
        self,
        put: Callable[[bytes], None],
        chains: Chains,
        *,
        request: bytes,
        sent_at: int,
        name: str,
        response_id: str,
        streamed: bool,
    ) -> None:
        """A call that makes a response has a `request`, and one that reads a response has its `response_id`."""
        self._put, self._chains, self._request, self._sent_at, self._name = put, chains, request, sent_at, name
        self._id, self._session_id = response_id, name or chains.name_of(response_id)
        self._splitter = EventSplitter() if streamed else None
        self._content = bytearray()
        self._unplaced: list[tuple[bytes, int]] = []
        self._joined = self.under_way = False
        self._last_at = sent_at

    def feed(self, chunk: bytes) -> None:
        if self._splitter is None:
            self._content += chunk
            return
        for data in self._splitter.feed(chunk):
            if event := parse(data):
                self.on_event(data, event)

    def on_event(self, data: bytes, event: Json) -> None:
        if response := mapping(event.get("response")):
            # A response in the background is expected to outlive its stream.
            self.under_way = response.get("status") in _UNDER_WAY and not response.get("background")
        elif event.get("type") == "error":
            self.under_way = False
        self._record(data, response)

    def end(self) -> None:
        content = bytes(self._content)
        if (response := parse(content)).get("object") in _OBJECTS:
            self._content.clear()
            self._record(content, response)
        if self.under_way and self._id:
            self.under_way = False
            self._put(gap(self._session_id or self._id, CLOSED_EARLY, self._last_at))

    def _record(self, record: bytes, response: Json) -> None:
        self._last_at = now()
        self._unplaced.append((without_secrets(record), self._last_at))
        if isinstance(response.get("id"), str):
            if not self._joined:
                self._join(response)
            self._chains.record_output(response)
        if self._id:
            for each, at in self._unplaced:
                self._send(each, at)
            self._unplaced.clear()

    def _join(self, response: Json) -> None:
        request = parse(self._request)
        self._joined, self._id = True, response["id"]
        self._session_id = self._chains.join(response, request, self._name)
        if request:
            head = {"type": "watchbill.request", "event_id": f"wb_request_{self._id}", "response_id": self._id}
            record = b'%s, "request": %s}' % (json.dumps(head)[:-1].encode(), without_secrets(self._request))
            self._send(record, self._sent_at)
            self._request = b""  # A socket remembers its listeners.

    def _send(self, record: bytes, at: int) -> None:
        self._put(envelope(self._session_id, record, at, response_id=self._id))
