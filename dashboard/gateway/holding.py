"""Decide the calls of a reply that only the gateway has, and that a retry of its request can take over."""

import asyncio

from django.db import transaction
from django.utils import timezone

from dashboard.gateway import held_replies
from dashboard.gateway.admission import Admitted
from dashboard.gateway.amendments import save_amendments
from dashboard.gateway.caller import Caller
from dashboard.gateway.calls import Decision, needs_another_round
from dashboard.gateway.continuing import require_not_erased
from dashboard.gateway.database import query
from dashboard.gateway.deciding import CallDecider
from dashboard.gateway.dialect import Dialect, Relay
from dashboard.gateway.errors import GatewayError
from dashboard.gateway.gating import AskedCall, release
from dashboard.gateway.held_replies import Hold
from dashboard.gateway.progress import Progress
from dashboard.gateway.response_amendments import CONVERSATION
from dashboard.gateway.services import Services


class HeldReplyDecider(CallDecider):
    def __init__(
        self, services: Services, caller: Caller, admitted: Admitted, dialect: Dialect, relay: Relay | None, body: bytes
    ) -> None:
        super().__init__(services, caller, admitted)
        self._dialect, self._relay = dialect, relay
        self._fingerprint = held_replies.fingerprint_of(admitted, dialect.path, body)
        self._hold: Hold | None = None
        self.used_once: list[str] = []
        """The anchors of amendments that the next round delivers to a conversation, which then has them for good."""

    def has_held_duplicate(self) -> bool:
        """Whether the reply to a request just like this one is being held."""
        return held_replies.is_held(self._fingerprint)

    async def take_over(self) -> Progress | None:
        """Take over an equal request's held reply, unless its own caller is still there."""
        arrived_at, process_id = timezone.now(), self._services.process_id
        while not (taken := await query(held_replies.take_over, self._fingerprint, process_id)):
            if not await query(held_replies.may_be_abandoned, self._fingerprint, process_id, arrived_at):
                return None
            await asyncio.sleep(0.25)
        self._hold, progress = taken
        return progress

    async def abandon(self) -> None:
        if self._hold:
            await self._services.abandon(self._hold)

    def needs_another_round(self, decisions: list[Decision]) -> bool:
        return needs_another_round(decisions) and not (self._relay and self._relay.passed)

    def _is_kept(self) -> bool:
        return self._hold is not None

    def _keep(self, progress: Progress) -> None:
        self._hold = held_replies.hold(self._admitted, self._fingerprint, progress, self._services.process_id)

    def _release(self, progress: Progress, asked: list[AskedCall]) -> list[Decision]:
        if self._hold:
            require_not_erased(self._admitted.project, progress.response_id)
            if not self._hold.end():
                raise GatewayError(400, "hold_ended", "This reply was given up, or a retry has taken it over.")
        decisions = release(self._admitted, progress.response_id, asked)
        patches = self._dialect.amendments(progress, decisions, self._admitted.key.pk)
        if self.needs_another_round(decisions) and progress.has_rounds_left:
            # Should the next round fail, its conversation would be left with calls that have no output.
            patches = {anchor: patch for anchor, patch in patches.items() if anchor.startswith(CONVERSATION)}
            self.used_once = list(patches)
        save_amendments(self._admitted.project, progress.response_id, patches)
        transaction.on_commit(lambda: setattr(self, "_hold", None))
        return decisions
