"""Ask about a reply's calls, wait until all are decided, and release them together."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress

from django.db import transaction

from approvals.core.gateway_calls import prepare_to_claim, screen_of
from approvals.models import Status
from dashboard.config.outages import outage_behind
from dashboard.gateway.admission import Admitted
from dashboard.gateway.caller import Caller
from dashboard.gateway.calls import Decision, ProposedCall
from dashboard.gateway.database import query
from dashboard.gateway.errors import CallerGone
from dashboard.gateway.gating import AskedCall, ask_about, is_undecided
from dashboard.gateway.progress import Progress
from dashboard.gateway.services import Services
from sessions.domain.lenient import mapping
from sessions.infrastructure.errors import Conflict

KEEP_ALIVE_SECONDS = 5
RETRY_SECONDS = 2
"""Between looks at a frozen call, or at a database that is away."""
KeepAlive = Callable[[float], Awaitable[None]]
"""It is told how many seconds have passed."""
logger = logging.getLogger(__name__)


class CallDecider(ABC):
    """A subclass says where the reply is kept meanwhile. Methods that are not coroutines run on a database thread."""

    def __init__(self, services: Services, caller: Caller, admitted: Admitted) -> None:
        self._services, self._caller, self._admitted = services, caller, admitted

    @abstractmethod
    def _is_kept(self) -> bool:
        """Whether the reply has had to wait."""

    @abstractmethod
    def _keep(self, progress: Progress) -> None: ...

    @abstractmethod
    def _release(self, progress: Progress, asked: list[AskedCall]) -> list[Decision]:
        """Claim the calls, in a transaction, which a `Conflict` rolls back."""

    async def wait(self, progress: Progress, calls: list[ProposedCall], keep_alive: KeepAlive) -> list[Decision]:
        asked = await query(self._ask, progress, calls)
        with self._services.holding():
            started, is_due = time.monotonic(), True
            while not is_due or (decisions := await self._try_to_settle(progress, asked)) is None:
                if (waited := time.monotonic() - started) >= RETRY_SECONDS:
                    await keep_alive(waited)
                is_due = await self._caller.unless_disconnected(self._wait_for_change(asked))
        return decisions

    def look(self, progress: Progress, calls: list[ProposedCall]) -> list[Decision] | None:
        """Return the decisions without waiting, or None if any call must still wait."""
        return self._settle(progress, self._ask(progress, calls))

    def _ask(self, progress: Progress, calls: list[ProposedCall]) -> list[AskedCall]:
        screen = screen_of(self._admitted.project)
        # A reply that has been held can have requests, whatever has become of the rule or the freeze since.
        if not (self._is_kept() or any(screen.may_hold(call.tool) for call in calls)):
            return [AskedCall(call) for call in calls]
        with transaction.atomic():
            asked = ask_about(self._admitted, progress.response_id, calls, mapping(progress.original.get("metadata")))
            if not self._is_kept() and is_undecided(asked):
                self._keep(progress)
        return asked

    async def _try_to_settle(self, progress: Progress, asked: list[AskedCall]) -> list[Decision] | None:
        """Run `_settle`, and take an outage as a reason to go on waiting.

        A held reply outwaits the database's absence, or a reviewer's decision would be lost.
        """
        try:
            return await query(self._settle, progress, asked)
        except Exception as error:
            if not (self._is_kept() and (outage := outage_behind(error))):
                raise
            logger.warning("A held reply goes on waiting. %s.", outage.heading)
            await asyncio.sleep(RETRY_SECONDS)
            return None

    def _settle(self, progress: Progress, asked: list[AskedCall]) -> list[Decision] | None:
        """Release all of the calls or, if any must still wait, none."""
        if is_undecided(asked):
            return None
        if self._is_kept() and not all(each.request for each in asked):  # A rule or a freeze may have come meanwhile.
            asked[:] = self._ask(progress, [each.call for each in asked])
            if is_undecided(asked):
                return None
        if not self._is_kept() and self._caller.is_gone and any(each.request for each in asked):
            self._keep(progress)  # For a retry, or else for the sweep that closes its calls.
        with suppress(Conflict), transaction.atomic():
            prepare_to_claim([each.request for each in asked if each.request])
            decisions = self._release(progress, asked)
            if self._caller.is_gone:
                raise CallerGone
            return decisions
        return None

    async def _wait_for_change(self, asked: list[AskedCall]) -> bool:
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
