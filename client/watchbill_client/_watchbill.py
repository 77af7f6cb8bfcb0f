"""The public interface."""

import hashlib
import math
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from decimal import Decimal, InvalidOperation
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, TypeVar, Unpack, get_args, overload
from urllib.parse import urlsplit

import anyio.to_thread
import httpx2
import platformdirs
from openai import AsyncOpenAI, OpenAI, not_given
from openai.types.beta import AgentSessionInputMessageParam
from openai.types.responses import Response

from watchbill_client._agent_session import AgentSession
from watchbill_client._answering import Answering, AsyncCalls
from watchbill_client._chains import in_session, named_session
from watchbill_client._dispatcher import Dispatcher
from watchbill_client._follower import WaitTimes
from watchbill_client._gate import GateSettings
from watchbill_client._gated import Gated
from watchbill_client._handlers import ErrorObserver, Handler, Runner
from watchbill_client._hooks import attach
from watchbill_client._items import BUILT_IN, as_json
from watchbill_client._log import log
from watchbill_client._recorder import Recorder
from watchbill_client._records import Json, own_record
from watchbill_client._runtime import Runtime, Tasks, Threads, run_sync
from watchbill_client._spool import Spool
from watchbill_client._streams import AsyncSessionStream, SessionStream
from watchbill_client._turn_loop import TurnLoop

if TYPE_CHECKING:
    from agents import Agent, RunResult, RunResultStreaming, TracingProcessor

    from watchbill_client._resuming import Paused, Resumption

Client = TypeVar("Client", bound=OpenAI | AsyncOpenAI)


class DispatchOptions(TypedDict, total=False):
    tool_handlers: Mapping[str, Handler] | None
    on_tool_error: ErrorObserver | None
    requested_by: str | None
    extra_headers: Mapping[str, str] | None
    timeout: float | httpx2.Timeout | None


class StreamOptions(DispatchOptions, total=False):
    input: str | Iterable[AgentSessionInputMessageParam] | None
    output_type: type[Any] | None
    idempotency_key: str | None


class AnswerOptions(TypedDict, total=False):
    shell: Handler | None
    apply_patch: Handler | None
    computer: Handler | None
    async_calls: AsyncCalls
    tool_handlers: Mapping[str, Handler] | None
    on_tool_error: ErrorObserver | None
    requested_by: str | None


