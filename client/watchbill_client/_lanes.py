"""Sort the messages of one WebSocket connection into responses, and record each as an HTTP stream would be."""

import threading
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from watchbill_client import _exact
from watchbill_client._chains import named_session
from watchbill_client._log import log
from watchbill_client._recent import Recent
from watchbill_client._recorder import Recorder
from watchbill_client._records import Json, gap, mapping, now, parse
from watchbill_client._response_listener import ResponseListener

UNANSWERED = "The application's WebSocket closed before a response to its latest input was seen."
MAX_RESPONSES = 1000
_BUFFER = "response.content_part_buffer."


class _Sent(NamedTuple):
    raw: bytes
    body: Json
    at: int
    name: str


@dataclass
class _Steer:
    sent: _Sent
    id: str | None = None
    """Set once it is accepted."""


@dataclass
class _Lane:
    """The service takes a lane's commands in order, and its responses do not overlap."""

    waiting: list[_Sent] = field(default_factory=list)
    early: list[tuple[bytes, Json]] = field(default_factory=list)
    listener: ResponseListener | None = None


class Lanes:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._lock = recorder, threading.Lock()
        self._lanes: dict[str | None, _Lane] = {}
        self._listeners: Recent[ResponseListener] = Recent(MAX_RESPONSES)
        self._steers: dict[str, list[_Steer]] = {}
        """Those that no response has taken up yet, by the id of the response that they steer."""

    def sent(self, raw: bytes) -> None:
        body = parse(raw)
        kind, at, name = str(body.get("type")), now(), named_session.get()
        with self._lock:
            if kind == "response.steer":
                steer = _Steer(_Sent(raw, body, at, name))
                self._steers.setdefault(str(body.get("previous_response_id")), []).append(steer)
            elif kind == "response.create":
                self._lane(body).waiting.append(_Sent(raw, body, at, name))
            elif kind.startswith(_BUFFER):  # It keeps its place, so that its error is not taken for a request's.
                self._lane(body).waiting.append(_Sent(b"", {}, at, name))

    def received(self, raw: bytes) -> None:
        if not (event := parse(raw)):
            return
        kind, response = str(event.get("type")), mapping(event.get("response"))
        with self._lock:
            lane = self._lane(event)
            listener, busy = lane.listener, bool(lane.listener and lane.listener.under_way)
            if kind.startswith(_BUFFER):
                _take(lane.waiting, request=False)
                return
            if kind.startswith("response.steer."):
                listener = self._steered(kind, mapping(event.get("steer")))
            elif isinstance(response.get("id"), str):
                listener = self._listeners.get(response["id"]) or self._begin(lane, response)
            elif kind == "error" and lane.waiting and not (busy and event.get("sequence_number") is not None):
                # As over HTTP, a request that is refused makes no response to record.
                del lane.waiting[0], lane.early[:]
                return
            elif not busy and lane.waiting:
                lane.early.append((raw, event))
                return
            if listener:
                listener.on_event(raw, event)

    def end(self) -> None:
        with self._lock:
            lanes, steers, self._lanes, self._steers = self._lanes, self._steers, {}, {}
        unanswered = [steer.sent for each in steers.values() for steer in each]
        for lane in lanes.values():
            unanswered += [sent for sent in lane.waiting if sent.raw]
            if lane.listener:
                lane.listener.end()
        for sent in unanswered:
            previous = str(sent.body.get("previous_response_id") or "")
            if session_id := sent.name or self._recorder.chains.name_of(previous) or previous:
                self._recorder.put(gap(session_id, UNANSWERED, sent.at))
            else:
                log.warning("%s It has no session to show that in.", UNANSWERED)

    def _lane(self, message: Json) -> _Lane:
        return self._lanes.setdefault(message.get("stream_id"), _Lane())

    def _steered(self, kind: str, about: Json) -> ResponseListener | None:
        target = str(about.get("previous_response_id"))
        steers = self._steers.get(target, [])
        steer = next((each for id in (about.get("id"), None) for each in steers if each.id == id), None)
        if steer and kind.endswith(".failed"):
            steers.remove(steer)
        elif steer:
            steer.id = about.get("id")
        return self._listeners.get(target)

    def _begin(self, lane: _Lane, response: Json) -> ResponseListener:
        if lane.listener:
            lane.listener.end()
        sent = self._request_for(lane, str(response.get("previous_response_id")))
        put, chains = self._recorder.put, self._recorder.chains
        lane.listener = listener = ResponseListener(
            put, chains, request=sent.raw, sent_at=sent.at, name=sent.name, response_id="", streamed=True
        )
        self._listeners.put(response["id"], listener)
        while lane.early:
            listener.on_event(*lane.early.pop(0))
        return listener

    def _request_for(self, lane: _Lane, parent: str) -> _Sent:
        steers = self._steers.pop(parent, [])
        if unacknowledged := [each for each in steers if not each.id]:
            self._steers[parent] = unacknowledged
        if not (accepted := [each.sent for each in steers if each.id]):
            return _take(lane.waiting, request=True) or _Sent(b"", {}, now(), "")
        # Steering starts a successor by itself, unless the parent waits for outputs. Then it goes before them.
        following = next((each.body for each in lane.waiting if each.raw), {})
        answers = any(str(mapping(each).get("type")).endswith(("_output", "_response")) for each in _input(following))
        explicit = answers and following.get("previous_response_id") == parent and _take(lane.waiting, request=True)
        parts = [*accepted, explicit] if explicit else accepted
        bodies = [_exact.loads(each.raw) for each in parts]
        body = bodies[-1] | {"input": [item for each in bodies for item in _input(each)]}
        return parts[-1]._replace(raw=_exact.dumps(body).encode())


def _take(waiting: list[_Sent], *, request: bool) -> _Sent | None:
    return next((waiting.pop(index) for index, each in enumerate(waiting) if bool(each.raw) == request), None)


def _input(body: Json) -> list[Any]:
    given = body.get("input") or []
    return [{"role": "user", "content": given}] if isinstance(given, str) else list(given)
