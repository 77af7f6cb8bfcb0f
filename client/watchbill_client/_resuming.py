"""Take an Agents SDK run through its interruptions. Importing this needs `openai-agents`."""

import inspect
import json
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from typing import Any

import agents
from agents import Agent, RunItem, RunResult, RunResultStreaming, RunState, StreamEvent, ToolApprovalItem

from watchbill_client._calls import Call, Outcome, failure
from watchbill_client._editing import State, with_edited_call
from watchbill_client._gate import Gate, GateSettings
from watchbill_client._handlers import Runner
from watchbill_client._items import as_json, call_for
from watchbill_client._log import log
from watchbill_client._permit import Permit
from watchbill_client._records import Json, mapping
from watchbill_client._runtime import Tasks
from watchbill_client._settling import as_decided
from watchbill_client._traced_run import session_of
from watchbill_client._tracing import tool_outcomes

Paused = RunResult | RunResultStreaming | State
_SDK_TOOL_ERROR = "An error occurred while running the tool"


class Resumption:
    """Made by `Watchbill.resume_streamed`. Nothing happens until its events are read."""

    def __init__(
        self,
        settings: GateSettings,
        agent: Agent[Any],
        run: Paused,
        session_id: str,
        requested_by: str | None,
        options: Json,
    ) -> None:
        inspect.signature(agents.Runner.run).bind(agent, run, **options)  # Before an approval is spent on a typo.
        self._settings, self._agent, self._run, self._options = settings, agent, run, options
        self._session_id, self._requested_by = session_id, requested_by

    @property
    def result(self) -> RunResult | RunResultStreaming:
        """That of the latest part of the run, which is the final one once the events have ended."""
        if isinstance(self._run, RunState):
            raise RuntimeError("The run has not been resumed yet. Read `stream_events()` first.")
        return self._run

    async def stream_events(self) -> AsyncIterator[StreamEvent]:
        """Yield the SDK's events, through every interruption. Closing the iterator cancels a part that it resumed."""
        if isinstance(self._run, RunResultStreaming):
            async for event in self._run.stream_events():
                yield event
        while self._paused:
            state, granted = await self._decide()
            traced: dict[str, Outcome] = {}
            token = tool_outcomes.set(traced)
            try:  # The run's task takes its own copy of the context.
                self._run = run = agents.Runner.run_streamed(self._agent, state, **self._options)
            finally:
                tool_outcomes.reset(token)
            try:
                async for event in run.stream_events():
                    yield event
            finally:
                if not run.is_complete:
                    run.cancel()
                await _report(granted, _outcomes(run.new_items) | traced)

    async def _finish(self) -> RunResult | RunResultStreaming:
        while self._paused:
            state, granted = await self._decide()
            traced: dict[str, Outcome] = {}
            token, items = tool_outcomes.set(traced), list[RunItem]()
            try:
                self._run = await agents.Runner.run(self._agent, state, **self._options)
                items = self._run.new_items
            except agents.AgentsException as error:
                items = error.run_data.new_items if error.run_data else []
                raise
            finally:
                tool_outcomes.reset(token)
                await _report(granted, _outcomes(items) | traced)
        return self.result

    @property
    def _paused(self) -> bool:
        return isinstance(self._run, RunState) or bool(self._run.interruptions)

    async def _decide(self) -> tuple[State, list[Permit]]:
        """Return the state with every decision in it, and the calls that may run."""
        run, runner = self._run, Runner(Tasks())
        state, context = (run, None) if isinstance(run, RunState) else (run.to_state(), run.context_wrapper.context)
        if not (items := state.get_interruptions()):
            return state, []
        about = _about(state, self._session_id, self._requested_by, self._options.get("run_config"))
        permits = [Permit(self._settings, _call(item, about), runner) for item in items]

        async def decided(gate: Gate) -> bool:
            return True

        async def edit(call_id: str, arguments: Json) -> bool:
            nonlocal state
            copy = await with_edited_call(self._agent, state, context, call_id, arguments)
            state = copy or state
            return copy is not None

        async def take(gate: Gate) -> bool:
            return isinstance(gate, Permit) and await gate.take(edit)

        # The SDK runs the calls together, so none is claimed while another still waits for a person.
        await as_decided(runner.runtime, permits, decided)
        await as_decided(runner.runtime, permits, take)
        for item, permit in zip(state.get_interruptions(), permits, strict=True):
            if permit.granted:
                state.approve(item)
            else:
                state.reject(item, rejection_message=permit.refusal)
        return state, [permit for permit in permits if permit.granted]


def _saved_trace(state: State) -> Json:
    try:
        return mapping(state.to_json(context_serializer=lambda _: {}).get("trace"))
    except Exception as error:
        log.warning("The run's trace could not be read, as the SDK cannot save the run: %s", error)
        return {}


def _about(state: State, session_id: str, requested_by: str | None, config: Any) -> Call:
    current = mapping((running := agents.get_current_trace()) and running.export())
    saved = _saved_trace(state)
    trace = current or saved
    if not (session_id or trace.get("id")):
        raise ValueError("This run has no trace to name its session, so pass `session_id`.")
    session_id = session_id or session_of(trace["id"], trace.get("group_id"))
    # The config's is all there is when tracing is off, and the SDK leaves it out of a trace that is already open.
    configured = config.get("trace_metadata") if isinstance(config, dict) else getattr(config, "trace_metadata", None)
    known = mapping(configured) | mapping(saved.get("metadata")) | mapping(current.get("metadata"))
    # As the tracing processor sends it. Only a trace can show that a run has none.
    metadata = json.loads(json.dumps(known, default=str)) if known or trace else None
    return Call(session_id, "", "", {}, metadata=metadata, requested_by=requested_by, inherited=True)


def _call(item: ToolApprovalItem, about: Call) -> Call:
    raw = as_json(item.raw_item)
    if mapping(raw.get("provider_data")).get("type") == "mcp_approval_request":
        raw |= raw["provider_data"]
    names = {"name": item.qualified_name or item.name, "namespace": None}
    if "/" in (item.tool_namespace or ""):  # Joined to its name, it would pass for an MCP tool's server.
        names = {"name": item.name, "namespace": item.tool_namespace}
    return call_for(raw | names, replace(about, agent=item.agent.name))


async def _report(granted: list[Permit], outcomes: dict[str, Outcome]) -> None:
    for permit in granted:
        # A call with no outcome may have run. Watchbill marks it as unknown when no result comes.
        if outcome := outcomes.get(permit.call.call_id):
            await permit.report(outcome)


def _outcomes(items: Iterable[RunItem]) -> dict[str, Outcome]:
    outcomes = {}
    for item in items:
        raw = as_json(item.raw_item)
        if item.type == "tool_call_output_item" or raw.get("type") == "mcp_call":
            output = str(getattr(item, "output", raw.get("output")))
            failed = raw.get("status") == "failed" or raw.get("error") or output.startswith(_SDK_TOOL_ERROR)
            call_id = raw.get("approval_request_id") or raw.get("call_id") or ""
            outcomes[call_id] = failure() if failed else Outcome(True, output)
    return outcomes
