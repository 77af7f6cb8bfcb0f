"""Routes that return what a model made earlier. They show a call only as it was released."""

from contextlib import suppress
from datetime import timedelta
from urllib.parse import parse_qs

from django.db import transaction
from django.utils import timezone

from approvals.core.showing import request_for, screen_of
from approvals.models import RELEASED
from dashboard.gateway.admission import Admitted
from dashboard.gateway.amendments import find_amendments, save_amendments
from dashboard.gateway.budgets import release_reservations, released_unless_billed, reserve, settle_reservation
from dashboard.gateway.caller import Caller
from dashboard.gateway.calls import Decision, call_in
from dashboard.gateway.continuing import continued_by
from dashboard.gateway.database import query
from dashboard.gateway.errors import GatewayError
from dashboard.gateway.exchange import MAX_REFUSED_ROUNDS, request_in
from dashboard.gateway.gating import as_it_may_be_read, ask_about, is_undecided, release
from dashboard.gateway.progress import Progress
from dashboard.gateway.responses_api import DIALECT as RESPONSES_API
from dashboard.gateway.round_log import RoundLog
from dashboard.gateway.services import Services
from dashboard.gateway.upstream_client import json_in
from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.lenient import identifier, mapping, sequence, text
from sessions.domain.records import response_key
from sessions.domain.times import to_micros
from sessions.formats.response_objects import output_of
from sessions.infrastructure import sql
from sessions.infrastructure.errors import Conflict

_SETTINGS = ("model", "instructions", "tools", "reasoning", "text", "metadata", "conversation", "service_tier")
_TIME_TO_CONTINUE = timedelta(minutes=1)


