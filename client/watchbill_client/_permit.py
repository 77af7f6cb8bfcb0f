"""Gate a call that something else runs: OpenAI, or the Agents SDK."""

from typing import NoReturn

from watchbill_client._calls import Call, failure
from watchbill_client._gate import Gate, GateSettings
from watchbill_client._handlers import Runner
from watchbill_client._records import Json

EDITED = "A reviewer changed this call's arguments, and it can only be run as it was made. It was not run."
USED = "This call was approved and released once already, so it was not run again."


class Permit(Gate):
    def __init__(self, settings: GateSettings, call: Call, runner: Runner) -> None:
        super().__init__(settings, _never, call, runner)
        self.granted, self.refusal = False, ""

    async def take(self) -> bool:
        """Claim the call if it is approved. False means that it is neither granted nor refused yet."""
        if self.claimable and await self._claim():
            if self._request.get("revision") or self._request["arguments"] != self.call.parsed_arguments():
                self.refusal = EDITED
                await self.report(failure(EDITED))
            else:
                self.granted = True
        elif outcome := self._conclusion():
            self.refusal = outcome.error or (f"{USED} Its result: {outcome.output}" if outcome.output else USED)
        return self.granted or bool(self.refusal)


def _never(arguments: Json) -> NoReturn:
    raise RuntimeError("A permit runs nothing itself.")
