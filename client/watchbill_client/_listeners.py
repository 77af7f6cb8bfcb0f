"""Turn the replies that the application reads into records, and notice when there is saved state to fetch."""

from collections.abc import Callable

from watchbill_client._follower import Follower
from watchbill_client._records import ENDED, Json, envelope, gap, mapping, now, parse
from watchbill_client._service import Service
from watchbill_client._sse import EventSplitter

_SESSION_ENDS = ("failed", "expired")
CLOSED_EARLY = "The application's stream closed before the turn ended, so later events were not seen."


class StreamListener:
    def __init__(
        self, session_id: str, put: Callable[[bytes], None], follower: Follower, service: Callable[[str], Service]
    ) -> None:
        """`session_id` is empty for the stream that creates a session, until an event names it."""
        self._id, self._put, self._follower, self._service = session_id, put, follower, service
        self._splitter = EventSplitter()
        self._unplaced: list[tuple[bytes, int]] = []
        self._mid_turn = self._read_since_turn = self._ended = False
        self._last_at = now()
        if session_id:
            follower.stream_opened(session_id)

    def feed(self, chunk: bytes) -> None:
        at = now()
        for data in self._splitter.feed(chunk):
            if event := parse(data):
                self._unplaced.append((data, at))
                self._record(event)

    def end(self) -> None:
        if self._ended or not self._id:
            return
        self._ended = True
        self._follower.stream_closed(self._id)
        if self._mid_turn:
            self._put(gap(self._id, CLOSED_EARLY, self._last_at))
        if not self._read_since_turn:
            self._follower.follow(self._id, self._service(self._id))

    def _record(self, event: Json) -> None:
        if not self._id:
            self._id = str(event.get("session_id") or mapping(event.get("session")).get("id") or "")
            if not self._id:
                return
            self._follower.stream_opened(self._id)
        for data, at in self._unplaced:
            self._put(envelope(self._id, data, at))
            self._last_at = at
        self._unplaced.clear()
        if mapping(event.get("turn")).get("subagent_id"):
            return
        kind = str(event.get("type")).removeprefix("agent.session.")
        turn_ended = kind.startswith("turn.") and kind.removeprefix("turn.") in ENDED
        if turn_ended or kind in _SESSION_ENDS or (kind == "idle" and self._mid_turn):
            self._mid_turn, self._read_since_turn = False, True
            self._follower.follow(self._id, self._service(self._id), event.get("turn_id") if turn_ended else None)
        elif kind in ("turn.created", "in_progress", "requires_action") or (
            kind.startswith("turn.") and not self._read_since_turn
        ):
            self._mid_turn, self._read_since_turn = True, False


class SessionListener:
    """For the reply to creating, retrieving or updating a session."""

    def __init__(self, at: int, put: Callable[[bytes], None], then: Callable[[str], None] | None) -> None:
        self._at, self._put, self._then = at, put, then
        self._content = bytearray()

    def feed(self, chunk: bytes) -> None:
        self._content += chunk

    def end(self) -> None:
        content = bytes(self._content)
        session = parse(content)
        if session.get("object") == "agent.session" and isinstance(session.get("id"), str):
            self._content.clear()
            self._put(envelope(session["id"], content, self._at))
            if self._then:
                self._then(session["id"])
