"""One request for a reply from a model: send it, record it, hold its calls, and answer the application."""

import asyncio
import logging
import time
from contextlib import suppress

from django.db import transaction
from django.utils import timezone

from approvals.core.showing import screen_of
from approvals.models import Status
from dashboard.config.outages import outage_behind
from dashboard.gateway import held_replies
from dashboard.gateway.admission import Admitted
from dashboard.gateway.amendments import find_amendments, forget_amendments, save_amendments
from dashboard.gateway.budgets import cancel_reservation, reserve, settle_reservation
from dashboard.gateway.caller import JSON, Caller
from dashboard.gateway.calls import Decision, ProposedCall
from dashboard.gateway.continuing import continued_by, require_not_erased
from dashboard.gateway.database import query
from dashboard.gateway.dialect import Dialect
from dashboard.gateway.errors import CallerGone, GatewayError, UpstreamError, as_ours, may_be_billed
from dashboard.gateway.gating import Asked, ask_about, is_undecided, release
from dashboard.gateway.held_replies import Hold
from dashboard.gateway.progress import Progress, Round
from dashboard.gateway.response_amendments import CONVERSATION
from dashboard.gateway.round_log import RoundLog
from dashboard.gateway.services import Services
from dashboard.gateway.upstream_client import json_in
from sessions.domain import exact_json
from sessions.domain.exact_json import Json, parsed
from sessions.domain.lenient import label, mapping, text
from sessions.infrastructure.errors import Conflict

MAX_REFUSED_ROUNDS, MAX_ROUNDS = 3, 20
"""How often the model is asked again after a refusal, and in all, with answers to MCP approval requests."""
KEEP_ALIVE_SECONDS = 5
SILENT_HOLD_SECONDS = 30
"""After this, a reply that is not streamed is begun with spaces. Its status can then no longer be an error's."""
RETRY_SECONDS = 2
"""Between looks at a frozen call, or at a database that is away."""
logger = logging.getLogger(__name__)


