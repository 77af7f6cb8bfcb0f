"""Answer the calls that a response leaves to the application."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from watchbill_client import _shell
from watchbill_client._calls import Call, Outcome, namespace_of
from watchbill_client._gate import Gate, GateSettings
from watchbill_client._gated import Gated
from watchbill_client._handlers import Handler, Runner
from watchbill_client._permit import Permit
from watchbill_client._records import Json, mapping
from watchbill_client._settling import as_decided

PASSED_ON = "The approval was given to the application, for OpenAI to make the call."


class Answering:
    def __init__(
        self, settings: GateSettings, runner: Runner, handlers: Mapping[str, Handler], shell: Handler | None
    ) -> None:
        self._settings, self._runner, self._handlers = settings, runner, handlers
        self._shell = shell if shell is None or isinstance(shell, Gated) else Gated(settings, shell, _shell.TOOL)
        for handler in (*handlers.values(), self._shell):
            if isinstance(handler, Gated):
                handler._check(runner.runtime)

    async def answer(self, response: Json, session_id: str, requested_by: str | None) -> list[Json]:
        # A response with no metadata says nothing of its session's, which an earlier one may have set.
        metadata = mapping(response.get("metadata"))
        about = Call(session_id, "", "", {}, response["id"], metadata.get("agent"), metadata or None, requested_by)
        items, answers = _unanswered(response), dict[str, Json]()
        gates: dict[Gate, Json] = {}
        for call_id, item in items.items():
            call = replace(call_for(item, about), inherited=True)
            if gate := self._gate(item, call):
                gates[gate] = item
            elif item["type"] == "function_call" and (handler := call.handler_in(self._handlers)) is not None:
                answers[call_id] = _output(item, await self._runner.run_ungated(handler, call))

        async def act(gate: Gate) -> bool:
            if isinstance(gate, Permit):
                if await gate.take():
                    answers[gate.call.call_id] = await _approval_response(gate)
            elif outcome := await gate.act():
                answers[gate.call.call_id] = _output(gates[gate], outcome)
            return gate.call.call_id in answers

        await as_decided(self._runner.runtime, gates, act)
        return [answers[call_id] for call_id in items if call_id in answers]

    def _gate(self, item: Json, call: Call) -> Gate | None:
        if item["type"] == "mcp_approval_request":
            return Permit(self._settings, call, self._runner)
        if item["type"] == "shell_call":
            if self._shell is None:
                return None
            run = _shell.executing(self._shell._function, item, self._runner.runtime)
            return Gate(self._settings, run, call, self._runner)
        handler = call.handler_in(self._handlers)
        return handler._gate(call, self._runner) if isinstance(handler, Gated) else None


def call_for(item: Json, about: Call) -> Call:
    """The call that an item makes, in the session that `about` describes."""
    tool, arguments = item.get("name") or item["type"], item.get("arguments") or "{}"
    if item["type"] == "shell_call":
        tool, arguments = _shell.TOOL, _shell.arguments_of(item)
    elif item["type"] == "mcp_approval_request":
        tool = f"{item['server_label']}/{tool}"
    elif item["type"] != "function_call":
        arguments = {name: value for name, value in item.items() if name not in ("id", "call_id", "type", "status")}
    call_id = item.get("call_id") or item["id"]
    return replace(about, call_id=call_id, tool=tool, namespace=namespace_of(item), arguments=arguments)


def as_json(value: Any) -> Json:
    return dict(value) if isinstance(value, Mapping) else mapping(value.to_dict(mode="json", warnings=False))


def _unanswered(response: Json) -> dict[str, Json]:
    output = response.get("output") or []
    answered = {item.get("call_id") for item in output if item["type"].endswith("_output")}
    return {
        item.get("call_id") or item["id"]: item
        for item in output
        if item["type"] in ("function_call", "shell_call", "mcp_approval_request")
        # A call that was cut short may have lost part of its command.
        and item.get("status") in (None, "completed")
        and item.get("call_id", "") not in answered
        and mapping(item.get("environment")).get("type") in (None, "local")
    }


def _output(item: Json, outcome: Outcome) -> Json:
    if item["type"] == "shell_call":
        return _shell.output_item(item, outcome)
    output = outcome.output if outcome.success else outcome.error
    return {"type": "function_call_output", "call_id": item["call_id"], "output": output or ""}


async def _approval_response(permit: Permit) -> Json:
    answer = {"type": "mcp_approval_response", "approval_request_id": permit.call.call_id, "approve": permit.granted}
    if not permit.granted:
        return answer | {"reason": permit.refusal}
    await permit.report(Outcome(True, PASSED_ON))
    return answer
