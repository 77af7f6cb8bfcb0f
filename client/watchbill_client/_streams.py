"""The sync and async faces of a turn, shaped like the SDK's `sessions.stream()`."""

from typing import Any, Self, cast

from openai.lib.beta.agents import AgentTurnResult
from openai.types.beta import AgentSessionEvent

from watchbill_client._runtime import run_sync
from watchbill_client._turn_loop import TurnLoop


class _Stream:
    def __init__(self, loop: TurnLoop, output_type: type[Any] | None) -> None:
        self._loop, self._output_type = loop, output_type

    def with_result_collection(self) -> Self:
        """Do nothing, for code written for the SDK. Here the result is always collected."""
        return self


class SessionStream(_Stream):
    """One turn's events. Use it in a `with` block: calls are answered as you iterate."""

    def __enter__(self) -> Self:
        run_sync(self._loop.open())
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> AgentSessionEvent:
        if event := run_sync(self._loop.next_event()):
            return cast(AgentSessionEvent, event)
        raise StopIteration

    def until_done(self) -> None:
        """Answer calls until the turn is over."""
        run_sync(self._loop.until_done())

    def get_final_result(self) -> AgentTurnResult[Any]:
        """Finish the turn and return its answer. Raises the SDK's `AgentTurnResultError` unless it completed."""
        return run_sync(self._loop.final_result(self._output_type))

    def close(self) -> None:
        """Stop reading and waiting. The turn and its requests for approval stay open, and can be resumed."""
        run_sync(self._loop.close())


class AsyncSessionStream(_Stream):
    """`SessionStream` for asyncio."""

    async def __aenter__(self) -> Self:
        await self._loop.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> AgentSessionEvent:
        if event := await self._loop.next_event():
            return cast(AgentSessionEvent, event)
        raise StopAsyncIteration

    async def until_done(self) -> None:
        await self._loop.until_done()

    async def get_final_result(self) -> AgentTurnResult[Any]:
        return await self._loop.final_result(self._output_type)

    async def close(self) -> None:
        await self._loop.close()
