"""Run the application's function for a call, by the conventions of the SDK's `tool_handlers`."""

import json
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from openai import BaseModel
from openai.lib.beta.agents import AgentToolError

from watchbill_client import _exact
from watchbill_client._calls import Call, Outcome, failure
from watchbill_client._log import log
from watchbill_client._records import Json
from watchbill_client._runtime import Runtime

Handler = Callable[[Json], Any]
ErrorObserver = Callable[[AgentToolError], Any]

OUTPUT_LOST = "The call ran, but its output could not be sent."


@dataclass(frozen=True)
class Runner:
    runtime: Runtime
    on_error: ErrorObserver | None = None

    async def run_ungated(self, handler: Handler, call: Call) -> Outcome:
        try:
            arguments = _exact.with_floats(call.parsed_arguments())
        except ValueError as error:
            await self._notify(call, "arguments", error)
            return failure()
        return await self.run(handler, call, arguments, if_output_is_bad=failure())

    async def run(self, handler: Handler, call: Call, arguments: Json, *, if_output_is_bad: Outcome) -> Outcome:
        try:
            output = await self.runtime.resolve(handler(arguments))
            if isinstance(output, Iterator):
                output = list(output)  # A generator does its work only now.
            elif isinstance(output, AsyncIterator):
                raise TypeError("A tool function cannot be an async generator.")
        except Exception as error:
            await self._notify(call, "execution", error)
            return failure()
        try:
            return Outcome(True, _sendable(output))
        except Exception as error:
            await self._notify(call, "output", error)
            return if_output_is_bad

    async def _notify(self, call: Call, stage: Literal["arguments", "execution", "output"], error: Exception) -> None:
        if self.on_error is None:
            log.error("The call %s of %s failed in its %s.", call.call_id, call.tool, stage, exc_info=error)
            return
        notice = AgentToolError(error, call.tool, call.session_id, call.turn_id, call.call_id, stage)
        with suppress(Exception):  # As in the SDK, an observer cannot change the result.
            await self.runtime.resolve(self.on_error(notice))


def _sendable(output: Any) -> str | list[Json] | None:
    if output is None:
        return None
    if isinstance(output, Mapping):
        return _exact.dumps(output)
    if isinstance(output, str):
        output.encode()  # The SDK cannot send a lone surrogate.
        return output
    parts = [part.to_dict(mode="json") if isinstance(part, BaseModel) else dict(part) for part in output]
    json.dumps(parts, ensure_ascii=False, allow_nan=False).encode()  # As the SDK will.
    return parts