class Reads:
    def __init__(self, services: Services, caller: Caller, admitted: Admitted) -> None:
        self._services, self._caller, self._admitted = services, caller, admitted
        self._headers: list[tuple[bytes, bytes]] = []

    async def compact(self, body: bytes) -> None:
        """Its output repeats only what the application sent, and what an amendment has added to that."""
        request, key_id = request_in(body), self._admitted.key.pk
        patches = await query(find_amendments, self._admitted.project, RESPONSES_API.anchors(request, key_id))
        request = RESPONSES_API.for_upstream(request, patches, key_id)
        reply = await self._pay_for("responses/compact", request)
        output = await query(self._readable, sequence(reply.get("output")), "", {})
        await self._caller.answer(200, self._headers, reply | {"output": output})

    async def items(self, path: str, body: bytes) -> None:
        found = await self._fetch(self._caller.method, path, request_in(body) if body else None)
        if isinstance(found.get("data"), list):
            await self._caller.answer(200, self._headers, found | {"data": await query(self._readable, found["data"])})
        elif shown := await query(self._readable, [found]):
            await self._caller.answer(200, self._headers, shown[0])
        else:
            raise GatewayError(404, "call_withheld", "This item is a call that has not been released.")

    async def response(self, path: str) -> None:
        if parse_qs(self._caller.query).get("stream", ["false"]) != ["false"]:
            raise GatewayError(400, "cannot_resume", "A stream cannot be resumed here. Retrieve the response instead.")
        asked_for, *action = path.split("/")[1:]
        id, rounds = asked_for, 0
        while later := (await query(self._patch, f"continued {id}")).get("in"):
            id, rounds = later, rounds + 1
        reply = await self._fetch(self._caller.method, "/".join(["responses", id, *action]))
        response_id = await self._record(reply, None)
        await query(release_reservations, self._admitted.project, response_id, reply)
        if reply.get("status") in ("queued", "in_progress"):  # Half of a call cannot be judged.
            reply |= {"output": [item for item in output_of(reply) if not call_in(item)]}
        elif reply.get("background") and reply.get("status") in ("completed", "incomplete") and not action:
            reply = await self._first_showing(reply, rounds)
        else:
            metadata = mapping(reply.get("metadata"))
            output = await query(self._readable, sequence(reply.get("output")), response_id, metadata)
            reply |= {"output": output}
        await self._caller.answer(200, self._headers, reply)

    async def _first_showing(self, reply: Json, rounds: int) -> Json:
        """A poll is not kept waiting. Until its calls are decided, the response reads as still in progress."""
        waiting: Json = reply | {"status": "in_progress", "output": [], "usage": None, "completed_at": None}
        request = {name: reply[name] for name in _SETTINGS if reply.get(name) is not None} | {"background": True}
        progress = Progress(RESPONSES_API.path, request, request, reply, response_key(text(reply.get("id"))))
        if (decisions := await query(self._settle, progress)) is None:
            return waiting
        if not decisions or any(each.shown for each in decisions):
            return RESPONSES_API.as_shown(reply, decisions)
        if rounds >= MAX_REFUSED_ROUNDS and any(each.is_refusal for each in decisions):
            raise GatewayError(403, "calls_denied", "The model went on making calls that were denied.")
        if await query(self._take_turn, progress):
            request = RESPONSES_API.next_request(progress, {each.call.call_id: each.answers for each in decisions})
            later = await self._pay_for("responses", request)
            patch = {f"continued {reply.get('id')}": {"in": later.get("id")}}
            await query(save_amendments, self._admitted.project, progress.response_id, patch)
        return waiting

    def _settle(self, progress: Progress) -> list[Decision] | None:
        reply, screen = progress.reply or {}, screen_of(self._admitted.project)
        calls = RESPONSES_API.calls_in(reply)
        if not any(screen.names(call.tool) for call in calls) and not self._has_requests(progress.response_id):
            return [Decision(call, call.item) for call in calls]
        asked = ask_about(self._admitted, progress.response_id, calls, mapping(reply.get("metadata")))
        if is_undecided(asked) or self._caller.is_gone:
            return None
        with suppress(Conflict), transaction.atomic():
            decisions = release(self._admitted, progress.response_id, asked, again=True)
            if any(each.shown for each in decisions):
                patches = RESPONSES_API.amendments(progress, decisions, self._admitted.key.pk)
                save_amendments(self._admitted.project, progress.response_id, patches)
            return decisions
        return None

    def _has_requests(self, response_id: str) -> bool:
        return self._admitted.project.approval_requests.filter(turn_id=response_id).exists()

    @transaction.atomic
    def _take_turn(self, progress: Progress) -> bool:
        """Of several polls, one asks the model again. If it fails to, a later one does."""
        anchor, now = f"continued {(progress.reply or {}).get('id')}", timezone.now()
        sql.lock(f"{anchor} {self._admitted.project.pk}")
        if (patch := self._patch(anchor)) and patch.get("since", to_micros(now)) > to_micros(now - _TIME_TO_CONTINUE):
            return False
        save_amendments(self._admitted.project, progress.response_id, {anchor: {"since": to_micros(now)}})
        return True

    def _patch(self, anchor: str) -> Json:
        return find_amendments(self._admitted.project, [anchor]).get(anchor, {})

    def _readable(self, items: list[object], response_id: str = "", metadata: Json | None = None) -> list[Json]:
        """Without the calls that were not released, or their outputs."""
        shown = list[Json | None]()
        for item in map(mapping, items):
            if call := call_in(item):
                shown.append(as_it_may_be_read(self._admitted, call, response_id, metadata or {}))
            elif call_id := identifier(item.get("call_id") or item.get("approval_request_id")):
                request = request_for(self._admitted.project, response_id, call_id)
                shown.append(None if request and request.showing and request.status not in RELEASED else item)
            else:
                shown.append(item)
        return list(filter(None, shown))

    async def _pay_for(self, path: str, request: Json) -> Json:
        admitted = self._admitted
        reservation = await query(lambda: reserve(admitted, request, continued_by(admitted, request)))
        async with released_unless_billed(reservation):
            reply = await self._fetch("POST", path, request)
        await query(settle_reservation, admitted.project, reservation, await self._record(reply, request), reply)
        return reply

    async def _fetch(self, method: str, path: str, request: Json | None = None) -> Json:
        body = exact_json.dumps(request).encode() if request else None
        async with self._services.send(self._admitted, self._caller, method, path, body) as reply:
            self._headers = reply.headers
            return json_in(await reply.read())

    async def _record(self, reply: Json, request: Json | None) -> str:
        log = RoundLog(self._services.recorder, self._admitted, request)
        log.name(RESPONSES_API.id_of(reply))
        log.add(log.labelled(RESPONSES_API.as_record(reply)))
        await log.commit()
        return log.response_id
