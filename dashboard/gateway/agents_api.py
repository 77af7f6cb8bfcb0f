"""The Agents API's routes that can start work or return a call."""

from collections.abc import AsyncIterator
from urllib.parse import parse_qsl, quote, urlencode

from django.db import transaction
from django.utils import timezone

from dashboard.gateway import agents_sessions
from dashboard.gateway.admission import Admitted
from dashboard.gateway.agents_gating import TOOL_RESULT, SessionGate
from dashboard.gateway.agents_relay import SessionRelay
from dashboard.gateway.budgets import has_budget_that_stops, keep_until_counted, released_unless_billed, reserve
from dashboard.gateway.caller import EVENT_STREAM, Caller, request_in
from dashboard.gateway.continuing import Continued
from dashboard.gateway.database import query
from dashboard.gateway.errors import CallerGone, GatewayError, as_gateway_error, unreadable_reply
from dashboard.gateway.recording import Observed, observed
from dashboard.gateway.services import Services
from dashboard.gateway.upstream_client import Event, Reply, json_in
from sessions.connectors.discovery import ACTIVE
from sessions.connectors.leases import request_read
from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.lenient import label, mapping, sequence, text
from sessions.domain.times import to_micros

SESSIONS = "agents/sessions"
_STARTS_NO_WORK = {
    TOOL_RESULT,
    *(f"agent.session.input.{kind}" for kind in ("cancel", "clear_outcome")),
    *(f"agent.session.input.{kind}_approval_request_result" for kind in ("mcp", "computer_use")),
}


