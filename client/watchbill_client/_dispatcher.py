"""Answer the function calls in a session's `required_actions`."""

from collections.abc import Mapping

from watchbill_client._agent_session import AgentSession, function_calls
from watchbill_client._calls import Call, Outcome, namespace_of
from watchbill_client._gate import Gate
from watchbill_client._gated import Gated
from watchbill_client._handlers import Handler, Runner
from watchbill_client._records import Json, mapping


class Dispatcher:
    """Functions run in the caller of these methods, one at a time, as they do in the SDK."""

    def __init__(
        self, session: AgentSession, handlers: Mapping[str, Handler] | None, runner: Runner, requested_by: str | None
    ) -> None:
        self.session, self.handlers, self.runtime = session, dict(handlers or {}), runner.runtime
        self._runner, self._requested_by = runner, requested_by
        self.gates: dict[str, Gate] = {}
        """By call id, the gated calls that have no answer yet."""
        self._answered: set[tuple[str, str]] = set()
        """An answered call stays listed until the service has applied the answer."""
        for handler in self.handlers.values():
            if isinstance(handler, Gated):
                handler._check(self.runtime)

    def new_calls(self, state: Json, *, inherited: bool) -> list[Call]:
        """Return the calls that have not been taken up, and abandon the gates of those no longer listed."""
        listed = function_calls(state)
        for call_id in self.gates.keys() - listed.keys():
            self._abandon(call_id)
        return [
            self._call(action, state, inherited=inherited)
            for call_id, action in listed.items()
            if self.handles(action) and call_id not in self.gates and (action["turn_id"], call_id) not in self._answered
        ]

    def handles(self, action: Json) -> bool:
        return self._call(action, {}).handler_in(self.handlers) is not None

    def open_gate(self, call: Call) -> Gate | None:
        """Make the call's gate, or return None if its handler is not gated."""
        handler = call.handler_in(self.handlers)
        if isinstance(handler, Gated):
            self.gates[call.call_id] = handler._gate(call, self._runner)
        return self.gates.get(call.call_id)

    async def run_ungated(self, call: Call) -> None:
        if (handler := call.handler_in(self.handlers)) is not None:
            await self._answer(call, await self._runner.run_ungated(handler, call))

    async def advance(self, gate: Gate) -> bool:
        """Run and answer the call if it has come to that. Return whether it is done with."""
        call = gate.call
        # The turn may have ended while a person decided, and Watchbill may not know yet.
        if gate.claimable and not gate.abandoned and call.call_id not in function_calls(await self.session.read()):
            self._abandon(call.call_id)
        if gate.abandoned:
            return True
        if outcome := await gate.act():
            self._abandon(call.call_id)
            if gate.left_to_another:
                self._answered.add((call.turn_id, call.call_id))
            else:
                await self._answer(call, outcome)
        return outcome is not None

    async def once(self) -> list[str]:
        """Do what can be done without waiting for anyone, and return the ids of the approvals that are still open."""
        still_open = []
        for call in self.new_calls(await self.session.read(), inherited=True):
            if gate := self.open_gate(call):
                await gate.ask()
                if not await self.advance(gate):
                    still_open.append(gate.approval_id)
                    gate.set_aside()
            else:
                await self.run_ungated(call)
        return still_open

    def abandon_all(self) -> None:
        for call_id in list(self.gates):
            self._abandon(call_id)

    def _call(self, action: Json, state: Json, *, inherited: bool = False) -> Call:
        return Call(
            self.session.id,
            action["call_id"],
            action["name"],
            action.get("arguments"),
            action["turn_id"],
            mapping(state.get("agent")).get("name"),
            state.get("metadata"),
            self._requested_by,
            inherited=inherited,
            namespace=namespace_of(action),
        )

    def _abandon(self, call_id: str) -> None:
        if gate := self.gates.pop(call_id, None):
            gate.abandoned = True

    async def _answer(self, call: Call, outcome: Outcome) -> None:
        self._answered.add((call.turn_id, call.call_id))
        await self.session.answer(call, outcome)
