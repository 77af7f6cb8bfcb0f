"""OpenAI's Agents API through its SDK, as raw JSON: the SDK's own models reject or misread real replies."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple, Self

from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.lenient import label, mapping, sequence, text

OPENAI_URL = "https://api.openai.com/v1"
PAGE_SIZE = 100
REQUESTS_AT_ONCE = 16
ATTEMPTS = 3
REQUEST_SECONDS = 60
SILENT_STREAM_SECONDS = 600
PAUSE_WITHOUT_RETRY_AFTER = 5
MAX_PAUSE = 3600


class RemoteError(Exception):
    """The message is fit to show, and never holds the key."""

    def __init__(self, message: str, status: int = 0, code: str = "") -> None:
        super().__init__(message)
        self.status, self.code = status, code

    @property
    def temporary(self) -> bool:
        return self.status in (0, 408, 409, 429) or self.status >= 500


class Reading(NamedTuple):
    at: float
    """Just before the request, so that an event which arrived meanwhile outranks it."""
    body: Json

    @property
    def objects(self) -> list[Json]:
        return [
            each for each in sequence(self.body.get("data")) if text(mapping(each).get("type")) or "id" in mapping(each)
        ]

    @property
    def next_cursor(self) -> str:
        """`last_id` can differ from the last object's id, and is the one to follow."""
        last = text(self.body.get("last_id")) or text((self.objects or [{}])[-1].get("id"))
        return last if self.body.get("has_more") else ""


class Remote:
    def __init__(self, base_url: str, key: str) -> None:
        # Imported here because it would add a second to every command, and to every server with no connection.
        import httpx2
        import openai

        def client(seconds: float) -> "openai.AsyncOpenAI":
            http = openai.DefaultAsyncHttpxClient(limits=httpx2.Limits(max_keepalive_connections=REQUESTS_AT_ONCE))
            timeout = httpx2.Timeout(seconds, connect=10)
            # The SDK would take these from the server's environment, which belongs to no one project.
            unset: Any = {"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit}
            return openai.AsyncOpenAI(
                api_key=key,
                admin_api_key=key,
                base_url=base_url,
                max_retries=0,
                timeout=timeout,
                http_client=http,
                default_headers=unset,
            )

        # Streams have a pool of their own, because each request scans every connection in its pool.
        self._clients = client(REQUEST_SECONDS), client(SILENT_STREAM_SECONDS)
        self.sessions = self._clients[0].beta.agents.sessions.with_raw_response
        self._key, self._request_slots, self.paused_until = key, asyncio.Semaphore(REQUESTS_AT_ONCE), 0.0

    @property
    def usage(self) -> Any:
        return self._clients[0].admin.organization.usage.with_raw_response

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for client in self._clients:
            await client.close()

    async def call(self, method: Callable[..., Any], *args: str, attempts: int = ATTEMPTS, **options: Any) -> Reading:
        """Make one request, with retries. `method` is one of those under `self.sessions` or `self.usage`."""
        while True:
            attempts -= 1
            try:
                async with self._request_slots:
                    await self._wait_out_pause()
                    at = time.time()
                    with self._plain_errors():
                        reply = await method(*args, **options)
                        return Reading(at, mapping(exact_json.capture_decoder.decode(reply.text or "{}")))
            except RemoteError as error:
                if not (attempts and error.temporary):
                    raise
            await asyncio.sleep(1 / attempts)

    async def pages(
        self, method: Callable[..., Any], *args: str, after: str = "", **options: Any
    ) -> AsyncIterator[Reading]:
        while True:
            query: Json = {"limit": PAGE_SIZE, "order": "asc"} | options | ({"after": after} if after else {})
            page = await self.call(method, *args, **query)
            yield page
            if page.next_cursor in ("", after):
                return
            after = page.next_cursor

    @asynccontextmanager
    async def stream(self, session_id: str) -> AsyncIterator[AsyncIterator[bytes]]:
        await self._wait_out_pause()
        events = self._clients[1].beta.agents.sessions.events.with_streaming_response
        with self._plain_errors():
            async with events.stream(session_id, include_obfuscation=False) as response:
                yield response.iter_bytes()

    async def download(self, session_id: str, artifact_id: str) -> AsyncIterator[bytes]:
        artifacts = self._clients[0].beta.agents.sessions.artifacts.with_streaming_response
        with self._plain_errors():
            async with artifacts.content(artifact_id, session_id=session_id) as response:
                async for chunk in response.iter_bytes():
                    yield chunk

    async def _wait_out_pause(self) -> None:
        while (left := self.paused_until - time.time()) > 0:
            await asyncio.sleep(left)

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        import httpx2
        import openai

        try:
            yield
        except openai.APIStatusError as error:
            status, asked = error.status_code, error.response.headers.get("retry-after", "")
            if status == 429 or (asked and status >= 500):
                # One request's refusal holds back all the others on this key.
                self.paused_until = max(self.paused_until, time.time() + _seconds_to_wait(asked))
            # A refusal of a key quotes it, or part of it.
            said = "" if status == 401 else label(text(mapping(error.body).get("message")).replace(self._key, "…"), 300)
            raise RemoteError(f"OpenAI answered {status}. {said}".strip(), status, text(error.code)) from None
        except (openai.APIConnectionError, httpx2.TransportError) as error:
            raise RemoteError(f"OpenAI could not be reached ({type(error.__cause__ or error).__name__}).") from None
        except (ValueError, RecursionError):
            raise RemoteError("The reply was not JSON.") from None


def _seconds_to_wait(retry_after: str) -> float:
    try:
        numeric = retry_after.replace(".", "", 1).isdecimal()
        return min(
            MAX_PAUSE,
            float(retry_after) if numeric else parsedate_to_datetime(retry_after).timestamp() - time.time(),
        )
    except ValueError:
        return PAUSE_WITHOUT_RETRY_AFTER