class AgentsApi:
    def __init__(self, services: Services, caller: Caller, admitted: Admitted) -> None:
        self._services, self._caller, self._admitted = services, caller, admitted

    async def serve(self, path: str, body: bytes) -> None:
        match self._caller.method, path.split("/")[2:]:
            case "POST", []:
                await self._create(request_in(body))
            case "GET", []:
                await self._list_sessions()
            case _, [_]:
                await self._read_or_update(path, request_in(body) if self._caller.method == "POST" else None)
            case "POST", [session_id, "events"]:
                await self._send_input(session_id, request_in(body))
            case "GET", [session_id, "events"]:
                await self._subscribe(session_id)
            case _, [session_id, *_]:
                await self._list_items(session_id, path)

    async def _create(self, request: Json) -> None:
        admitted, events, reservation = self._admitted, _events_in(request), ""
        events += [{"type": "agent.session.input.message"}] * bool(request.get("input"))
        is_limited = await query(has_budget_that_stops, admitted.project)
        if events and is_limited:
            agent = await self._agent_of(request)
            name = label(agent.get("name")) or label(admitted.metadata.get("agent")) or label(agent.get("id"))
            priced = request | {field: agent.get(field) for field in ("model", "service_tier")}
            reservation = await query(reserve, admitted, priced, Continued(), agent=name)
        sent = observed(agents_sessions.input_record(admitted, events, gives_work=True))

        @transaction.atomic
        def begin(snapshot: Json) -> str:
            session_id = agents_sessions.start_following(admitted, (sent[0], snapshot))
            agents_sessions.record(admitted, session_id, sent)
            keep_until_counted(admitted.project, reservation, session_id, sent[0])
            return session_id

        # The session runs whether or not its caller stays, so it is recorded before a hang-up is heeded.
        sending = self._services.send(admitted, self._caller, "POST", SESSIONS, _as_bytes(request))
        async with released_unless_billed(reservation), sending as reply:
            if reply.is_stream:
                first = await _first_event(stream := reply.events())
                await self._relay(reply, await query(begin, json_in(first.data)), stream, {}, first)
            else:
                gate = self._gate(await query(begin, session := json_in(await reply.read())))
                await self._caller.answer(reply.status, reply.headers, await query(gate.shown_session, session))

    async def _agent_of(self, request: Json) -> Json:
        saved, given = Json(), mapping(request.get("agent"))
        if agent_id := text(request.get("agent_id")).strip("."):
            saved = await self._services.look_up(self._admitted, self._caller, f"agents/{quote(agent_id, safe='')}")
        return saved | {name: value for name, value in given.items() if value is not None}

    async def _send_input(self, session_id: str, request: Json) -> None:
        """Pass input events on.

        Results and cancels are passed on even when the work that comes with them is refused.
        """
        await self._require_followed(session_id)
        events, reservation, refusal = _events_in(request), "", None
        others = [event for event in events if text(event.get("type")) in _STARTS_NO_WORK]
        try:
            reservation = await query(self._reserve_turn, session_id, request) if others != events else ""
        except GatewayError as error:
            if not others:
                raise
            events, refusal = others, error
        async with released_unless_billed(reservation):
            sent = request | {"events": await query(self._prepare_input, session_id, events, others != events)}
            path = f"{SESSIONS}/{session_id}/events"
            async with self._services.send(self._admitted, self._caller, "POST", path, _as_bytes(sent)) as reply:
                await reply.read()
        if refusal:
            raise GatewayError(refusal.status, refusal.code, f"{refusal} Only its results and cancels were passed on.")
        await self._caller.answer(reply.status, reply.headers, b"")

    def _reserve_turn(self, session_id: str, request: Json) -> str:
        agents_sessions.require_continuable(admitted := self._admitted, session_id)
        session = admitted.project.sessions.get(key=session_id)
        priced = request | {"model": session.model, "service_tier": session.row.agent_facts.tier}
        reservation = reserve(admitted, priced, Continued((session_id,)), agent=session.agent)
        keep_until_counted(admitted.project, reservation, session_id, _now())
        return reservation

    @transaction.atomic
    def _prepare_input(self, session_id: str, events: list[Json], gives_work: bool) -> list[Json]:
        admitted, events = self._admitted, list(map(self._gate(session_id).as_sent, events))
        sent = agents_sessions.input_record(admitted, events, gives_work=gives_work)
        agents_sessions.record(admitted, session_id, observed(sent))
        if gives_work:
            request_read(admitted.project.pk, session_id)
        return events

    async def _subscribe(self, session_id: str) -> None:
        async with self._services.send(self._admitted, self._caller, "GET", f"{SESSIONS}/{session_id}/events") as reply:
            if not reply.is_stream:
                raise unreadable_reply("The upstream's reply is not an event stream")
            snapshot = await self._look_up(session_id)
            await query(agents_sessions.require_continuable, self._admitted, await query(self._follow, snapshot))
            await self._relay(reply, session_id, reply.events(), snapshot[1])

    async def _relay(
        self, reply: Reply, session_id: str, events: AsyncIterator[Event], session: Json, first: Event | None = None
    ) -> None:
        relay = SessionRelay(self._services, self._caller, self._admitted, session_id)
        await self._caller.start(200, (dict(reply.headers) | dict(EVENT_STREAM)).items())
        try:
            await relay.receive(first or Event(b":\n\n", ""))
            await self._caller.unless_disconnected(relay.run(events, session))
        except CallerGone:
            raise
        except Exception as error:
            await relay.fail(as_gateway_error(error).as_json())
        await self._caller.end()

    async def _read_or_update(self, path: str, changes: Json | None) -> None:
        at, body = _now(), None if changes is None else _as_bytes(changes)
        async with self._services.send(self._admitted, self._caller, self._caller.method, path, body) as reply:
            session = json_in(await reply.read())
        if changes is not None:
            await query(agents_sessions.start_following, self._admitted, (at, session))
        shown = await query(self._shown, (at, session), is_polled=changes is None)
        await self._caller.answer(reply.status, reply.headers, shown)

    async def _list_sessions(self) -> None:
        at = _now()
        async with self._services.send(self._admitted, self._caller, "GET", SESSIONS) as reply:
            page = json_in(await reply.read())
        listed = map(mapping, sequence(page.get("data")))
        shown = [await query(self._shown, (at, each)) if each.get("required_actions") else each for each in listed]
        await self._caller.answer(reply.status, reply.headers, page | {"data": shown})

    async def _list_items(self, session_id: str, path: str) -> None:
        await self._require_followed(session_id)
        async with self._services.send(self._admitted, self._caller, "GET", path) as reply:
            page, cursors = json_in(await reply.read()), [""]
        while True:
            items = list(map(mapping, sequence(page.get("data"))))
            shown = await query(self._gate(session_id).shown_items, items)
            after = text(page.get("last_id")) or text((items or [{}])[-1].get("id"))
            if shown or not page.get("has_more") or after in cursors:  # An SDK stops at an empty page.
                await self._caller.answer(reply.status, reply.headers, page | {"data": shown})
                return
            cursors.append(after)
            parameters = urlencode(dict(parse_qsl(self._caller.query)) | {"after": after})
            page = await self._services.look_up(self._admitted, self._caller, f"{path}?{parameters}")

    async def _require_followed(self, session_id: str) -> None:
        if not await query(agents_sessions.is_followed, self._admitted, session_id):
            await query(self._follow, await self._look_up(session_id))

    async def _look_up(self, session_id: str) -> Observed:
        at = _now()
        session = await self._services.look_up(self._admitted, self._caller, f"{SESSIONS}/{session_id}")
        if session.get("id") != session_id:
            raise unreadable_reply("The upstream's reply is about another session")
        return at, session

    def _follow(self, snapshot: Observed) -> str:
        if not agents_sessions.is_followed(self._admitted, session_id := text(snapshot[1].get("id"))):
            return agents_sessions.start_following(self._admitted, snapshot)
        if snapshot[1].get("status") in ACTIVE:
            agents_sessions.keep_following(self._admitted, session_id)
        return session_id

    def _shown(self, snapshot: Observed, *, is_polled: bool = False) -> Json:
        return self._gate(self._follow(snapshot)).shown_session(snapshot[1], is_polled=is_polled)

    def _gate(self, session_id: str) -> SessionGate:
        return SessionGate(self._admitted, self._caller, session_id)


def _now() -> int:
    return to_micros(timezone.now())


def _events_in(request: Json) -> list[Json]:
    events = request.get("events") or []
    if not isinstance(events, list) or not all(isinstance(event, dict) for event in events):
        raise GatewayError(400, "invalid_events", "`events` must be a list of objects.")
    return list(events)


def _as_bytes(request: Json) -> bytes:
    """Encode a request afresh, so that the upstream cannot read a repeated key otherwise than it was read here."""
    return exact_json.dumps(request).encode()


async def _first_event(events: AsyncIterator[Event]) -> Event:
    while event := await anext(events, None):
        if event.data:
            return event
    raise GatewayError(502, "upstream_failed", "The upstream's stream closed before it named a session.")
