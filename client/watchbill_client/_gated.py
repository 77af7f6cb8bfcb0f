"""A tool function that runs only once it is approved."""

import inspect
from dataclasses import replace
from typing import NoReturn

from watchbill_client._calls import Call, Outcome, namespace_of
from watchbill_client._gate import Gate, GateSettings
from watchbill_client._handlers import Handler, Runner
from watchbill_client._log import log
from watchbill_client._records import Json
from watchbill_client._runtime import Runtime, Tasks, Threads, run_sync


class Gated:
    """Made by `Watchbill.gated`. Put it in the `tool_handlers` of `Watchbill.stream` or `Watchbill.dispatch`."""

    def __init__(self, settings: GateSettings, function: Handler, name: str | None) -> None:
        if not callable(function) or isinstance(function, Gated):
            raise TypeError("Pass a function that is not gated yet. To name its tool, write `gated(name=...)`.")
        self.name = name or str(getattr(function, "name", None) or getattr(function, "__name__", "tool"))
        self.__doc__ = function.__doc__
        self._settings, self._function = settings, function

    def __call__(self, arguments: Json) -> NoReturn:
        message = (
            f"{self.name} is gated and was not run, as an approval needs a session id and a call id. Use "
            "`wb.stream(client, session_id, ...)` in place of the SDK's `sessions.stream(session_id, ...)`, "
            "or the function's `.call(arguments, session_id=..., call_id=...)`."
        )
        log.error(message)  # The SDK swallows a handler's exceptions.
        raise RuntimeError(message)

    def call(
        self,
        arguments: Json | str,
        *,
        session_id: str,
        call_id: str,
        requested_by: str | None = None,
        reason: str | None = None,
        agent: str | None = None,
        metadata: Json | None = None,
        namespace: str | None = None,
    ) -> Outcome:
        """Ask, wait, and run the function if it is approved. The same ids again give the same outcome, with no run."""
        call = Call(session_id, call_id, self.name, arguments, "", agent, metadata, requested_by, reason)
        return run_sync(self._settle(Threads(), call, namespace))

    async def acall(
        self,
        arguments: Json | str,
        *,
        session_id: str,
        call_id: str,
        requested_by: str | None = None,
        reason: str | None = None,
        agent: str | None = None,
        metadata: Json | None = None,
        namespace: str | None = None,
    ) -> Outcome:
        """`call`, without blocking the event loop while it waits."""
        call = Call(session_id, call_id, self.name, arguments, "", agent, metadata, requested_by, reason)
        return await self._settle(Tasks(), call, namespace)

    async def _settle(self, runtime: Runtime, call: Call, namespace: str | None) -> Outcome:
        if not all(isinstance(each, str) and each for each in (call.session_id, call.call_id)):
            raise ValueError(f"{self.name} was not run. Pass the `session_id` and `call_id` of the agent's call.")
        self._check(runtime)
        call = replace(call, inherited=True, namespace=namespace_of({"name": call.tool, "namespace": namespace}))
        return await self._gate(call, Runner(runtime)).settle()

    def _check(self, runtime: Runtime) -> None:
        """Find this out before a person's approval is spent on it."""
        if isinstance(runtime, Threads) and inspect.iscoroutinefunction(self._function):
            raise TypeError(f"{self.name} is async, so it needs AsyncOpenAI, or `acall`.")

    def _gate(self, call: Call, runner: Runner) -> Gate:
        return Gate(self._settings, self._function, call, runner)
