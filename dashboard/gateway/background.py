"""Lead a response in the background through its rounds, for whichever poll or stream comes for it."""

import asyncio
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from dashboard.gateway.amendments import delete_amendments, find_amendment, save_amendments
from dashboard.gateway.background_deciding import BackgroundDecider
from dashboard.gateway.background_requests import BackgroundRequest
from dashboard.gateway.budgets import release_reservations
from dashboard.gateway.caller import Caller
from dashboard.gateway.calls import Decision, answers_in, needs_another_round
from dashboard.gateway.database import query
from dashboard.gateway.deciding import RETRY_SECONDS
from dashboard.gateway.errors import GatewayError, UpstreamError, calls_denied, may_be_billed, unreadable_reply
from dashboard.gateway.fetching import Fetcher
from dashboard.gateway.progress import MAX_REFUSED_ROUNDS, MAX_ROUNDS, Progress, Round
from dashboard.gateway.response_amendments import CONTINUED
from dashboard.gateway.response_relay import ResponseRelay, as_shown
from dashboard.gateway.responses_api import DIALECT, calls_in, next_request
from dashboard.gateway.round_log import RoundLog
from dashboard.gateway.services import Services
from sessions.domain.exact_json import Json
from sessions.domain.lenient import text
from sessions.domain.records import response_key
from sessions.domain.times import to_micros
from sessions.infrastructure import sql

ANSWERED = ("completed", "incomplete")
"""The statuses of a response whose calls can be released."""
_SETTINGS = ("model", "instructions", "tools", "reasoning", "text", "metadata", "conversation", "service_tier")
_TIME_TO_CONTINUE = timedelta(minutes=1)


class Background:
    def __init__(self, services: Services, caller: Caller, begun: BackgroundRequest) -> None:
        self._services, self._caller = services, caller
        self._admitted, self._is_streamed = begun

    async def poll(self, reply: Json, rounds: int) -> Json:
        """Return the response as a poll sees it.

        A poll is not kept waiting. Until its calls are decided, the response reads as still in progress.
        """
        if not (calls := calls_in(reply)):
            return reply
        progress = _progress_of(reply)
        if decisions := await query(self._decider().look, progress, calls):
            if not needs_another_round(decisions):
                return as_shown(reply, decisions)
            await self._next_round(progress, decisions, rounds)
        return reply | {"status": "in_progress", "output": [], "usage": None, "completed_at": None}

    async def resume(self, relay: ResponseRelay, id: str, options: str) -> None:
        """Resume a stream.

        Every round is read from its start, so that the relay gives each event the number that it had before.
        """
        await self.stream_on(relay, await self._relay_round(relay, id, options), options)

    async def stream_on(self, relay: ResponseRelay, reply: Json, options: str = "stream=true") -> None:
        """Relay the rest, from the end of the first round, of which all but the calls have been relayed."""
        earlier = list[Round]()
        while True:
            progress, calls = _progress_of(reply), calls_in(reply)
            progress.original, progress.earlier = progress.original | {"stream": True}, earlier
            if reply.get("status") not in ANSWERED or not (calls or earlier):
                return await relay.finish(progress, [Decision(call) for call in calls])
            decisions = await self._decider().wait(progress, calls, lambda _: relay.keep_alive())
            if not needs_another_round(decisions):
                return await relay.finish(progress, decisions)
            while not (later := await self._next_round(progress, decisions, len(earlier))):
                await self._caller.unless_disconnected(asyncio.sleep(RETRY_SECONDS))
                await relay.keep_alive()
            earlier.append(Round(reply, answers_in(decisions), any(each.is_refusal for each in decisions)))
            reply = await self._relay_round(relay, later, options)

    def _decider(self) -> BackgroundDecider:
        return BackgroundDecider(self._services, self._caller, self._admitted)

    async def _relay_round(self, relay: ResponseRelay, id: str, options: str) -> Json:
        log = RoundLog(self._services.recorder, self._admitted, None)
        log.name(id)
        try:
            async with self._services.send(
                self._admitted, self._caller, "GET", f"responses/{id}", None, options
            ) as got:
                if not got.is_stream:
                    raise unreadable_reply("The upstream's reply is not a stream")
                reply = await self._caller.unless_disconnected(relay.relay(got, log))
        finally:
            await log.commit(with_pieces=True)
        await query(release_reservations, self._admitted.project, log.response_id, reply)
        return reply | {"id": id}

    async def _next_round(self, progress: Progress, decisions: list[Decision], rounds: int) -> str:
        """Return the id of the response that goes on from this one. Empty while another reader is asking for it."""
        if rounds >= (MAX_REFUSED_ROUNDS if any(each.is_refusal for each in decisions) else MAX_ROUNDS):
            raise calls_denied(decisions[-1].answers[0].get("output"))
        project, anchor = self._admitted.project, f"{CONTINUED} {(progress.reply or {}).get('id')}"
        if (taken := await query(self._claim_next_round, anchor, progress.response_id)) is not None:
            return text(taken.get("in"))
        # The upstream streams only a response that was begun as a stream.
        request = next_request(progress, answers_in(decisions)) | ({"stream": True} if self._is_streamed else {})
        try:
            later = await Fetcher(self._services, self._caller, self._admitted).fetch_and_charge(
                DIALECT.path, request, ""
            )
        except (GatewayError, UpstreamError) as error:
            if not may_be_billed(error) or (isinstance(error, GatewayError) and not error.may_be_retried):
                await query(delete_amendments, project, [anchor])
            raise
        await query(save_amendments, project, progress.response_id, {anchor: {"in": later.get("id")}})
        return text(later.get("id"))

    @transaction.atomic
    def _claim_next_round(self, anchor: str, response_id: str) -> Json | None:
        """Claim the right to ask for the next round, or return another reader's claim.

        Of several readers, one gets None and asks the model again. If it fails to, a later one does.
        """
        project, now = self._admitted.project, timezone.now()
        sql.lock(f"{anchor} {project.pk}")
        patch = find_amendment(project, anchor)
        if patch and patch.get("since", to_micros(now)) > to_micros(now - _TIME_TO_CONTINUE):
            return patch
        save_amendments(project, response_id, {anchor: {"since": to_micros(now)}})
        return None


def _progress_of(reply: Json) -> Progress:
    request = {name: reply[name] for name in _SETTINGS if reply.get(name) is not None} | {"background": True}
    return Progress(DIALECT.path, request, request, reply, response_key(text(reply.get("id"))))
