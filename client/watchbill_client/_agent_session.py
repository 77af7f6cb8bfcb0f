"""One session at OpenAI, reached through the application's own client."""

import time
import uuid
from collections.abc import Callable
from typing import Any, cast

from openai import APIConnectionError, APIStatusError, AsyncOpenAI, BadRequestError, ConflictError, OpenAI
from openai.types.beta.agents.sessions.turn import Turn

from watchbill_client import _exact
from watchbill_client._calls import Call, Outcome
from watchbill_client._log import log
from watchbill_client._records import Json, mapping
from watchbill_client._retry_after import retry_after
from watchbill_client._retrying import pause_after, retrying
from watchbill_client._runtime import Runtime

RACE_PAUSES = (0.1, 0.3, 0.6, 2)


class AgentSession:
    def __init__(
        self, client: OpenAI | AsyncOpenAI, session_id: str, runtime: Runtime, patience: float, options: Json
    ) -> None:
        if not isinstance(client, OpenAI | AsyncOpenAI):
            raise TypeError(f"Pass an OpenAI or AsyncOpenAI client, not {type(client).__name__}.")
        self.id, self._runtime, self._patience, self._options = session_id, runtime, patience, options
        # Retries are made here, as the SDK's would repeat a 409.
        self._sessions: Any = client.with_options(max_retries=0).beta.agents.sessions

    async def read(self) -> Json:
        """Read the session from the reply's bytes, as the SDK's objects round numbers."""
        reply = await self._request(self._sessions.with_raw_response.retrieve)
        return mapping(_exact.loads(reply.content))

    async def subscribe(self) -> Any:
        return await self._request(self._sessions.events.stream)

    async def latest_turn(self) -> Turn | None:
        page = await self._request(self._sessions.turns.list, order="desc")
        while not (roots := [turn for turn in page.data if turn.subagent_id is None]) and page.has_next_page():
            page = await self._retrying(page.get_next_page)
        return cast(Turn, roots[0]) if roots else None

    async def turn(self, turn_id: str) -> Turn:
        retrieve = self._sessions.turns.retrieve
        return cast(Turn, await self._retrying(lambda: retrieve(turn_id, session_id=self.id, **self._options)))

    async def items(self, turn_id: str) -> list[Any]:
        """Return a turn's items, oldest first."""
        page, items = await self._request(self._sessions.items.list, order="desc", limit=100), []
        while True:
            items += [item for item in page.data if item.turn_id == turn_id]
            if not page.has_next_page() or (items and page.data[-1].turn_id != turn_id):
                return items[::-1]
            page = await self._retrying(page.get_next_page)

    async def send(self, event: Json, key: str) -> None:
        await self._request(self._sessions.events.create, events=[event], idempotency_key=key)

    async def answer(self, call: Call, outcome: Outcome) -> None:
        event: Json = {"type": "agent.session.input.tool_result", "turn_id": call.turn_id, "call_id": call.call_id}
        event["success"] = outcome.success
        event |= {"output": outcome.output} if outcome.success else {"error": outcome.error}
        conflicts, deadline = 0, None
        while True:
            try:
                return await self._send_result(call, event)
            except ConflictError:
                deadline = deadline or time.monotonic() + self._patience
                await self._runtime.sleep(pause_after(conflicts))
                if call.call_id not in function_calls(await self.read()):
                    log.warning("The result of %s came after another answer, or after its turn ended.", call.call_id)
                    return None
                if time.monotonic() >= deadline:
                    raise
                conflicts += 1

    async def _send_result(self, call: Call, event: Json) -> None:
        """Send a result under a key of its own, as the service may replay a conflict to the key that met it."""
        key = str(uuid.uuid4())
        for pause in (*RACE_PAUSES, None):
            try:
                return await self.send(event, key)
            except BadRequestError as error:
                # The service can announce a call before it is ready to take the result.
                if pause is None or mapping(error.body).get("message") != f"Unknown pending tool call: {call.call_id}":
                    raise
                await self._runtime.sleep(pause)
        return None

    async def _request(self, method: Callable[..., Any], **arguments: Any) -> Any:
        return await self._retrying(lambda: method(self.id, **arguments, **self._options))

    async def _retrying(self, request: Callable[[], Any]) -> Any:
        return await retrying(self._runtime, self._patience, lambda: self._runtime.resolve(request()), _least_pause)


def function_calls(state: Json) -> dict[str, Json]:
    """Return, by call id, the function calls that a session is waiting on."""
    actions = state.get("required_actions") or []
    return {action["call_id"]: action for action in actions if action.get("type") == "function_call"}


def _least_pause(error: Exception) -> float | None:
    if isinstance(error, APIStatusError) and (error.status_code in (408, 429) or error.status_code >= 500):
        return retry_after(error.response.headers)
    return 0 if isinstance(error, APIConnectionError) else None
