"""The provider's side of a request. Only listed headers cross in either direction, and neither key does."""

import re
from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import NamedTuple

import aiohttp
from yarl import URL

from dashboard.gateway.errors import GatewayError, UpstreamError, unreadable_reply
from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.limits import MIB, RECORD_BYTES

CONNECT_SECONDS, SILENT_SECONDS = 10, 900
REPLY_BYTES = RECORD_BYTES - MIB
STREAM_BYTES = 128 * MIB
"""An item's pieces are kept until it ends, so a stream that never ends must be cut off."""
_SENT_ON = re.compile(
    r"content-type|accept|user-agent|openai-beta|idempotency-key|originator|session-id|thread-id"
    r"|x-client-request-id|x-codex-[\w-]+"
)
_PASSED_BACK = re.compile(
    rb"content-type|content-disposition|retry-after(-ms)?|x-request-id|x-should-retry|x-ratelimit-[\w-]+"
    rb"|openai-(model|processing-ms|version)|x-codex-[\w-]+"
)
_END_OF_EVENT = re.compile(rb"(?:\n|\r\n|\r(?=\r))(?:\n|\r\n|\r(?=[^\n]))")
"""A line can end in three ways. A CR that is the last byte so far may be the first half of a CRLF."""
_MIN_SECRET_LENGTH = 8
"""A local server's key is often a mere word, which must not be cut out of its replies."""


class Event(NamedTuple):
    frame: bytes
    """As it came, with its blank line."""
    data: str


class Reply:
    def __init__(self, response: aiohttp.ClientResponse, key: str) -> None:
        self._response, self._key = response, key.encode()
        self.status, self.is_stream = response.status, response.content_type == "text/event-stream"
        lowered = ((name.lower(), self._without_key(value)) for name, value in response.raw_headers)
        self.headers = [(name, value) for name, value in lowered if _PASSED_BACK.fullmatch(name)]

    def parts(self) -> AsyncIterator[bytes]:
        return self._response.content.iter_any()

    async def parts_without_key(self) -> AsyncIterator[bytes]:
        rest = b""
        async for part in self.parts():
            joined = self._without_key(rest + part)
            cut = max(0, len(joined) - len(self._key))  # The key can straddle two parts.
            rest = joined[cut:]
            yield joined[:cut]
        yield rest

    async def read(self) -> bytes:
        body = bytearray()
        async for part in self.parts():
            body += part
            _require_within(REPLY_BYTES, len(body))
        return self._without_key(bytes(body))

    async def events(self) -> AsyncIterator[Event]:
        unread = bytearray()
        async for part in self.parts():
            searched, start = max(0, len(unread) - 3), 0
            unread += part
            for end in [match.end() for match in _END_OF_EVENT.finditer(unread, searched)]:
                yield self._event(bytes(unread[start:end]))
                start = end
            del unread[:start]
            _require_within(REPLY_BYTES, len(unread))
            _require_within(STREAM_BYTES, self._response.content.total_bytes)
        if unread.strip():
            yield self._event(bytes(unread) + b"\n\n")

    def _event(self, frame: bytes) -> Event:
        lines = (frame := self._without_key(frame.lstrip(BOM_UTF8))).splitlines()
        data = b"\n".join(line.removeprefix(b"data:").strip() for line in lines if line.startswith(b"data:"))
        return Event(frame, data.decode(errors="replace"))

    def _without_key(self, content: bytes) -> bytes:
        return content.replace(self._key, b"[the upstream's key]") if len(self._key) >= _MIN_SECRET_LENGTH else content


class UpstreamClient:
    """One pool of connections for an event loop."""

    def __init__(self) -> None:
        timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=SILENT_SECONDS)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), timeout=timeout, cookie_jar=aiohttp.DummyCookieJar()
        )

    @asynccontextmanager
    async def request(
        self, method: str, url: str, key: str, headers: Mapping[str, str], body: bytes | AsyncIterator[bytes] | None
    ) -> AsyncIterator[Reply]:
        sent = {name: value for name, value in headers.items() if _SENT_ON.fullmatch(name)}
        if not isinstance(body, bytes | None) and "content-length" in headers:
            sent["content-length"] = headers["content-length"]
        sent["authorization"] = f"Bearer {key}"
        try:
            address = URL(url, encoded=True)
            async with self._session.request(method, address, headers=sent, data=body, allow_redirects=False) as got:
                reply = Reply(got, key)
                if reply.status >= 400:
                    raise UpstreamError(reply.status, reply.headers, await reply.read())
                if reply.status >= 300:
                    raise GatewayError(502, "upstream_redirect", "The upstream redirected, which is never followed.")
                yield reply
        except aiohttp.SocketTimeoutError:
            raise GatewayError(504, "upstream_timeout", f"The upstream was silent for {SILENT_SECONDS} s.") from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            raise GatewayError(502, "upstream_unreachable", "The upstream cannot be reached.") from None
        except aiohttp.ClientError as error:
            # Its text can quote the request.
            cause = type(error).__name__
            raise GatewayError(502, "upstream_failed", f"The connection to the upstream failed ({cause}).") from None


def json_in(content: bytes | str) -> Json:
    try:
        value = exact_json.capture_decoder.decode(content if isinstance(content, str) else content.decode())
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise unreadable_reply("The upstream's reply is not a JSON object")
    return value


def _require_within(limit: int, size: int) -> None:
    if size > limit:
        raise unreadable_reply(f"The upstream's reply is larger than {limit // MIB} MiB")
