"""Tell which response each event of a capture belongs to."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from sessions.domain.lenient import digest, text
from sessions.domain.records import Record
from sessions.formats import responses
from sessions.formats.reader import Refusal


@dataclass(slots=True)
class Arrival:
    """A record on its way in. `session_id` is empty for an item that only its turn can place."""

    line: int
    session_id: str
    record: Record
    zone_assumed: bool = False


@dataclass
class Lanes:
    """Most events do not name their response, so a capture is read with the last one of each stream in mind."""

    latest: dict[str, str] = field(default_factory=dict)
    """By the `stream_id` of a WebSocket's events, which is otherwise empty."""
    unanswered: defaultdict[str, deque[Arrival]] = field(default_factory=lambda: defaultdict(deque))
    """Requests on a WebSocket, which come before their responses have ids."""

    def follow(self, arrival: Arrival) -> Iterator[Arrival]:
        """Give it its response's id if it has none. Yield what can now be stored."""
        record = arrival.record
        lane, kind = text(record.body.get("stream_id")), record.body.get("type")
        if kind == responses.CREATE and not record.response_id:
            self.unanswered[lane].append(arrival)
            return
        is_new = kind in ("response.created", "response.queued") and record.response_id != self.latest.get(lane)
        if is_new and self.unanswered[lane]:
            request = self.unanswered[lane].popleft()
            request.session_id = request.record.response_id = arrival.session_id
            yield request
        elif kind == "error" and "sequence_number" not in record.body and self.unanswered[lane]:
            # The request was refused, so no response will come. It stands for one that failed.
            request = self.unanswered[lane].popleft()
            refused = f"resp_refused_{digest(request.record.text).hex()[:24]}"
            request.session_id = request.record.response_id = record.response_id = refused
            yield request
        arrival.session_id = record.response_id = record.response_id or self.latest.get(lane, "")
        if not text(kind).startswith("response.steer"):
            self.latest[lane] = arrival.session_id
        if arrival.session_id or not text(kind).startswith((responses.KEEPALIVE, "content_part_buffer")):
            yield arrival

    def left_over(self) -> Iterator[Refusal]:
        reason = "No `response.created` follows this request, so its response is not known."
        return (Refusal(each.line, reason) for waiting in self.unanswered.values() for each in waiting)
