"""Hold back the chunks of a capture's Chat Completions streams, so that each is stored as one completion."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from sessions.domain.exact_json import Json
from sessions.domain.lenient import mapping, whole_number
from sessions.formats.arrivals import Arrival
from sessions.formats.chat_chunks import Assembly, choices_of
from sessions.formats.chat_completions import NO_START, is_chunk

MAX_FINISHED = 200
"""A stream's usage comes after its end, so this many are kept open in case theirs is still to come."""
MAX_REMEMBERED = 10_000
_REUSED = "Different chat completions have the same id, so they count as one. Give each a `response_id` in an envelope."


@dataclass
class _Stream:
    first: Arrival
    assembly: Assembly = field(default_factory=Assembly)
    has_start: bool | None = None
    """None until a chunk has a delta."""

    def add(self, arrival: Arrival) -> None:
        held, record = self.first.record, arrival.record
        self.assembly.add(record.body)
        if self.has_start is None and (deltas := [each["delta"] for _, each in _with_deltas(record.body)]):
            self.has_start = bool(deltas[0].get("role"))
        held.at = max(filter(None, (held.at, record.at)), default=None)
        held.named_session = held.named_session or record.named_session
        self.first.zone_assumed |= arrival.zone_assumed

    def is_restarted_by(self, chunk: Json) -> bool:
        """Whether the chunk begins another stream with the same id, as when a capture holds one twice."""
        return not chunk.get("usage") and any(
            self.assembly.has_finished(index) and any(choice["delta"].values()) for index, choice in _with_deltas(chunk)
        )

    def assembled(self) -> Arrival:
        body = self.assembly.completion | ({NO_START: True} if self.has_start is False else {})
        return replace(self.first, record=replace(self.first.record, body=body))


def _with_deltas(chunk: Json) -> list[tuple[int, Json]]:
    return [(index, choice) for index, choice in choices_of(chunk) if mapping(choice.get("delta"))]


class ChatStreams:
    def __init__(self) -> None:
        self._open: dict[str, _Stream] = {}
        self._finished: dict[str, None] = {}
        self._created: dict[str, int] = {}
        self._preamble: Arrival | None = None
        self.latest = ""
        """The id of the stream that the last chunk was in."""

    @property
    def unfinished(self) -> str:
        """The id of the one stream that has not ended, if there is exactly one."""
        is_alone = len(self._open) - len(self._finished) == 1 and self.latest not in self._finished
        return self.latest if is_alone else ""

    def follow(self, arrival: Arrival) -> Iterator[Arrival]:
        """Yield what can now be stored or refused. A chunk with no id is in the same stream as the one before."""
        chunk = arrival.record.body
        if not is_chunk(chunk):
            yield self._checked(arrival)
            return
        if not arrival.session_id and "prompt_filter_results" in chunk:  # Azure sends this before the stream has an id.
            yield from filter(None, [self._preamble])
            self._preamble = arrival
            return
        id = arrival.session_id or self.latest
        if id in self._open and self._open[id].is_restarted_by(chunk):
            id = arrival.session_id
            yield from self._close(id)
        if not id:
            self.latest = ""
            yield arrival
            return
        self.latest, stream = id, self._open.setdefault(id, _Stream(arrival))
        for each in filter(None, (self._preamble, arrival)):
            stream.add(each)
        self._preamble = None
        self._finished.pop(id, None)
        if stream.assembly.is_finished:
            self._finished[id] = None
        if len(self._finished) > MAX_FINISHED:
            yield from self._close(next(iter(self._finished)))

    def left_over(self) -> Iterator[Arrival]:
        """At the end of the capture. A stream that was cut off is stored as far as it got."""
        yield from filter(None, [self._preamble])
        for id in list(self._open):
            yield from self._close(id)

    def _close(self, id: str) -> Iterator[Arrival]:
        self._finished.pop(id, None)
        if stream := self._open.pop(id, None):
            yield self._checked(stream.assembled())

    def _checked(self, arrival: Arrival) -> Arrival:
        if created := whole_number(arrival.record.body.get("created"), 2**63):
            if self._created.setdefault(arrival.session_id, created) != created:
                arrival.warning = _REUSED
            if len(self._created) > MAX_REMEMBERED:
                del self._created[next(iter(self._created))]
        return arrival
