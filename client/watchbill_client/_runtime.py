"""Let one piece of logic serve sync and async callers.

The logic is written as coroutines that wait only through a `Runtime`. With `Threads` they block and never suspend,
so `run_sync` can run them without an event loop.
"""

import asyncio
import contextvars
import inspect
import queue
import socket
import threading
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Protocol, TypeVar, cast

import anyio
import anyio.to_thread

Value = TypeVar("Value")
Work = Coroutine[Any, Any, None]


class Runtime(Protocol):
    async def sleep(self, seconds: float) -> None: ...

    async def blocking(self, work: Callable[[], Value]) -> Value: ...

    async def resolve(self, value: Any) -> Any:
        """Return the result of a call to the SDK or to the application, either of which may be async."""

    def adapt(self, work: Coroutine[Any, Any, Any]) -> Any:
        """Wrap work of our own, as the application would return it: for `resolve` to take."""

    def spawn(self, work: Work) -> None: ...

    def post(self, message: object) -> None:
        """Leave a message for `receive`, from spawned work."""

    async def receive(self, timeout: float) -> Any:
        """Return the next message, or None if no message came in time."""

    async def read(self, stream: Any) -> Any:
        """Return the next event of one of the SDK's streams, or None at its end."""

    async def shut(self, stream: Any) -> None:
        """Close the stream, if there is one, and let go of spawned work."""


def run_sync(work: Coroutine[Any, Any, Value]) -> Value:
    try:
        work.send(None)
    except StopIteration as done:
        return cast(Value, done.value)
    work.close()
    raise RuntimeError("Synchronous work tried to wait for an event loop.")


class Threads:
    def __init__(self) -> None:
        self._messages: queue.SimpleQueue[object] = queue.SimpleQueue()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def blocking(self, work: Callable[[], Value]) -> Value:
        return work()

    async def resolve(self, value: Any) -> Any:
        if inspect.isawaitable(value):
            getattr(value, "close", lambda: None)()
            raise TypeError("An async function needs AsyncOpenAI, or `acall`.")
        return value

    def adapt(self, work: Coroutine[Any, Any, Any]) -> Any:
        return run_sync(work)

    def spawn(self, work: Work) -> None:
        context = contextvars.copy_context()
        threading.Thread(target=lambda: context.run(run_sync, work), name="watchbill-waiter", daemon=True).start()

    def post(self, message: object) -> None:
        self._messages.put(message)

    async def receive(self, timeout: float) -> Any:
        try:
            return self._messages.get(timeout=timeout)
        except queue.Empty:
            return None

    async def read(self, stream: Any) -> Any:
        return next(stream, None)

    async def shut(self, stream: Any) -> None:
        if stream is None:
            return
        response = stream.response
        # Closing a socket does not wake the thread that is reading it. An HTTP/2 socket is shared, so it is spared.
        if not response.is_closed and response.http_version == "HTTP/1.1":
            with suppress(KeyError, AttributeError, OSError):
                response.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)
        stream.close()


class Tasks:
    def __init__(self) -> None:
        self._messages: asyncio.Queue[object] = asyncio.Queue()
        self._tasks: set[asyncio.Task[None]] = set()

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)

    async def blocking(self, work: Callable[[], Value]) -> Value:
        # A limiter of its own, so that long polls cannot use up the application's worker threads.
        return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))

    async def resolve(self, value: Any) -> Any:
        return await value if inspect.isawaitable(value) else value

    def adapt(self, work: Coroutine[Any, Any, Any]) -> Any:
        return work

    def spawn(self, work: Work) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def post(self, message: object) -> None:
        self._messages.put_nowait(message)

    async def receive(self, timeout: float) -> Any:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                return await self._messages.get()
        return None

    async def read(self, stream: Any) -> Any:
        return await anext(stream, None)

    async def shut(self, stream: Any) -> None:
        for task in self._tasks:
            task.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.gather(*self._tasks, return_exceptions=True)
            if stream is not None:
                await stream.close()
