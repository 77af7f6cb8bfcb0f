"""Requests to the Responses API whose replies are not relayed as they come: fetch one, record it and pay for it."""

from dashboard.gateway.admission import Admitted
from dashboard.gateway.budgets import released_unless_billed, reserve, settle_reservation
from dashboard.gateway.caller import Caller
from dashboard.gateway.continuing import continued_by
from dashboard.gateway.database import query
from dashboard.gateway.errors import unreadable_reply
from dashboard.gateway.gating import confirm_mcp_approvals, mcp_approvals_in
from dashboard.gateway.responses_api import as_record, id_of
from dashboard.gateway.round_log import RoundLog
from dashboard.gateway.services import Services
from dashboard.gateway.upstream_client import Reply, json_in
from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.lenient import mapping


class Fetcher:
    """Where `options` is None, the upstream gets the caller's own query string."""

    def __init__(self, services: Services, caller: Caller, admitted: Admitted) -> None:
        self._services, self._caller, self._admitted = services, caller, admitted
        self.headers: list[tuple[bytes, bytes]] = []
        """Of the latest reply."""

    async def fetch(self, method: str, path: str, request: Json | None = None, options: str | None = None) -> Json:
        body = exact_json.dumps(request).encode() if request else None
        async with self._services.send(self._admitted, self._caller, method, path, body, options) as reply:
            self.headers = reply.headers
            if reply.is_stream and mapping(request).get("background"):
                return await _first_response(reply)
            return json_in(await reply.read())

    async def fetch_and_charge(self, path: str, request: Json, options: str | None = None) -> Json:
        admitted = self._admitted
        reservation = await query(lambda: reserve(admitted, request, continued_by(admitted, request)))
        async with released_unless_billed(reservation):
            reply = await self.fetch("POST", path, request, options)
        response_id = await self.record(reply, request)
        await query(settle_reservation, admitted.project, reservation, response_id, reply)
        if reply.get("background") and (approvals := mcp_approvals_in(request)):
            await query(confirm_mcp_approvals, admitted, response_id, approvals)
        return reply

    async def record(self, reply: Json, request: Json | None = None) -> str:
        log = RoundLog(self._services.recorder, self._admitted, request)
        log.name(id_of(reply))
        log.add(log.labelled(as_record(reply)))
        await log.commit()
        await log.note_if_in_background(reply)
        return log.response_id


async def _first_response(stream: Reply) -> Json:
    """Return the response in a stream's first events.

    A response in the background goes on after its stream is closed.
    """
    async for _, data in stream.events():
        if data and (response := mapping(json_in(data).get("response"))):
            return response
    raise unreadable_reply("The upstream's stream has no response")
