"""The application's side of one request."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterable
from typing import Any, TypeVar

from dashboard.config.body_limit import Message, Receive, Send
from dashboard.gateway.errors import CallerGone, GatewayError
from sessions.domain import exact_json
from sessions.domain.exact_json import Json, parsed
from sessions.domain.limits import MIB, RECORD_BYTES

Result = TypeVar("Result")
Headers = Iterable[tuple[bytes, bytes]]
JSON = (b"content-type", b"application/json")
UNBUFFERED = (b"x-accel-buffering", b"no")
"""Or nginx keeps back what is sent as a sign of life."""
EVENT_STREAM = (b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache"), UNBUFFERED
BODY_BYTES = RECORD_BYTES - MIB
"""With its envelope, a request must fit in one record."""


class Caller:
    def __init__(self, scope: Message, receive: Receive, send: Send) -> None:
        self.method: str = scope["method"]
        self.query: str = scope["query_string"].decode("latin-1")
        self.headers = {name.decode("latin-1"): value.decode(errors="replace") for name, value in scope["headers"]}
        self.has_started = False
        self._receive, self._send = receive, send
        self._hang_up: asyncio.Future[Message] | None = None

    async def body_parts(self) -> AsyncIterator[bytes]:
        while (message := await self._receive())["type"] == "http.request":
            yield message.get("body", b"")
            if not message.get("more_body"):
                self._hang_up = asyncio.ensure_future(self._receive())
                return
        raise CallerGone

    async def read_body(self) -> bytes:
        body = bytearray()
        async for part in self.body_parts():
            body += part
            if len(body) > BODY_BYTES:
                raise GatewayError(413, "request_too_large", f"The request is larger than {BODY_BYTES // MIB} MiB.")
        return bytes(body)

    @property
    def is_gone(self) -> bool:
        return bool(self._hang_up and self._hang_up.done())

    async def unless_disconnected(self, work: Awaitable[Result]) -> Result:
        """Abandon the work if the caller hangs up first."""
        task = asyncio.ensure_future(work)
        endings: list[asyncio.Future[Any]] = [task, self._hang_up] if self._hang_up else [task]
        try:
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        finally:
            is_abandoned = task.cancel()
        if is_abandoned:
            await asyncio.wait([task])
            raise CallerGone
        return task.result()

    async def start(self, status: int, headers: Headers) -> None:
        if not self.has_started:
            self.has_started = True
            await self._send({"type": "http.response.start", "status": status, "headers": list(headers)})

    async def write(self, part: bytes) -> None:
        await self._send({"type": "http.response.body", "body": part, "more_body": True})

    async def end(self, last: bytes = b"") -> None:
        await self._send({"type": "http.response.body", "body": last})

    async def answer(self, status: int, headers: Headers, body: bytes | Json) -> None:
        body = body if isinstance(body, bytes) else exact_json.dumps(body).encode()
        await self.start(status, (dict([JSON]) | dict(headers) | {b"content-length": b"%d" % len(body)}).items())
        await self.end(body)

    def close(self) -> None:
        if self._hang_up:
            self._hang_up.cancel()


def request_in(body: bytes) -> Json:
    if not isinstance(request := parsed(body.decode(errors="replace")), dict):
        raise GatewayError(400, "invalid_json", "The request's body must be a JSON object, and not compressed.")
    return request
