"""Store the small batches that are sent to `POST /api/v1/events` ahead of Django, several to a transaction.

Django's handling of a request costs more than storing a few records. Only the usual case is taken here. Any other
request, and any that fails for a reason of its own, goes on to the route, which gives the answer.
"""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial
from hashlib import sha256
from io import BytesIO

from channels.db import database_sync_to_async
from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.core.handlers.asgi import ASGIRequest

from dashboard.config.back_pressure import EVENTS, LARGE_BYTES, MAX_WAIT_SECONDS, SMALL_AT_ONCE
from dashboard.config.body_limit import Application, Message, Receive, Send
from dashboard.config.group_commit import Backlog, GroupCommit
from dashboard.config.outages import outage_behind
from sessions.domain import exact_json
from sessions.formats.reader import GZIP_MAGIC
from sessions.infrastructure.errors import Refused
from sessions.ingest.report import Report
from sessions.projections.backlog import project_streams
from sessions.web.access.bearer import sending_key
from sessions.web.importing.events_api import store_together

KEYS_REMEMBERED = 256
_HEADERS = [(b"content-type", b"application/json; charset=utf-8"), (b"x-content-type-options", b"nosniff")]
logger = logging.getLogger(__name__)


class SmallBatches:
    def __init__(self, application: Application) -> None:
        self.application, self._under_way = application, 0
        threads = ThreadPoolExecutor(SMALL_AT_ONCE + 1, "small-batches")
        in_a_thread = partial(database_sync_to_async, thread_sensitive=False, executor=threads)
        self._store, self._backlog = in_a_thread(_store), Backlog(in_a_thread(project_streams))
        # Each key has a line of its own, so that one which waits for a session's lock holds up no other.
        self._line_of = lru_cache(KEYS_REMEMBERED)(lambda _: GroupCommit(self._write, SMALL_AT_ONCE))

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if not _is_usual(scope):
            await self.application(scope, receive, send)
            return
        parts = [await receive()]
        while parts[-1].get("more_body"):
            parts.append(await receive())
        if parts[-1]["type"] == "http.disconnect":
            return
        body = b"".join(part.get("body", b"") for part in parts)
        report = None if body.startswith(GZIP_MAGIC) else await self._submit(ASGIRequest(scope, BytesIO(body)))
        if report and report.sessions:
            reply = exact_json.dumps(report.as_json()).encode()
            headers = [*_HEADERS, (b"content-length", b"%d" % len(reply))]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": reply})
            return

        async def receive_again() -> Message:
            return parts.pop(0) if parts else await receive()

        await self.application(scope, receive_again, send)

    async def _submit(self, request: ASGIRequest) -> Report | None:
        line = self._line_of(sha256(request.META.get("HTTP_AUTHORIZATION", "").encode()).digest())
        self._under_way += 1
        try:
            return await line.submit(None, request) if _passes_middleware(request) else None
        except Exception as error:
            if outage_behind(error):
                raise
            logger.warning("Batches could not be stored together (%s). Each is tried alone.", type(error).__name__)
            return None
        finally:
            self._under_way -= 1

    async def _write(self, requests: list[ASGIRequest]) -> list[Report | None]:
        """A sender that is alone has its records projected at once. Otherwise whoever reads first waits for that."""
        with suppress(TimeoutError):  # Senders wait for the projector, or it could fall ever further behind them.
            async with asyncio.timeout(MAX_WAIT_SECONDS):
                await self._backlog.at_rest.wait()
        reports: list[Report | None] = await self._store(requests, deferred=self._under_way > 1)
        self._backlog.add(stream_id for report in reports if report for stream_id in report.behind)
        return reports


def _is_usual(scope: Message) -> bool:
    if (scope["method"], scope["path"]) != EVENTS or scope["query_string"]:
        return False
    return 0 < int(dict(scope["headers"]).get(b"content-length", 0)) <= LARGE_BYTES


def _passes_middleware(request: ASGIRequest) -> bool:
    try:
        request.get_host()
    except DisallowedHost:
        return False
    return request.is_secure() or not settings.SECURE_SSL_REDIRECT


def _store(requests: list[ASGIRequest], *, deferred: bool) -> list[Report | None]:
    """They all have the same key."""
    key = None
    with suppress(Refused):
        key = sending_key(requests[0])
    if not key:
        return [None] * len(requests)
    return [*store_together(key, [request.read() for request in requests], deferred=deferred)]