class Exchange:
    def __init__(self, services: Services, caller: Caller, admitted: Admitted, dialect: Dialect, body: bytes) -> None:
        self._services, self._caller, self._admitted, self._dialect = services, caller, admitted, dialect
        self._body, self._request = body, request_in(body)
        self._fingerprint = held_replies.fingerprint_of(admitted, dialect.path, body)
        self._relay = dialect.relay_to(caller, self._request) if self._request.get("stream") is True else None
        self._headers, self._raw_reply = list[tuple[bytes, bytes]](), b""
        self._used_once: list[str] = []
        self._hold: Hold | None = None
        self._reservation: str | None = None
        """None until this round has been admitted."""

    async def run(self) -> None:
        try:
            progress = await self._begin()
            while not await self._play_round(progress):
                pass
        except Exception as error:
            if isinstance(error, CallerGone) or not (self._relay and self._caller.has_started):
                raise
            await self._relay.fail(error_in(error if isinstance(error, UpstreamError) else as_ours(error)))
        finally:
            if self._hold:
                await self._services.let_go(self._hold)

    async def _begin(self) -> Progress:
        request, is_held = await query(self._prepare)
        arrived_at, process_id = timezone.now(), self._services.process_id
        while is_held:
            if taken := await query(held_replies.take_over, self._fingerprint, process_id):
                self._hold, progress = taken
                if self._relay:
                    for reply in (*(each.reply for each in progress.earlier), progress.reply):
                        await self._relay.replay(reply or {})
                return progress
            is_held = await query(held_replies.may_be_abandoned, self._fingerprint, process_id, arrived_at)
            await asyncio.sleep(0.25 * is_held)
        return Progress(self._dialect.path, self._request, request)

    def _prepare(self) -> tuple[Json, bool]:
        """The request for the upstream, and whether one just like it is being held."""
        project, key_id = self._admitted.project, self._admitted.key.pk
        has_choices = self._request.get("n") not in (None, 1) and self._request.keys() & {"tools", "functions"}
        if has_choices and screen_of(project).names(""):
            raise GatewayError(400, "several_choices", "Calls cannot be held in several choices. Leave `n` at 1.")
        patches = find_amendments(project, self._dialect.anchors(self._request, key_id))
        self._used_once = [anchor for anchor in patches if anchor.startswith(CONVERSATION)]
        request = self._dialect.for_upstream(self._request, patches, key_id)
        if not (is_held := held_replies.is_held(self._fingerprint)):
            self._reserve(request)
        return request, is_held

    def _reserve(self, request: Json) -> None:
        self._reservation = reserve(self._admitted, request, continued_by(self._admitted, request))

    async def _play_round(self, progress: Progress) -> bool:
        """Return whether the application has its answer."""
        if progress.reply is None:
            await self._ask_the_model(progress)
        reply, passed = progress.reply or {}, list(self._relay.passed if self._relay else ())
        calls = [call for call in self._dialect.calls_in(reply) if not _take(call, passed)]
        decisions = await self._decide(progress, calls) if calls or progress.earlier else []
        if not self._is_left_to_us(decisions):
            await self._answer(progress, decisions)
            return True
        if not _has_rounds_left(progress):
            reason = exact_json.dumps(decisions[-1].answers[0].get("output") or "")[:300]
            raise GatewayError(403, "calls_denied", f"The model went on making calls that were denied: {reason}")
        answers = {each.call.call_id: each.answers for each in decisions}
        progress.request = self._dialect.next_request(progress, answers)
        progress.earlier.append(Round(reply, answers, any(each.is_refusal for each in decisions)))
        progress.reply = None
        return False

    def _is_left_to_us(self, decisions: list[Decision]) -> bool:
        has_passed = bool(self._relay and self._relay.passed)
        return bool(decisions) and not has_passed and not any(each.shown for each in decisions)

    async def _ask_the_model(self, progress: Progress) -> None:
        if self._reservation is None:
            await query(self._reserve, progress.request)
        log, dialect = RoundLog(self._services.recorder, self._admitted, progress.request), self._dialect
        try:
            # A whole reply is paid for even if its caller has gone, so it is awaited and recorded.
            sending = self._send(progress, log)
            reply = await (self._caller.while_here(sending) if self._relay else sending)
        except (GatewayError, UpstreamError, CallerGone) as error:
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
        if self._used_once and reply.get("status") != "failed":
            await query(forget_amendments, self._admitted.project, self._used_once)
            self._used_once = []
        if self._relay and self._raw_reply:  # The upstream ignored `stream`.
            await self._relay.replay(reply)

    async def _commit(self, log: RoundLog, billed: Json | None) -> None:
        await log.commit(with_pieces=True)
        if self._reservation and billed is None:
            await query(cancel_reservation, self._reservation)
        elif self._reservation and billed is not None:
            await query(settle_reservation, self._admitted.project, self._reservation, log.response_id, billed)
        self._reservation = None

    async def _send(self, progress: Progress, log: RoundLog) -> Json:
        async def may_pass(call: ProposedCall) -> bool:
            if not log.response_id or (await query(screen_of, self._admitted.project)).names(call.tool):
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

    async def _decide(self, progress: Progress, calls: list[ProposedCall]) -> list[Decision]:
        asked = await query(self._ask, progress, calls)
        with self._services.holding():
            started, is_due = time.monotonic(), True
            while not is_due or (decisions := await self._try_to_settle(progress, asked)) is None:
                if (waited := time.monotonic() - started) >= RETRY_SECONDS:
                    await self._keep_alive(waited)
                is_due = await self._caller.while_here(self._wait(asked))
        return decisions

    def _ask(self, progress: Progress, calls: list[ProposedCall]) -> list[Asked]:
        screen = screen_of(self._admitted.project)
        # A reply that has been held can have requests, whatever has become of the rule or the freeze since.
        if not (self._hold or any(screen.names(call.tool) for call in calls)):
            return [Asked(call) for call in calls]
        with transaction.atomic():
            asked = ask_about(self._admitted, progress.response_id, calls, mapping(self._request.get("metadata")))
            if not self._hold and is_undecided(asked):
                self._keep(progress)
        return asked

    def _keep(self, progress: Progress) -> None:
        self._hold = held_replies.hold(self._admitted, self._fingerprint, progress, self._services.process_id)

    async def _try_to_settle(self, progress: Progress, asked: list[Asked]) -> list[Decision] | None:
        """A held reply outwaits the database's absence, or a reviewer's decision would be lost."""
        try:
            return await query(self._settle, progress, asked)
        except Exception as error:
            if not (self._hold and (outage := outage_behind(error))):
                raise
            logger.warning("A held reply goes on waiting. %s.", outage.heading)
            await asyncio.sleep(RETRY_SECONDS)
            return None

    def _settle(self, progress: Progress, asked: list[Asked]) -> list[Decision] | None:
        """Release all of the calls or, if any must still wait, none."""
        if is_undecided(asked):
            return None
        if self._hold and not all(each.request for each in asked):  # A rule or a freeze may have come meanwhile.
            asked[:] = self._ask(progress, [each.call for each in asked])
            if is_undecided(asked):
                return None
        if not self._hold and self._caller.is_gone and any(each.request for each in asked):
            self._keep(progress)  # For a retry, or else for the sweep that closes its calls.
        with suppress(Conflict), transaction.atomic():
            if self._hold:
                require_not_erased(self._admitted.project, progress.response_id)
            if self._caller.is_gone:
                raise CallerGone
            if self._hold and not self._hold.end():
                raise GatewayError(400, "hold_ended", "This reply was given up, or a retry has taken it over.")
            decisions = release(self._admitted, progress.response_id, asked)
            patches = self._dialect.amendments(progress, decisions, self._admitted.key.pk)
            if self._is_left_to_us(decisions) and _has_rounds_left(progress):
                # Should the next round fail, its conversation would be left with calls that have no output.
                patches = {anchor: patch for anchor, patch in patches.items() if anchor.startswith(CONVERSATION)}
                self._used_once = list(patches)
            save_amendments(self._admitted.project, progress.response_id, patches)
            transaction.on_commit(lambda: setattr(self, "_hold", None))
            return decisions
        return None

    async def _wait(self, asked: list[Asked]) -> bool:
        """Return whether it is time to look at the requests again."""
        pending = next((each.request for each in asked if each.request and each.request.status == Status.PENDING), None)
        if pending is None:  # They are approved, and frozen. Nothing announces a thaw to those who wait.
            await asyncio.sleep(RETRY_SECONDS)
            return True
        with self._services.waiters.watch(pending.project_id, pending.id, Status.PENDING) as waiter:
            with suppress(TimeoutError):
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    await waiter.changed.wait()
            return waiter.changed.is_set()

    async def _keep_alive(self, waited: float) -> None:
        if self._relay:
            await self._relay.keep_alive()
        elif waited >= SILENT_HOLD_SECONDS:
            await self._caller.start(200, (dict(self._headers) | dict([JSON])).items())
            await self._caller.write(b" ")

    async def _answer(self, progress: Progress, decisions: list[Decision]) -> None:
        if self._relay:
            await self._relay.finish(progress, decisions)
            return
        shown = self._dialect.as_shown(progress.reply or {}, decisions)
        await self._caller.answer(200, self._headers, (shown is progress.reply and self._raw_reply) or shown)


def request_in(body: bytes) -> Json:
    if not isinstance(request := parsed(body.decode(errors="replace")), dict):
        raise GatewayError(400, "invalid_json", "The request's body must be a JSON object, and not compressed.")
    return request


def error_in(error: Exception) -> Json:
    if isinstance(error, GatewayError):
        return error.as_json()
    if not isinstance(error, UpstreamError):
        return {"code": "caller_gone", "message": "The application hung up before the reply ended."}
    said = error.body.decode(errors="replace")
    found = mapping(mapping(parsed(said)).get("error"))
    return found if text(found.get("message")) else {"code": f"http_{error.status}", "message": label(said, 500)}


def _has_rounds_left(progress: Progress) -> bool:
    return progress.refusals < MAX_REFUSED_ROUNDS and len(progress.earlier) < MAX_ROUNDS


def _take(call: ProposedCall, calls: list[ProposedCall]) -> bool:
    if is_there := call in calls:
        calls.remove(call)
    return is_there