class Watchbill:
    """A connection to a Watchbill project. Make one for the process: threads and event loops can share it.

    Args:
        url: The server's address. Defaults to `WATCHBILL_URL`.
        key: A key with the `ingest` scope to capture, and `ask` to gate. Defaults to `WATCHBILL_KEY`.
        spool_dir: Where records wait while Watchbill is unavailable. By default, in the user's state directory.
        spool_bytes: How much they may take up there.
        settle_time: Seconds for which a turn's usage must stay the same to count as settled.
        usage_wait: Seconds after a turn for which its usage is read again, in the background.
        delete_wait: The most seconds by which `sessions.delete()` is held back, for the session to be read first.
        exit_wait: The most seconds that closing takes by default, as when the process ends.
        patience: Seconds for which gating keeps trying while Watchbill, or OpenAI, cannot be reached.
        result_wait: Seconds to wait for the result of a call that another process claimed, before calling it unknown.
            By default the wait lasts until Watchbill calls it unknown, after the rule's `report_within`.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        spool_dir: str | os.PathLike[str] | None = None,
        spool_bytes: int = 100 * 2**20,
        settle_time: float = 3,
        usage_wait: float = 120,
        delete_wait: float = 15,
        exit_wait: float = 15,
        patience: float = 60,
        result_wait: float | None = None,
    ) -> None:
        url = (url or os.environ.get("WATCHBILL_URL", "")).strip().rstrip("/")
        key = (key or os.environ.get("WATCHBILL_KEY", "")).strip()
        if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
            raise ValueError("Pass `url`, or set WATCHBILL_URL, to an address such as https://watchbill.example.com.")
        if not (key and key.isascii() and key.isprintable()):
            raise ValueError("Pass `key`, or set WATCHBILL_KEY. `watchbill key add NAME --scope ingest` makes one.")
        amounts = spool_bytes, settle_time, usage_wait, delete_wait, exit_wait, patience, result_wait or 0
        if not all(0 <= each < math.inf for each in amounts):
            raise ValueError("Sizes and times must be finite, and not negative.")
        # A folder for each key, so that one project is never sent another's records.
        name = hashlib.sha256(f"{url} {key}".encode()).hexdigest()[:16]
        folder = Path(spool_dir or platformdirs.user_state_path("watchbill-client")).absolute() / name
        reading = WaitTimes(settle_time, usage_wait, delete_wait)
        self._recorder = Recorder(url, key, Spool(folder, spool_bytes), reading, exit_wait)
        self._gating = GateSettings(self._recorder, patience, result_wait)
        self._processor: TracingProcessor | None = None

    def capture(self, client: Client) -> Client:
        """Record the sessions and responses that this client and its `with_options()` copies use, and return it."""
        if not isinstance(client, OpenAI | AsyncOpenAI):
            raise TypeError(f"Pass an OpenAI or AsyncOpenAI client, not {type(client).__name__}.")
        attach(client, self._recorder)
        return client

    def session(self, session_id: str) -> AbstractContextManager[None]:
        """Put the Responses calls in a `with` block, in this thread or task, and their approvals in one session."""
        return in_session(session_id)

    def tracing_processor(self) -> "TracingProcessor":
        """Return a processor for the Agents SDK's `add_trace_processor` or `set_trace_processors`.

        Needs `watchbill-client[agents]`.
        """
        from watchbill_client._tracing import Processor

        if self._processor is None:
            self._processor = processor = Processor(self._recorder)
            self._recorder.traced = processor.reporting
        return self._processor

    @overload
    def gated(self, function: Handler, /, *, name: str | None = None) -> Gated: ...

    @overload
    def gated(self, /, *, name: str | None = None) -> Callable[[Handler], Gated]: ...

    def gated(
        self, function: Handler | None = None, /, *, name: str | None = None
    ) -> Gated | Callable[[Handler], Gated]:
        """Decorate a tool function, sync or async, so that it runs at most once a call, and only if approved.

        `name` is the tool's name in `Gated.call`, by default the function's. Elsewhere the agent's call names it.
        """
        if function is None:
            return lambda function: Gated(self._gating, function, name)
        return Gated(self._gating, function, name)

    @overload
    def stream(self, client: OpenAI, session_id: str, **options: Unpack[StreamOptions]) -> SessionStream: ...

    @overload
    def stream(self, client: AsyncOpenAI, session_id: str, **options: Unpack[StreamOptions]) -> AsyncSessionStream: ...

    def stream(
        self, client: OpenAI | AsyncOpenAI, session_id: str, **options: Unpack[StreamOptions]
    ) -> SessionStream | AsyncSessionStream:
        """Stream a turn like the SDK's `sessions.stream()`, with the same options, for `tool_handlers` of which some
        are gated.

        Without `input`, it resumes the session's latest turn. `requested_by` names the person on whose behalf the agent
        works, who then cannot approve its calls.
        """
        dispatcher = self._dispatcher(client, session_id, options, StreamOptions)
        headers = {name.lower(): value for name, value in (options.get("extra_headers") or {}).items()}
        loop = TurnLoop(
            dispatcher, options.get("input"), headers.get("idempotency-key", options.get("idempotency_key"))
        )
        face = AsyncSessionStream if isinstance(client, AsyncOpenAI) else SessionStream
        return face(loop, options.get("output_type"))

    def dispatch(self, client: OpenAI, session_id: str, **options: Unpack[DispatchOptions]) -> list[str]:
        """Ask about the session's pending calls, and run and answer those that are decided, waiting for nobody.

        Returns the ids of the approvals that are still open. Call it again when one is decided.
        """
        if isinstance(client, AsyncOpenAI):
            raise TypeError("Use `adispatch` with AsyncOpenAI.")
        return run_sync(self._dispatcher(client, session_id, options, DispatchOptions).once())

    async def adispatch(self, client: AsyncOpenAI, session_id: str, **options: Unpack[DispatchOptions]) -> list[str]:
        """`dispatch`, for AsyncOpenAI."""
        if isinstance(client, OpenAI):
            raise TypeError("Use `dispatch` with OpenAI.")
        return await self._dispatcher(client, session_id, options, DispatchOptions).once()

    def answer(self, response: Response | Json, **options: Unpack[AnswerOptions]) -> list[Any]:
        """Settle the calls that a response leaves to the application, and return the next request's input items.

        `shell`, `apply_patch` and `computer` are always gated, as are MCP approval requests. `tool_handlers` can be.
        `async_calls="defer"` leaves the calls that are marked `async` to a later `async_calls="only"`.
        """
        return run_sync(self._answer(Threads(), response, options))

    async def aanswer(self, response: Response | Json, **options: Unpack[AnswerOptions]) -> list[Any]:
        """`answer`, without blocking the event loop while it waits. Functions may be async."""
        return await self._answer(Tasks(), response, options)

    async def resume(
        self,
        agent: "Agent[Any]",
        run: "Paused",
        *,
        session_id: str | None = None,
        requested_by: str | None = None,
        **run_options: Any,
    ) -> "RunResult | RunResultStreaming":
        """Put an Agents SDK run's interruptions to Watchbill, and resume it with the decisions until it ends.

        `agent` is the one that the run started with, `run` is its result or its `RunState`, and `run_options` go to
        `Runner.run`. `session_id` is needed only for a run that has no trace.
        """
        resumption = self.resume_streamed(agent, run, session_id=session_id, requested_by=requested_by, **run_options)
        return await resumption._finish()

    def resume_streamed(
        self,
        agent: "Agent[Any]",
        run: "Paused",
        *,
        session_id: str | None = None,
        requested_by: str | None = None,
        **run_options: Any,
    ) -> "Resumption":
        """`resume`, through `Runner.run_streamed`. Read its `stream_events()`, and then its `result`."""
        from watchbill_client._resuming import Resumption

        return Resumption(self._gating, agent, run, session_id or "", requested_by, run_options)

    def check(
        self, session_id: str, *, passed: bool, name: str, detail: str | None = None, task_id: str | None = None
    ) -> None:
        """Record the application's own check of a task, by default the latest. One that did not pass fails the task."""
        if not isinstance(passed, bool):
            raise TypeError("`passed` must be True or False.")
        self._record(session_id, "check", {"name": name, "passed": passed, "detail": detail, "task_id": task_id})

    def charge(self, session_id: str, *, name: str, amount: Decimal | str, task_id: str | None = None) -> None:
        """Add a third party's fee, in US dollars, to the cost of a task, by default the latest."""
        if not isinstance(amount, Decimal | str):
            raise TypeError("`amount` must be a Decimal or a string, such as '0.25'.")
        try:
            dollars = Decimal(amount)
        except InvalidOperation:
            dollars = Decimal("NaN")
        if not dollars.is_finite() or dollars < 0:
            raise ValueError(f"`amount` must be a number of dollars that is not negative, and {amount!r} is not.")
        self._record(session_id, "charge", {"name": name, "amount": f"{dollars:f}", "task_id": task_id})

    def flush(self, timeout: float = 15) -> bool:
        """Wait for the usage of turns that have ended, and send everything.

        Returns False if time ran out or Watchbill is unavailable. The work then goes on in the background.
        """
        return self._recorder.flush(timeout)

    def close(self, timeout: float | None = None) -> bool:
        """Flush, spool what could not be sent, and stop capturing. The OpenAI clients go on working."""
        return self._recorder.close(self._recorder.exit_wait if timeout is None else timeout)

    async def aflush(self, timeout: float = 15) -> bool:
        """`flush`, without blocking the event loop."""
        return await anyio.to_thread.run_sync(self.flush, timeout, abandon_on_cancel=True)

    async def aclose(self, timeout: float | None = None) -> bool:
        """`close`, without blocking the event loop."""
        return await anyio.to_thread.run_sync(self.close, timeout, abandon_on_cancel=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _answer(self, runtime: Runtime, response: Response | Json, options: AnswerOptions) -> list[Json]:
        _refuse_unknown(options, AnswerOptions)
        body, runner = as_json(response), Runner(runtime, options.get("on_tool_error"))
        session_id = self._recorder.chains.name_of(body["id"]) or named_session.get() or body["id"]
        if (async_calls := options.get("async_calls", "wait")) not in get_args(AsyncCalls):
            raise ValueError('`async_calls` must be "wait", "defer" or "only".')
        built_in: Json = {name: options.get(name) for name in BUILT_IN.values()}
        answering = Answering(self._gating, runner, options.get("tool_handlers") or {}, built_in)
        return await answering.answer(body, session_id, options.get("requested_by"), async_calls)

    def _dispatcher(
        self, client: OpenAI | AsyncOpenAI, session_id: str, options: DispatchOptions, allowed: type[Any]
    ) -> Dispatcher:
        _refuse_unknown(options, allowed)
        # The input's idempotency key must not be used for results too.
        headers = {k: v for k, v in (options.get("extra_headers") or {}).items() if k.lower() != "idempotency-key"}
        request: Json = {"extra_headers": headers, "timeout": options.get("timeout", not_given)}
        runtime = Tasks() if isinstance(client, AsyncOpenAI) else Threads()
        session = AgentSession(client, session_id, runtime, self._gating.patience, request)
        runner = Runner(runtime, options.get("on_tool_error"))
        return Dispatcher(session, options.get("tool_handlers"), runner, options.get("requested_by"))

    def _record(self, session_id: str, kind: str, fields: Json) -> None:
        if not all(isinstance(each, str) and each.strip() for each in (session_id, fields["name"])):
            raise ValueError(f"A {kind} needs a session id and a name, as strings.")
        if self._recorder.closed:
            log.warning("The %s %r was not recorded, as this Watchbill is closed.", kind, fields["name"])
        self._recorder.put(own_record(session_id, kind, fields))


def _refuse_unknown(options: Mapping[str, object], allowed: type[Any]) -> None:
    if unknown := options.keys() - allowed.__optional_keys__:
        raise TypeError(f"Unknown arguments: {', '.join(sorted(unknown))}.")


@cache
def _shared() -> Watchbill:
    return Watchbill()


def capture(client: Client) -> Client:
    """Record this client's agent sessions in the project of `WATCHBILL_URL` and `WATCHBILL_KEY`, and return it."""
    return _shared().capture(client)
