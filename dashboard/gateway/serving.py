"""Admit a request, give it to its route, and answer whatever goes wrong in OpenAI's shape."""

from collections.abc import AsyncIterator

from dashboard.config.body_limit import Message, Receive, Send
from dashboard.config.outages import RETRY_AFTER_SECONDS
from dashboard.gateway import chat_api, responses_api
from dashboard.gateway.admission import Admitted, admit
from dashboard.gateway.agents_api import AgentsApi
from dashboard.gateway.budgets import released_unless_billed, reserve
from dashboard.gateway.caller import Caller, request_in
from dashboard.gateway.continuing import Continued
from dashboard.gateway.database import query
from dashboard.gateway.errors import CallerGone, GatewayError, UpstreamError, as_gateway_error
from dashboard.gateway.exchange import Exchange
from dashboard.gateway.reads import Reads
from dashboard.gateway.routes import Route, route_for
from dashboard.gateway.services import Services


async def serve(services: Services, scope: Message, receive: Receive, send: Send, *, upstream: str, path: str) -> None:
    caller = Caller(scope, receive, send)
    try:
        await _route(services, caller, await query(admit, upstream, caller.headers), path)
    except CallerGone:
        pass
    except Exception as error:
        # Once a reply has begun, all that can be done is to leave it unfinished, which its SDK sees as a failure.
        if not isinstance(error, UpstreamError):
            await _refuse(caller, as_gateway_error(error))
        elif not caller.has_started:
            await caller.answer(error.status, error.headers, error.body)
    finally:
        caller.close()


async def _route(services: Services, caller: Caller, admitted: Admitted, path: str) -> None:
    if (route := route_for(caller.method, path)) == Route.PASS:
        parts = caller.body_parts() if caller.method == "POST" else await caller.read_body() or None
        await _pass_through(services, caller, admitted, path, parts)
        return
    body, reads = await caller.read_body(), Reads(services, caller, admitted)
    match route:
        case Route.RESPONSE:
            await Exchange(services, caller, admitted, responses_api.DIALECT, body).run()
        case Route.CHAT:
            await Exchange(services, caller, admitted, chat_api.DIALECT, body).run()
        case Route.COMPACTION:
            await reads.compact(body)
        case Route.EMBEDDING:  # It is not recorded, so a budget goes on counting its estimate.
            reservation = await query(reserve, admitted, request_in(body), Continued(), has_output=False)
            async with released_unless_billed(reservation):
                await _pass_through(services, caller, admitted, path, body)
        case Route.READ_RESPONSE:
            await reads.response(path)
        case Route.READ_ITEMS:
            await reads.items(path, body)
        case Route.AGENTS:
            await AgentsApi(services, caller, admitted).serve(path, body)


async def _pass_through(
    services: Services, caller: Caller, admitted: Admitted, path: str, body: bytes | AsyncIterator[bytes] | None
) -> None:
    async with services.send(admitted, caller, caller.method, path, body) as reply:
        await caller.start(reply.status, reply.headers)
        async for part in reply.parts_without_key():
            if caller.is_gone:
                return
            await caller.write(part)
    await caller.end()


async def _refuse(caller: Caller, error: GatewayError) -> None:
    if not caller.has_started:
        headers = [(b"x-should-retry", b"true" if error.may_be_retried else b"false")]
        headers += [(b"retry-after", b"%d" % RETRY_AFTER_SECONDS)] * (error.status == 503)
        await caller.answer(error.status, headers, {"error": error.as_json()})
