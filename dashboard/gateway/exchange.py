"""One request for a reply from a model: play its rounds, record each, and answer the application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from approvals.core.gateway_calls import screen_of
from dashboard.gateway.admission import Admitted
from dashboard.gateway.amendments import delete_amendments, find_amendments
from dashboard.gateway.background import Background
from dashboard.gateway.background_requests import BackgroundRequest
from dashboard.gateway.budgets import cancel_reservation, reserve, settle_reservation
from dashboard.gateway.caller import JSON, UNBUFFERED, Caller, request_in
from dashboard.gateway.calls import Decision, ProposedCall, answers_in
from dashboard.gateway.continuing import continued_by
from dashboard.gateway.database import query
from dashboard.gateway.dialect import Dialect, Relay
from dashboard.gateway.errors import (
    CallerGone,
    GatewayError,
    UpstreamError,
    as_gateway_error,
    calls_denied,
    may_be_billed,
)
from dashboard.gateway.gating import confirm_mcp_approvals, mcp_approvals_in
from dashboard.gateway.holding import HeldReplyDecider
from dashboard.gateway.progress import Progress, Round
from dashboard.gateway.response_amendments import CONVERSATION
from dashboard.gateway.response_relay import ResponseRelay
from dashboard.gateway.round_log import RoundLog
from dashboard.gateway.services import Services
from dashboard.gateway.upstream_client import json_in
from sessions.domain import exact_json
from sessions.domain.exact_json import Json, parsed
from sessions.domain.lenient import label, mapping, text

SILENT_HOLD_SECONDS = 30
"""After this, a reply that is not streamed is begun with spaces. Its status can then no longer be an error's."""


