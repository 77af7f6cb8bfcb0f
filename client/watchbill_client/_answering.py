"""Answer the calls that a response leaves to the application."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Literal

from watchbill_client import _computer, _shell
from watchbill_client._calls import Call, Outcome
from watchbill_client._gate import Gate, GateSettings
from watchbill_client._gated import Gated
from watchbill_client._handlers import Handler, Runner
from watchbill_client._items import BUILT_IN, call_for
from watchbill_client._log import log
from watchbill_client._outputs import outputs_for
from watchbill_client._permit import Permit
from watchbill_client._records import Json, mapping
from watchbill_client._settling import as_decided

AsyncCalls = Literal["wait", "defer", "only"]
PASSED_ON = "The approval was given to the application, for OpenAI to make the call."


class Answering:
    def __init__(
        self,
        settings: GateSettings,
        runner: Runner,
        handlers: Mapping[str, Handler],
        built_in: Mapping[str, Handler | None],
    ) -> None:
        self._settings, self._runner, self._handlers = settings, runner, handlers
        self._built_in = {
            name: each if isinstance(each, Gated) else Gated(settings, each, name)
            for name, each in built_in.items()
            if each is not None
        }
        for handler in (*handlers.values(), *self._built_in.values()):
            if isinstance(handler, Gated):
                handler._check(runner.runtime)

    async def answer(
        self, response: Json, session_id: str, requested_by: str | None, async_calls: AsyncCalls
    ) -> list[Json]:
        # A response with no metadata says nothing of its session's, which an earlier one may have set.
        metadata = mapping(response.get("metadata"))
        about = Call(session_id, "", "", {}, response["id"], metadata.get("agent"), metadata or None, requested_by)
        answers: dict[str, list[Json]] = {}
        gates: dict[Gate, Json] = {}
        for item in _unanswered(response):
            call = replace(call_for(item, about), inherited=True, reason=_computer.warnings_in(item))
            is_async = item.get("async") or item.get("async_")  # As `model_dump()` spells it.
            if call.call_id in answers or (async_calls == "only" and not is_async):
                continue
            answers[call.call_id], handler = [], self._handler(item, call)
            gate = self._gate(item, call, handler)
            if gate is None and handler is None:
                log.warning("The %s %s of %s has no handler, so it was not answered.", *_named(item), call.tool)
            elif is_async and async_calls == "defer":
                if gate:  # Reviewers can decide meanwhile.
                    await gate.ask()
            elif gate:
                gates[gate] = item
            elif handler is not None:
                answers[call.call_id] = outputs_for(item, await self._runner.run_ungated(handler, call))

        async def act(gate: Gate) -> bool:
            if isinstance(gate, Permit):
                if await gate.take():
                    answers[gate.call.call_id] = [await _approval_response(gate)]
            elif outcome := await gate.act():
                answers[gate.call.call_id] = outputs_for(gates[gate], outcome)
            return bool(answers[gate.call.call_id])

        await as_decided(self._runner.runtime, gates, act)
        # A message must not come between the outputs.
        return sorted((each for items in answers.values() for each in items), key=lambda each: "role" in each)

    def _handler(self, item: Json, call: Call) -> Handler | None:
        if item["type"] in ("function_call", "custom_tool_call"):
            return call.handler_in(self._handlers)
        return self._built_in.get(BUILT_IN.get(item["type"], ""))

    def _gate(self, item: Json, call: Call, handler: Handler | None) -> Gate | None:
        if item["type"] == "mcp_approval_request":
            return Permit(self._settings, call, self._runner)
        if not isinstance(handler, Gated):
            return None
        function, runtime = handler._function, self._runner.runtime
        match BUILT_IN.get(item["type"]):
            case "shell":
                function = _shell.as_handler(function, item, runtime)
            case "computer":
                function = _computer.as_handler(function, item, runtime)
            case "apply_patch":
                function = _patching(function, item)
        return Gate(self._settings, function, call, self._runner)


def _patching(editor: Handler, call: Json) -> Handler:
    return lambda arguments: editor(arguments | {"operation": mapping(call.get("operation")).get("type")})


def _unanswered(response: Json) -> Iterator[Json]:
    output = response.get("output") or []
    answered = {item.get("call_id") for item in output if item["type"].endswith("_output")} - {None}
    for item in output:
        if not _is_the_applications(item) or item.get("call_id") in answered:
            continue
        # A call that was cut short may have lost part of its command. A custom tool's has no status to say so.
        doubtful = item["type"] == "custom_tool_call" and item is output[-1] and _may_end_mid_item(response)
        if (item.get("status") or ("incomplete" if doubtful else "completed")) == "completed":
            yield item
        else:
            log.warning("The %s %s is not complete, so it was not answered.", *_named(item))


def _is_the_applications(item: Json) -> bool:
    if item["type"] == "mcp_approval_request" or item.get("execution") == "client":
        return not item["type"].endswith("_output")
    hosted = item.get("execution") == "server" or mapping(item.get("environment")).get("type") not in (None, "local")
    return item["type"].endswith("_call") and bool(item.get("call_id")) and not hosted


def _may_end_mid_item(response: Json) -> bool:
    steered = mapping(response.get("incomplete_details")).get("reason") == "steered"
    return response.get("status") not in (None, "completed") and not steered


def _named(item: Json) -> tuple[str, str]:
    return item["type"], item.get("call_id") or item["id"]


async def _approval_response(permit: Permit) -> Json:
    answer = {"type": "mcp_approval_response", "approval_request_id": permit.call.call_id, "approve": permit.granted}
    if not permit.granted:
        return answer | {"reason": permit.refusal}
    await permit.report(Outcome(True, PASSED_ON))
    return answer
