"""What the simulated service does, awkward parts included. It runs on one event loop and knows nothing of HTTP."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random

from dashboard.demo.simulator.script import Agent, Say, Script
from dashboard.demo.simulator.session import SimulatedSession, wire_usage
from dashboard.demo.simulator.turns import Cancelled, play_turn
from sessions.domain.exact_json import Json
from sessions.domain.usage import Usage

API_KEY = "sk-simulated"
ADMIN_KEY = "sk-admin-simulated"


class ApiError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


@dataclass
class Behaviour:
    """Change these at any time."""

    keys: set[str] = field(default_factory=lambda: {API_KEY})
    pace: float = 0.02
    """Real seconds for each second of a script."""
    usage_delay: float = 0.2
    """A turn's usage reads null for this long after it ends, then too low, then null again, and then right."""
    traces_enabled: bool = True
    oversize_traces: set[int] = field(default_factory=set)
    unpublished_traces: set[int] = field(default_factory=set)
    """Both name root turns by their place in the session, from 0."""
    throttled_requests: int = 0
    """How many of the next requests get a 429."""
    retry_after: float = 1
    largest_page: int = 100
    apply_delay: float = 0
    """An answer is accepted at once, and applied this much later."""
    conflicts: int = 0
    """How many of the next answers and cancels get a 409, which their idempotency keys then always get."""


class Service:
    def __init__(self) -> None:
        self.behaviour = Behaviour()
        self.scripts: dict[str, Script] = {}
        """What an agent does, by the request that it is given."""
        self.sessions: dict[str, SimulatedSession] = {}
        self.on_status: Callable[[SimulatedSession, str], None] = lambda *_: None
        self.inputs: list[Json] = []
        """Every input event that was accepted, with its `session_id` and `idempotency_key`."""
        self._turns: dict[str, asyncio.Task[None]] = {}
        self._accepted: dict[tuple[str, str], Json] = {}
        self._conflicted_keys: set[str | None] = set()
        self._answered = asyncio.Event()
        self._ended_at: dict[str, float] = {}

    def create(self, agent: Agent, metadata: Json | None = None) -> SimulatedSession:
        session = SimulatedSession(agent, metadata or {}, time.time, Random())
        self.adopt(session)
        return session

    def adopt(self, session: SimulatedSession) -> None:
        """Serve a session, which may have been recorded earlier."""
        session.clock, session.listeners = time.time, [lambda event: self._notice(session, event)]
        self.sessions[session.id] = session

    def find(self, session_id: str) -> SimulatedSession:
        if session_id not in self.sessions:
            raise ApiError(404, "not_found_error", f"No session found with id {session_id}.")
        return self.sessions[session_id]

    def delete(self, session_id: str) -> None:
        self._cancel(self.find(session_id))
        del self.sessions[session_id]

    def start_turn(self, session: SimulatedSession, request: Script | str) -> None:
        if isinstance(request, str):
            request = self.scripts.get(request) or Script(request, [Say("Done.", final=True)])
        self._turns[session.id] = asyncio.create_task(self._play(session, request, self._turns.get(session.id)))

    def accept(self, session: SimulatedSession, event: Json, idempotency_key: str | None) -> None:
        kind = event["type"].removeprefix("agent.session.input.")
        if kind != "message":
            self._maybe_conflict(idempotency_key)
        if kind == "message":
            self.start_turn(session, text_of(event["input"]))
        elif kind == "cancel":
            self._cancel(session)
        else:
            self._answer(session, event)
        self.inputs.append(event | {"session_id": session.id, "idempotency_key": idempotency_key})

    def read_turn(self, session: SimulatedSession, turn: Json) -> Json:
        phase = self._phase(turn)
        if phase >= 3:
            return session.counted(turn)
        if phase == 1:
            return turn | {"usage": wire_usage(Usage(*(count // 2 for count in session.usage[turn["id"]])))}
        return turn

    def read_traces(self, session: SimulatedSession) -> list[Json]:
        if not self.behaviour.traces_enabled:
            raise ApiError(403, "forbidden", "Trace export is not enabled for this organization.")
        return [session.trace(turn) for turn in session.turns if not turn["subagent_id"] and self._phase(turn) >= 3]

    def _phase(self, turn: Json) -> float:
        if turn["completed_at"] is None:
            return 0
        age = time.time() - (self._ended_at.get(turn["id"]) or float(turn["completed_at"]))
        return age // self.behaviour.usage_delay if self.behaviour.usage_delay else 3

    def _notice(self, session: SimulatedSession, event: Json) -> None:
        if "session" in event:
            self.on_status(session, event["type"])
        if "turn" in event and event["turn"]["completed_at"]:
            self._ended_at[event["turn_id"]] = time.time()

    async def _play(self, session: SimulatedSession, script: Script, previous: asyncio.Task[None] | None) -> None:
        if previous and not previous.done():
            await asyncio.wait([previous])
        playing = play_turn(session, script)
        try:
            for wait in playing:
                if not isinstance(wait, tuple):
                    await asyncio.sleep(wait * self.behaviour.pace)
                while isinstance(wait, tuple) and wait[0] not in session.results:
                    await self._answered.wait()
        except asyncio.CancelledError:
            with suppress(StopIteration):
                playing.throw(Cancelled())

    def _maybe_conflict(self, idempotency_key: str | None) -> None:
        if not (idempotency_key and idempotency_key in self._conflicted_keys):
            if self.behaviour.conflicts <= 0:
                return
            self.behaviour.conflicts -= 1
            self._conflicted_keys.add(idempotency_key)
        raise ApiError(409, "conflict_error", "The session is being changed.")

    def _cancel(self, session: SimulatedSession) -> None:
        if turn := self._turns.get(session.id):
            turn.cancel()

    def _answer(self, session: SimulatedSession, event: Json) -> None:
        id = event.get("call_id") or event["request_id"]
        answer: Json = {name: event[name] for name in ("success", "output", "error", "response") if name in event}
        if earlier := self._accepted.get((session.id, id)):
            if earlier != answer:
                raise ApiError(409, "conflict_error", "This action was already answered differently.")
            return
        action = next((each for each in session.object["required_actions"] if id in each.values()), None)
        if action is None and ("request_id" in event or any(item["id"] == id for item in session.items)):
            raise ApiError(409, "conflict_error", "The turn is over.")
        if action is None:
            raise ApiError(400, "invalid_request_error", f"Unknown pending tool call: {id}")
        if event.get("turn_id", action["turn_id"]) != action["turn_id"]:
            raise ApiError(400, "invalid_request_error", "The call belongs to another turn.")
        self._accepted[session.id, id] = answer
        asyncio.get_running_loop().call_later(self.behaviour.apply_delay, self._apply, session, action, id, answer)

    def _apply(self, session: SimulatedSession, action: Json, id: str, answer: Json) -> None:
        session.results[id] = answer
        session.object["required_actions"] = [each for each in session.object["required_actions"] if each != action]
        self._answered.set()
        self._answered.clear()


def text_of(request: str | list[Json]) -> str:
    if isinstance(request, str):
        return request
    return "".join(each.get("text") or text_of(each.get("content", "")) for each in request)
