"""Take an Agents SDK run through its interruptions. Importing this needs `openai-agents`."""

import inspect
import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import agents
from agents import Agent, RunItem, RunResult, RunResultStreaming, RunState, ToolApprovalItem

from watchbill_client._answering import as_json, call_for
from watchbill_client._calls import Call, Outcome, failure
from watchbill_client._gate import Gate, GateSettings
from watchbill_client._handlers import Runner
from watchbill_client._permit import Permit
from watchbill_client._records import Json, mapping
from watchbill_client._runtime import Tasks
from watchbill_client._settling import as_decided
from watchbill_client._traced_run import session_of
from watchbill_client._tracing import tool_outcomes

Paused = RunResult | RunResultStreaming | RunState[Any, Any]
_SDK_TOOL_ERROR = "An error occurred while running the tool"


async def resume(
    settings: GateSettings, agent: Agent[Any], run: Paused, session_id: str, requested_by: str | None, options: Json
) -> RunResult | RunResultStreaming:
    inspect.signature(agents.Runner.run).bind(agent, run, **options)  # Before an approval is spent on a typo.
    while isinstance(run, RunState) or run.interruptions:
        state = run if isinstance(run, RunState) else run.to_state()
        permits = await _decide(settings, state, session_id, requested_by, options.get("run_config"))
        run = await _run(agent, state, [permit for permit in permits if permit.granted], options)
    return run


async def _decide(
    settings: GateSettings, state: RunState[Any, Any], session_id: str, requested_by: str | None, config: Any
) -> list[Permit]:
    runner, items = Runner(Tasks()), state.get_interruptions()
    if not items:
        return []
    about = _about(state, session_id, requested_by, config)
    permits = [Permit(settings, _call(item, about), runner) for item in items]

    async def decided(gate: Gate) -> bool:
        return True

    async def take(gate: Gate) -> bool:
        return isinstance(gate, Permit) and await gate.take()

    # The SDK runs the calls together, so none is claimed while another still waits for a person.
    await as_decided(runner.runtime, permits, decided)
    await as_decided(runner.runtime, permits, take)
    for item, permit in zip(items, permits, strict=True):
        if permit.granted:
            state.approve(item)
        else:
            state.reject(item, rejection_message=permit.refusal)
    return permits


def _about(state: RunState[Any, Any], session_id: str, requested_by: str | None, config: Any) -> Call:
    current = mapping((running := agents.get_current_trace()) and running.export())
    saved = mapping(state._trace_state and state._trace_state.to_json())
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


async def _run(agent: Agent[Any], state: RunState[Any, Any], granted: list[Permit], options: Json) -> RunResult:
    traced: dict[str, Outcome] = {}
    token, items = tool_outcomes.set(traced), list[RunItem]()
    try:
        result = await agents.Runner.run(agent, state, **options)
        items = result.new_items
    except agents.AgentsException as error:
        items = error.run_data.new_items if error.run_data else []
        raise
    finally:
        tool_outcomes.reset(token)
        outcomes = _outcomes(items) | traced
        for permit in granted:
            # A call with no outcome may have run. Watchbill marks it as unknown when no result comes.
            if outcome := outcomes.get(permit.call.call_id):
                await permit.report(outcome)
    return result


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
