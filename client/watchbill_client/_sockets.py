"""Watch the messages of `responses.connect()`, leaving them as they are."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from importlib import import_module
from typing import Any

from watchbill_client._lanes import Lanes
from watchbill_client._log import log_errors
from watchbill_client._recorder import Recorder

RecorderOf = Callable[[Any], Recorder | None]


@cache
def watch_sockets(recorder_of: RecorderOf) -> None:
    """Wrap the SDK's `connect` methods.

    A socket bypasses the HTTP client, the one thing that a client's copies share, so the classes are wrapped.
    """
    for name in ("openai.resources.responses", "openai.resources.beta.responses"):
        with log_errors():
            module = import_module(name)
            for resource in (module.Responses, module.AsyncResponses):
                resource.connect = _watching(resource.connect, recorder_of)


def _watching(connect: Callable[..., Any], recorder_of: RecorderOf) -> Callable[..., Any]:
    @wraps(connect)
    def watching(resource: Any, *args: Any, **options: Any) -> Any:
        manager = connect(resource, *args, **options)
        with log_errors():
            if recorder := recorder_of(resource._client):
                _tap_each_socket(manager, recorder)
        return manager

    return watching


def _tap_each_socket(manager: Any, recorder: Recorder) -> None:
    """Watch every socket that a manager opens. It opens another each time that it reconnects."""
    open_socket = manager._connect_ws

    def opening(*args: Any, **options: Any) -> Any:
        return _Tap(open_socket(*args, **options), recorder).install()

    async def opening_async(*args: Any, **options: Any) -> Any:
        return _Tap(await open_socket(*args, **options), recorder).install()

    manager._connect_ws = opening_async if inspect.iscoroutinefunction(open_socket) else opening


class _Tap:
    def __init__(self, socket: Any, recorder: Recorder) -> None:
        self._socket, self._lanes = socket, Lanes(recorder)
        self._send, self._recv, self._close = socket.send, socket.recv, socket.close

    def install(self) -> Any:
        is_async = inspect.iscoroutinefunction(self._recv)
        taps = (self.asend, self.arecv, self.aclose) if is_async else (self.send, self.recv, self.close)
        with log_errors():
            vars(self._socket).update(zip(("send", "recv", "close"), taps, strict=True))
        return self._socket

    def send(self, message: Any, *args: Any, **options: Any) -> None:
        # It is noted first, as another thread may read the reply at once.
        self._send(_noted(self._lanes.sent, message), *args, **options)

    async def asend(self, message: Any, *args: Any, **options: Any) -> None:
        await self._send(_noted(self._lanes.sent, message), *args, **options)

    def recv(self, *args: Any, **options: Any) -> Any:
        with self._reading():
            return _noted(self._lanes.received, self._recv(*args, **options))

    async def arecv(self, *args: Any, **options: Any) -> Any:
        with self._reading():
            return _noted(self._lanes.received, await self._recv(*args, **options))

    def close(self, *args: Any, **options: Any) -> None:
        self._end()
        self._close(*args, **options)

    async def aclose(self, *args: Any, **options: Any) -> None:
        self._end()
        await self._close(*args, **options)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        from websockets.exceptions import ConnectionClosed  # Installed only by those who use sockets.

        try:
            yield
        except ConnectionClosed:
            self._end()
            raise

    def _end(self) -> None:
        with log_errors():
            self._lanes.end()


def _noted(note: Callable[[bytes], None], message: Any) -> Any:
    with log_errors():
        note(message.encode() if isinstance(message, str) else bytes(message))
    return message
