"""Gate a call that something else runs: OpenAI, or the Agents SDK."""

from collections.abc import Awaitable, Callable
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

    async def take(self, edit: Callable[[str, Json], Awaitable[bool]] | None = None) -> bool:
        """Claim the call if it is approved. False means that it is neither granted nor refused yet.

        `edit` is given the call's id and a reviewer's arguments, and says whether the call will run with them.
        """
        if self.claimable and await self._claim():
            arguments = self._request["arguments"]
            changed = self._request.get("revision") or arguments != self.call.parsed_arguments()
            self.granted = not changed or bool(edit and await edit(self.call.call_id, arguments))
            if not self.granted:
                self.refusal = EDITED
                await self.report(failure(EDITED))
        elif outcome := self._conclusion():
            self.refusal = outcome.error or (f"{USED} Its result: {outcome.output}" if outcome.output else USED)
        return self.granted or bool(self.refusal)


def _never(arguments: Json) -> NoReturn:
    raise RuntimeError("A permit runs nothing itself.")
