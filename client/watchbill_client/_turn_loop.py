"""Follow one turn: hand on its events, and answer its calls in between.

Events are read, and approvals awaited, in the background. Both only post messages. Everything that has an effect
happens in `next_event`, so nothing is claimed or run once the application has stopped iterating.
"""

import uuid
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from typing import Any

from openai.lib.beta.agents import AgentTurnResult
from openai.types.beta import AgentSession as SessionObject

from watchbill_client._dispatcher import Dispatcher
from watchbill_client._gate import Gate
from watchbill_client._log import log
from watchbill_client._records import Json
from watchbill_client._retrying import pause_after
from watchbill_client._turn_progress import TurnProgress

MAX_SILENCE = 30
"""A connection can die without a sign, so the session is read again after this many seconds."""


class _Signal(Enum):
    DROPPED = auto()
    OVER = auto()


class TurnLoop:
    def __init__(self, dispatcher: Dispatcher, input: str | Iterable[Any] | None, input_key: str | None) -> None:
        self._dispatcher, self._session, self._runtime = dispatcher, dispatcher.session, dispatcher.runtime
        self._input, self._input_key = None if input is None else _input_event(input), input_key or str(uuid.uuid4())
        self._progress = TurnProgress(self._session)
        self._steps: deque[Callable[[], Awaitable[None]]] = deque()
        self._state: Json = {}
        self._stream: Any = None
        self._drops = 0
        self._opened = self._closed = self._wants_result = False
        self._error: Exception | None = None

    async def open(self) -> None:
        if self._opened or self._closed:
            raise RuntimeError("A stream can be entered only once.")
        self._opened = True
        try:
            if self._input is None:
                await self._subscribe()
                self._steps.append(partial(self._catch_up, inherited=True))
                return
            if (await self._session.read()).get("status") != "idle":
                raise ValueError("Input needs an idle session. Leave out `input` to resume the turn that is under way.")
            self._progress.earlier_turn = await self._session.latest_turn()
            await self._subscribe()
            await self._session.send(self._input, self._input_key)
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._dispatcher.abandon_all()
            self._runtime.post(_Signal.OVER)  # Another thread or task may be waiting for an event.
            await self._runtime.shut(self._stream)

    async def next_event(self) -> Any:
        """Return the next event, answering calls on the way, or None at the end."""
        if not (self._opened or self._closed):
            raise RuntimeError("Use the stream in a `with` block.")
        try:
            while not self._closed:
                if self._steps:
                    await self._steps.popleft()()
                elif self._wants_result and (unhandled := self._unhandled_calls()):
                    raise self._progress.error("requires_action", unhandled)
                elif event := await self._take(await self._runtime.receive(MAX_SILENCE)):
                    return event
        except BaseException as error:
            self._error = error if isinstance(error, Exception) else None
            await self.close()
            raise
        return None

    async def until_done(self) -> None:
        while await self.next_event():
            pass

    async def final_result(self, output_type: type[Any] | None) -> AgentTurnResult[Any]:
        if not self._opened:
            raise RuntimeError("Use the stream in a `with` block.")
        self._wants_result = True
        with suppress(Exception):  # It is kept in `_error`.
            await self.until_done()
        if self._error:
            raise self._progress.interrupted_by(self._error)
        result = await self._progress.result()
        return result.parse(output_type) if output_type else result

    async def _take(self, message: Any) -> Any:
        """Return the message if it is an event for the application."""
        if self._closed:
            return None
        if message is None:
            await self._catch_up()
        elif message is _Signal.OVER:
            self._progress.over = True
            await self.close()
        elif message is _Signal.DROPPED:
            await self._runtime.sleep(pause_after(self._drops))
            self._drops += 1
            await self._subscribe()
            await self._catch_up()
        elif isinstance(message, Gate):
            if not await self._dispatcher.advance(message):
                self._runtime.spawn(self._await_decision(message))
        elif self._progress.accept(message):
            await self._on_event(message)
            return message
        return None

    async def _on_event(self, event: Any) -> None:
        self._drops = 0
        if self._progress.over:
            await self.close()
        elif self._progress.ended:
            self._state = {}
            self._dispatcher.abandon_all()
        elif event.type == "agent.session.requires_action":
            self._steps.append(self._read_actions)
        elif event.type == "agent.session.in_progress":
            self._state = {}
            if self._dispatcher.gates:  # Someone else may have answered them.
                self._steps.append(self._read_actions)

    async def _read_actions(self, *, inherited: bool = False) -> None:
        self._state = await self._session.read()
        for call in self._dispatcher.new_calls(self._state, inherited=inherited):
            if gate := self._dispatcher.open_gate(call):
                self._runtime.spawn(self._await_decision(gate))
            else:
                self._steps.append(partial(self._dispatcher.run_ungated, call))

    async def _catch_up(self, *, inherited: bool = False) -> None:
        await self._read_actions(inherited=inherited)
        if await self._progress.catch_up(self._state.get("status", ""), expecting_turn=self._input is not None):
            self._runtime.post(_Signal.OVER)  # Behind the events that did arrive.

    async def _subscribe(self) -> None:
        self._stream = await self._session.subscribe()
        if self._closed:
            await self._runtime.shut(self._stream)
        else:
            self._runtime.spawn(self._read_events(self._stream))

    async def _read_events(self, stream: Any) -> None:
        try:
            while event := await self._runtime.read(stream):
                self._runtime.post(event)
        except Exception as error:
            if not self._closed:
                log.info("The stream of %s broke (%s), and will be reopened.", self._session.id, type(error).__name__)
        self._runtime.post(_Signal.DROPPED)

    async def _await_decision(self, gate: Gate) -> None:
        await gate.wait()
        self._runtime.post(gate)

    def _unhandled_calls(self) -> list[Any]:
        return [
            SessionObject.construct(required_actions=[action]).required_actions[0]
            for action in self._state.get("required_actions") or []
            if action.get("type") == "function_call" and not self._dispatcher.handles(action)
        ]


def _input_event(input: str | Iterable[Any]) -> Json:
    if not (messages := input if isinstance(input, str) else list(input)):
        raise ValueError("`input` must not be empty. Leave it out to resume.")
    if isinstance(messages, str):
        messages = [{"role": "user", "content": [{"type": "input_text", "text": messages}]}]
    return {"type": "agent.session.input.message", "input": messages}
