"""Take one call through ask, wait, claim, run and report. Only a claim's 200 ever runs the function."""

import math
import os
import secrets
import time
from contextvars import ContextVar
from dataclasses import dataclass, field

from watchbill_client import _exact
from watchbill_client._approvals import Approvals, Refused
from watchbill_client._calls import HANDLER_FAILED, Call, Outcome, failure
from watchbill_client._handlers import OUTPUT_LOST, Handler, Runner
from watchbill_client._log import log
from watchbill_client._recorder import Recorder
from watchbill_client._records import Json, mapping
from watchbill_client._retrying import FIRST_PAUSE, pause_after
from watchbill_client._server import Unavailable

LONG_POLL = 55  # Just under the minute after which many proxies drop a silent connection.
OUTCOME_UNKNOWN = "This call was started, but its outcome is unknown. Check whether it took effect before trying again."

_approval_id: ContextVar[str] = ContextVar("watchbill_approval_id")


def approval_id() -> str:
    """Return the id of the running gated function's approval, which makes a good idempotency key."""
    try:
        return _approval_id.get()
    except LookupError:
        raise RuntimeError("approval_id() works only while a gated function runs.") from None


@dataclass(frozen=True)
class GateSettings:
    recorder: Recorder
    patience: float
    result_wait: float | None
    keys_set_aside: dict[tuple[int, str], str] = field(default_factory=dict, repr=False)
    """The keys of claims that a freeze holds between one dispatch and the next, by process id and approval id."""