class Exchange:
    def __init__(self, services: Services, caller: Caller, admitted: Admitted, dialect: Dialect, body: bytes) -> None:
        self._services, self._caller, self._admitted, self._dialect = services, caller, admitted, dialect
        self._body, self._request = body, request_in(body)
        self._relay = dialect.relay_to(caller, self._request) if self._request.get("stream") is True else None
        self._decider = HeldReplyDecider(services, caller, admitted, dialect, self._relay, body)
        self._headers, self._raw_reply = list[tuple[bytes, bytes]](), b""
        self._reservation: str | None = None
        """None until this round has been admitted."""

    async def run(self) -> None:
        try:
            async with failing_in_the_stream(self._caller, self._relay):
                progress = await self._begin()
                while not await self._play_round(progress):
                    pass
        finally:
            await self._decider.abandon()

    async def _begin(self) -> Progress:
        request, has_held_duplicate = await query(self._prepare)
        if not (has_held_duplicate and (progress := await self._decider.take_over())):
            return Progress(self._dialect.path, self._request, request)
        if self._relay:
            for reply in (*(each.reply for each in progress.earlier), progress.reply):
                await self._relay.replay(reply or {})
        return progress

    def _prepare(self) -> tuple[Json, bool]:
        """Return the request for the upstream, and whether one just like it is being held."""
        project, key_id = self._admitted.project, self._admitted.key.pk
        has_choices = self._request.get("n") not in (None, 1) and self._request.keys() & {"tools", "functions"}
        if has_choices and screen_of(project).may_hold(""):
            raise GatewayError(400, "several_choices", "Calls cannot be held in several choices. Leave `n` at 1.")
        patches = find_amendments(project, self._dialect.anchors(self._request, key_id))
        self._decider.used_once = [anchor for anchor in patches if anchor.startswith(CONVERSATION)]
        request = self._dialect.for_upstream(self._request, patches, key_id)
        if not (has_held_duplicate := self._decider.has_held_duplicate()):
            self._reserve(request)
        return request, has_held_duplicate

    def _reserve(self, request: Json) -> None:
        self._reservation = reserve(self._admitted, request, continued_by(self._admitted, request))

    async def _play_round(self, progress: Progress) -> bool:
        """Return whether the application has its answer."""
        if progress.reply is None:
            await self._call_model(progress)
        reply, passed = progress.reply or {}, list(self._relay.passed if self._relay else ())
        if isinstance(self._relay, ResponseRelay) and self._relay.is_resumable:
            background = Background(self._services, self._caller, BackgroundRequest(self._admitted, is_streamed=True))
            await background.stream_on(self._relay, reply)
            return True
        calls = [call for call in self._dialect.calls_in(reply) if not _take(call, passed)]
        decisions = await self._decider.wait(progress, calls, self._keep_alive) if calls or progress.earlier else []
        if not self._decider.needs_another_round(decisions):
            await self._answer(progress, decisions)
            return True
        if not progress.has_rounds_left:
            raise calls_denied(decisions[-1].answers[0].get("output"))
        progress.request = self._dialect.next_request(progress, answers := answers_in(decisions))
        progress.earlier.append(Round(reply, answers, any(each.is_refusal for each in decisions)))
        progress.reply = None
        return False

    async def _call_model(self, progress: Progress) -> None:
        if self._reservation is None:
            await query(self._reserve, progress.request)
        log, dialect = RoundLog(self._services.recorder, self._admitted, progress.request), self._dialect
        try:
            # A whole reply is paid for even if its caller has gone, so it is awaited and recorded.
            sending = self._send(progress, log)
            reply = await (self._caller.unless_disconnected(sending) if self._relay else sending)
        except (GatewayError, UpstreamError, CallerGone) as error:
            if log.is_in_background:  # Only the stream has ended. A later read has the response's end and its usage.
                await self._commit(log, {})
                await self._note_delivery(progress.request, log.response_id)
                raise
            is_billed = bool(log.response_id) or may_be_billed(error)  # An error can come after the reply has begun.
            failure = dialect.failure(progress.request, error_in(error), is_billed)
            log.name(dialect.id_of(failure))
            log.add(log.labelled(dialect.as_record(failure | {"id": log.response_id})))
            await self._commit(log, failure if is_billed else None)
            raise
        if not log.response_id:
            log.name(dialect.id_of(reply))
            log.add(log.labelled(dialect.as_record({"id": log.response_id} | reply)))
        await self._commit(log, reply)
        progress.reply, progress.response_id = reply, log.response_id
        await log.note_if_in_background(reply)
        if reply.get("status") != "failed":
            await self._note_delivery(progress.request, log.response_id)
        if self._relay and self._raw_reply:  # The upstream ignored `stream`.
            await self._relay.replay(reply)

    async def _note_delivery(self, request: Json, response_id: str) -> None:
        """Record that the upstream now has what the gateway added to the request."""
        if used := self._decider.used_once:
            await query(delete_amendments, self._admitted.project, used)
            self._decider.used_once = []
        if request is not self._request and (approvals := mcp_approvals_in(request)):
            await query(confirm_mcp_approvals, self._admitted, response_id, approvals)

    async def _commit(self, log: RoundLog, billed: Json | None) -> None:
        await log.commit(with_pieces=True)
        if self._reservation and billed is None:
            await query(cancel_reservation, self._reservation)
        elif self._reservation and billed is not None:
            await query(settle_reservation, self._admitted.project, self._reservation, log.response_id, billed)
        self._reservation = None

    async def _send(self, progress: Progress, log: RoundLog) -> Json:
        async def may_pass(call: ProposedCall) -> bool:
            if not log.response_id or (await query(screen_of, self._admitted.project)).may_hold(call.tool):
                return False
            await log.commit()
            return True

        body = self._body if progress.request is self._request else exact_json.dumps(progress.request).encode()
        async with self._services.send(self._admitted, self._caller, "POST", self._dialect.path, body) as reply:
            self._headers, self._raw_reply = reply.headers, b""
            if self._relay and reply.is_stream:
                return await self._relay.relay(reply, log, may_pass)
            self._raw_reply = await reply.read()
            return json_in(self._raw_reply)

    async def _keep_alive(self, waited: float) -> None:
        if self._relay:
            await self._relay.keep_alive()
        elif waited >= SILENT_HOLD_SECONDS:
            await self._caller.start(200, (dict(self._headers) | dict([JSON, UNBUFFERED])).items())
            await self._caller.write(b" ")

    async def _answer(self, progress: Progress, decisions: list[Decision]) -> None:
        if self._relay:
            await self._relay.finish(progress, decisions)
            return
        shown = self._dialect.as_shown(progress.reply or {}, decisions)
        await self._caller.answer(200, self._headers, (shown is progress.reply and self._raw_reply) or shown)


@asynccontextmanager
async def failing_in_the_stream(caller: Caller, relay: Relay | None) -> AsyncIterator[None]:
    """Send an error as one of the stream's events, once it has begun and its status cannot change."""
    try:
        yield
    except Exception as error:
        if isinstance(error, CallerGone) or not (relay and caller.has_started):
            raise
        await relay.fail(error_in(error if isinstance(error, UpstreamError) else as_gateway_error(error)))


def error_in(error: Exception) -> Json:
    if isinstance(error, GatewayError):
        return error.as_json()
    if not isinstance(error, UpstreamError):
        return {"code": "caller_gone", "message": "The application hung up before the reply ended."}
    said = error.body.decode(errors="replace")
    found = mapping(mapping(parsed(said)).get("error"))
    return found if text(found.get("message")) else {"code": f"http_{error.status}", "message": label(said, 500)}


def _take(call: ProposedCall, calls: list[ProposedCall]) -> bool:
    if is_there := call in calls:
        calls.remove(call)
    return is_there
