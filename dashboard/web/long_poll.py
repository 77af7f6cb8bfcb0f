"""Hold `GET /api/v1/approvals/ID?wait=` until there is something to say, and only then pass it to Django.

Django keeps a thread for as long as it has a request, even for an async view, because some middleware is synchronous.
The route checks the key and the parameters for itself, after the wait. The only answer given here is the 204 that
`quiet=true` asks for, which means "keep waiting".
"""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from urllib.parse import parse_qsl

from channels.db import database_sync_to_async
from django.db import Error as DatabaseError
from django.http import HttpRequest

from approvals.core.waiting import Waiters
from approvals.models import Status
from approvals.web.api import MAX_WAIT_SECONDS, reader
from dashboard.config.body_limit import Application, Message, Receive, Send
from sessions.infrastructure.errors import Refused
from sessions.web.access.bearer import BearerKey

_ROUTE = re.compile(r"/api/v1/approvals/([\w-]+)", re.ASCII)
# Waits that began together end together. They take turns, so that they do not hold up a caller who has a decision.
TIMEOUTS_AT_ONCE = 2
KEY_THREADS = 4
# Quiet waits end on a shared tick, so that their callers ask again together and share the queries.
TICK_SECONDS = 2
_UNCHANGED = [(b"watchbill-wait", b"unchanged"), (b"cache-control", b"no-store")]
_waiting_key = BearerKey(reader.scopes, reads=False)
"""The few threads that check keys must not wait for the projector. The route catches up after the wait."""


class LongPoll:
    def __init__(self, application: Application) -> None:
        self.application = application
        self._waiters, self._timeouts = Waiters(), asyncio.Semaphore(TIMEOUTS_AT_ONCE)
        executor = ThreadPoolExecutor(KEY_THREADS, "long-poll")
        self._check_key = database_sync_to_async(_check_key, thread_sensitive=False, executor=executor)
        self._key_checks: dict[bytes, asyncio.Future[int | None]] = {}

    async def _project_of(self, scope: Message) -> int | None:
        """Check the caller's key. Callers with one key share a check that is under way, and none is remembered."""
        header = dict(scope["headers"]).get(b"authorization", b"")
        if header not in self._key_checks:
            self._key_checks[header] = asyncio.ensure_future(self._check_key(header))
            self._key_checks[header].add_done_callback(lambda _: self._key_checks.pop(header))
        return await asyncio.shield(self._key_checks[header])

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        route = _ROUTE.fullmatch(scope["path"]) if scope["method"] == "GET" else None
        query = dict(parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True)) if route else {}
        seconds = _seconds(query.get("wait", ""))
        project_id = await self._project_of(scope) if seconds else None
        if not route or project_id is None:
            await self.application(scope, receive, send)
            return

        async def hang_up() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass  # The route reads no body.

        async def time_out() -> bool:
            """Return whether a 204 will do."""
            quiet = query.get("quiet") == "true"
            past_tick = (asyncio.get_running_loop().time() + seconds) % TICK_SECONDS
            await asyncio.sleep(seconds - past_tick if quiet and seconds > TICK_SECONDS else seconds)
            if quiet and waiter.checked and await self._project_of(scope) == project_id:
                return True
            await turn.enter_async_context(self._timeouts)
            return False

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        async def send_out_of_turn(message: Message) -> None:
            await turn.aclose()  # A caller who is slow to read must not keep the turn.
            await send(message)

        unread: list[Message] = [{"type": "http.request"}]
        async with AsyncExitStack() as turn:
            with self._waiters.watch(project_id, route[1], query.get("while", Status.PENDING)) as waiter:
                endings = [asyncio.ensure_future(each) for each in (hang_up(), time_out(), waiter.changed.wait())]
                try:
                    ended, _ = await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
                finally:
                    for ending in endings:
                        ending.cancel()
            if endings[0] in ended:
                return
            if not waiter.changed.is_set() and endings[1].result():
                await send({"type": "http.response.start", "status": 204, "headers": _UNCHANGED})
                await send({"type": "http.response.body"})
            else:
                await self.application(scope, receive_again, send_out_of_turn)


def _seconds(wait: str) -> float:
    with suppress(ValueError):
        if float(wait) > 0:
            return min(float(wait), MAX_WAIT_SECONDS)
    return 0


def _check_key(header: bytes) -> int | None:
    """Return the project whose requests the caller may read, or None if the route should refuse it at once."""
    request = HttpRequest()
    request.META["HTTP_AUTHORIZATION"] = header.decode("latin-1")
    with suppress(Refused, DatabaseError):
        if key := _waiting_key(request):
            return int(key.project_id)
    return None