class Gate:
    """`wait` has no effects, so it can go on in the background and be abandoned. `act` has them."""

    def __init__(self, settings: GateSettings, function: Handler, call: Call, runner: Runner) -> None:
        self.call, self._function, self._runner, self._settings = call, function, runner, settings
        self._approvals = Approvals(settings.recorder, settings.patience, runner.runtime)
        self._request: Json = {}
        self._given_up: Outcome | None = None
        # It is held in memory by one gate at a time, so nothing else can win the same claim again.
        self._claim_key = secrets.token_urlsafe(32)
        self._may_hold_claim = False
        """A claim can be won with its reply lost, and its repeat then refused by a freeze."""
        self._refused_claims, self._claim_pause = 0, 0.0
        self.abandoned = self.left_to_another = False

    @property
    def approval_id(self) -> str:
        return str(self._request["id"])

    @property
    def claimable(self) -> bool:
        ours = self._status == "claimed" and self._may_hold_claim
        return self._given_up is None and (self._status == "approved" or ours)

    @property
    def _taken(self) -> bool:
        return self._status == "claimed" and not self._may_hold_claim

    @property
    def _status(self) -> str | None:
        return self._request.get("status")

    async def ask(self) -> None:
        try:
            self._request = await self._approvals.ask(self.call)
        except Exception as error:
            self._give_up(error)
        else:
            if key := self._settings.keys_set_aside.pop((os.getpid(), self.approval_id), None):
                self._claim_key, self._may_hold_claim = key, True

    def set_aside(self) -> None:
        """Stop, and leave a claim that may have been won to this process's next gate for the call."""
        if self._status == "claimed" and self._may_hold_claim:
            self._may_hold_claim = False
            self._settings.keys_set_aside[os.getpid(), self.approval_id] = self._claim_key

    async def wait(self) -> None:
        """Return when `act` is worth trying."""
        if not self._request:
            await self.ask()
        try:
            if self.claimable and self._claim_pause:
                await self._poll(min(self._claim_pause, LONG_POLL))
            while self._status == "pending" and not self.abandoned:
                await self._poll(LONG_POLL)
            await self._wait_for_other_claimant()
        except Exception as error:
            self._give_up(error)

    async def act(self) -> Outcome | None:
        """Run the function if the call can be claimed. None means that there is nothing to tell the agent yet."""
        if self.claimable and await self._claim():
            return await self._run()
        return self._conclusion()

    async def report(self, outcome: Outcome) -> None:
        try:
            await self._approvals.report(self._request, outcome)
        except (Unavailable, Refused) as error:
            log.error("%s ran, but Watchbill did not take its result, as %s.", self.approval_id, error)

    def _conclusion(self) -> Outcome | None:
        if self._given_up or self._status in ("pending", "approved", "claimed"):
            return self._given_up
        if self._status in ("succeeded", "failed"):
            output = mapping(self._request.get("result")).get("output")
            if self._status == "succeeded":
                # An application that does not use this client may have reported any JSON.
                return Outcome(True, output if isinstance(output, str | list | None) else _exact.dumps(output))
            return failure(output if output and isinstance(output, str) else HANDLER_FAILED)
        # Word for word: Watchbill may post the same result, and the service refuses only one that differs.
        return failure(self._request.get("refusal") or f"The request to approve this call is {self._status}.")

    async def settle(self) -> Outcome:
        while True:
            await self.wait()
            if outcome := await self.act():
                return outcome

    async def _poll(self, seconds: float) -> None:
        before, self._request = self._status, await self._approvals.read(self._request, seconds)
        if self._status == before:  # Do not spin if something in between cuts long polls short.
            await self._runner.runtime.sleep(FIRST_PAUSE)

    async def _wait_for_other_claimant(self) -> None:
        """Wait for the result of a call that someone else claimed.

        They may be at work, and a failure sent now would take the place of their result.
        """
        limit = self._settings.result_wait
        deadline = math.inf if limit is None else time.monotonic() + limit
        while self._taken and not self.abandoned:
            if (left := deadline - time.monotonic()) <= 0:
                self._given_up = failure(OUTCOME_UNKNOWN)
                return
            try:
                await self._poll(min(left, LONG_POLL))
            except Unavailable as unavailable:
                await self._runner.runtime.sleep(min(max(unavailable.wait, FIRST_PAUSE), left))

    async def _claim(self) -> bool:
        try:
            try:
                self._request = await self._approvals.claim(self._request, self._claim_key)
            except Refused as refusal:
                if refusal.status != 409:
                    raise
                await self._take_refusal(refusal)
                return False
            self._may_hold_claim = True
            if isinstance(arguments := self._request.get("arguments"), str):  # As whoever asked first sent them.
                self._request["arguments"] = _exact.loads(arguments)
            if self._status != "claimed" or not isinstance(self._request.get("arguments"), dict):
                raise Refused("it did not release the arguments")
        except Exception as error:
            self._give_up(error)
            return False
        return True

    async def _take_refusal(self, refusal: Refused) -> None:
        """Read the request again after a refused claim.

        No 409 ends the call. The request's status does, and it may even be pending again.
        """
        self._may_hold_claim = False
        self._refused_claims += 1
        self._claim_pause = max(refusal.wait, pause_after(self._refused_claims))
        if refusal.code == "already_claimed":
            self._request["status"] = "claimed"
        try:
            self._request = await self._approvals.read(self._request)
        except (Unavailable, Refused):
            if not self._taken:
                raise
        self._may_hold_claim = refusal.code == "frozen" and self._status == "claimed"

    async def _run(self) -> Outcome:
        token = _approval_id.set(self.approval_id)
        try:
            # An agent that took a finished action for a failure would try it again.
            outcome = await self._runner.run(
                self._function, self.call, self._request["arguments"], if_output_is_bad=Outcome(True, OUTPUT_LOST)
            )
        finally:
            _approval_id.reset(token)
        await self.report(outcome)
        return outcome

    def _give_up(self, error: Exception) -> None:
        if isinstance(error, Unavailable | Refused):
            cause = f"Watchbill could not approve it, as {error}"
        else:
            cause = f"it could not be sent to Watchbill ({type(error).__name__})"
        if not self.abandoned:
            unforeseen = None if isinstance(error, Unavailable | Refused) else error
            log.error(
                "The call %s of %s was not run: %s.", self.call.call_id, self.call.tool, cause, exc_info=unforeseen
            )
        if self._status == "claimed":
            self._given_up, self.left_to_another = failure(OUTCOME_UNKNOWN), self._taken
        elif self.call.inherited and not self._request:
            self._given_up = failure(f"This call was not run now: {cause}. Whether it ran earlier is unknown.")
        else:
            self._given_up = failure(f"This call was not run: {cause}.")
