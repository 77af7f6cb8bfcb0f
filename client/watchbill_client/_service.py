"""Read one session's saved objects from OpenAI, at the address and with the credentials that the application used."""

import asyncio
import inspect
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import httpx2

from watchbill_client._records import Json, mapping, now, parse
from watchbill_client._retry_after import retry_after

OWN_REQUEST = "watchbill"
"""A request extension that keeps our own reads from being captured."""
TIMEOUT = 20
_HEADERS_OF_ONE_REQUEST = ("content-", "accept", "transfer-encoding", "idempotency-key", "x-stainless-", "traceparent")
_PARAMETERS_OF_ONE_REQUEST = ("include_obfuscation", "stream")

Get = Callable[..., httpx2.Response]


class Unreadable(Exception):
    def __init__(self, reason: str, *, lasting: bool, status: int | None = None, wait: float = 0) -> None:
        super().__init__(reason)
        self.lasting, self.status, self.wait = lasting, status, wait


class Reply(NamedTuple):
    at: int
    """Just before the request, so that an event that arrives meanwhile counts as newer."""
    raw: bytes
    body: Json

    @property
    def objects(self) -> list[Json]:
        return [each for each in self.body.get("data") or [] if isinstance(mapping(each).get("id"), str)]


class Connections:
    """Stands in for the SDK's default HTTP client, and so outlives the application's client and its event loop."""

    @cached_property
    def _http(self) -> httpx2.Client:
        return httpx2.Client(follow_redirects=True)

    def get(self, url: str, **options: Any) -> httpx2.Response:
        return self._http.get(url, **options)

    def close(self) -> None:
        if "_http" in vars(self):
            self._http.close()


def borrow(http: httpx2.Client | httpx2.AsyncClient, loop: asyncio.AbstractEventLoop | None) -> Get:
    """Return a `get` that uses the application's HTTP client.

    One that it configured may hold a proxy or a certificate, so it is never bypassed.
    """

    def get(url: str, **options: Any) -> httpx2.Response:
        if http.is_closed:
            raise Unreadable("the application closed its HTTP client", lasting=True)
        if not inspect.iscoroutinefunction(http.get):
            return http.get(url, **options)  # type: ignore[return-value]
        if loop is None or loop.is_closed():
            raise Unreadable("the application's event loop had ended", lasting=True)
        reading = asyncio.run_coroutine_threadsafe(http.get(url, **options), loop)
        try:
            reply: httpx2.Response = reading.result(TIMEOUT)
        finally:
            reading.cancel()
        return reply

    return get


class Service:
    def __init__(self, get: Get, request: httpx2.Request, session_url: str) -> None:
        self._get, self._url = get, session_url
        self._headers = [
            (name, value)
            for name, value in request.headers.raw
            if not name.decode().lower().startswith(_HEADERS_OF_ONE_REQUEST)
        ]
        self._query = {k: v for k, v in request.url.params.items() if k not in _PARAMETERS_OF_ONE_REQUEST}

    def read(self, path: str = "", **query: str) -> Reply:
        at = now()
        try:
            options = {"headers": self._headers, "timeout": TIMEOUT, "extensions": {OWN_REQUEST: True}}
            reply = self._get(self._url + path, params=self._query | query, **options)
        except Unreadable:
            raise
        except Exception as error:  # The application's own transport can raise anything.
            raise Unreadable(f"OpenAI could not be reached ({type(error).__name__})", lasting=False) from error
        status = reply.status_code
        if status == 200 and (body := parse(reply.content)):
            return Reply(at, reply.content, body)
        # The reply's own message is left out, as it can quote the key.
        lasting = 300 <= status < 500 and status not in (408, 409, 429)
        raise Unreadable(f"OpenAI answered {status}", lasting=lasting, status=status, wait=retry_after(reply.headers))

    def pages(self, path: str, after: str | None = None, limit: int = 100) -> Iterator[Reply]:
        """Yield a list's pages, oldest first."""
        while True:
            page = self.read(path, order="asc", limit=str(limit), **({"after": after} if after else {}))
            yield page
            if not page.body.get("has_more") or page.body.get("last_id") in (None, after):
                return
            after = page.body["last_id"]
