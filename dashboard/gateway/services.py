"""What all the requests in one process share."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager

from approvals.core.waiting import Waiters
from dashboard.config.outages import outage_behind
from dashboard.gateway.admission import Admitted
from dashboard.gateway.caller import Caller
from dashboard.gateway.database import query
from dashboard.gateway.held_replies import HEARTBEAT, Hold, record_heartbeat
from dashboard.gateway.recording import Recorder
from dashboard.gateway.upstream_client import Reply, UpstreamClient, json_in
from sessions.domain.exact_json import Json

logger = logging.getLogger(__name__)


class Services:
    def __init__(self) -> None:
        self.process_id = secrets.token_hex(16)
        self.recorder, self.waiters, self._client = Recorder(), Waiters(), UpstreamClient()
        self._holding = 0
        self._heartbeats: asyncio.Task[None] | None = None

    def send(
        self,
        admitted: Admitted,
        caller: Caller,
        method: str,
        path: str,
        body: bytes | AsyncIterator[bytes] | None = None,
        options: str | None = None,
    ) -> AbstractAsyncContextManager[Reply]:
        """Send a request to the upstream. `options` is a query string, in place of the caller's."""
        options = caller.query if options is None else options
        url = f"{admitted.upstream.base_url}/{path}" + f"?{options}" * bool(options)
        headers = caller.headers | ({"content-type": "application/json"} if isinstance(body, bytes) else {})
        return self._client.request(method, url, admitted.upstream_key, headers, body)

    async def look_up(self, admitted: Admitted, caller: Caller, path: str) -> Json:
        """Make a read of the gateway's own, on the way to answering a caller."""
        headers = {name: value for name, value in caller.headers.items() if name == "openai-beta"}
        url = f"{admitted.upstream.base_url}/{path}"
        async with self._client.request("GET", url, admitted.upstream_key, headers, None) as reply:
            return json_in(await reply.read())

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Tell other processes that this one lives, while any reply is held here."""
        self._holding += 1
        if not self._heartbeats or self._heartbeats.done():
            self._heartbeats = asyncio.create_task(self._send_heartbeats())
        try:
            yield
        finally:
            self._holding -= 1

    async def abandon(self, hold: Hold) -> None:
        """Record that a held reply's caller has gone.

        Until this is noted no retry can take the reply over, so it outwaits the database's absence.
        """
        while True:
            try:
                return await query(hold.abandon)
            except Exception as error:
                if not outage_behind(error):
                    raise
                await asyncio.sleep(HEARTBEAT.total_seconds())

    async def _send_heartbeats(self) -> None:
        while self._holding:
            await asyncio.sleep(HEARTBEAT.total_seconds())
            try:
                await query(record_heartbeat, self.process_id)
            except Exception as error:
                logger.warning("The gateway could not note that it is alive (%s).", type(error).__name__)
