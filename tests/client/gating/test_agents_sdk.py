"""The real Agents SDK, the simulated Responses API and a real Watchbill."""

import asyncio
import uuid
from decimal import Decimal
from functools import partial

import agents
import pytest

from dashboard.demo.simulator.script import Call, Emit, Fail, Run, Say, Script, Together, UseMcp
from tests.client.gating.support import in_background

pytestmark = pytest.mark.any_database


@pytest.fixture(autouse=True)
def _tracing(wb):
    """Replacing the SDK's own processor keeps traces from going to OpenAI."""
    agents.set_trace_processors([wb.tracing_processor()])
    yield
    agents.set_trace_processors([])


@pytest.fixture
def group():
    return f"chat-{uuid.uuid4().hex}"


@pytest.fixture
def start(simulator, async_sdk, wb, group):
    """start(agent, *steps) is a future of the run's result. `then` can replace `wb.resume`."""

    def start(agent, *steps, streamed=False, then=wb.resume, **settings):
        simulator.scripts["Go"] = Script("Go", [*steps, Say("All done.", final=True)])

        async def run():
            async with wb.capture(async_sdk()) as client:
                provider = agents.OpenAIProvider(openai_client=client)
                config = agents.RunConfig(model_provider=provider, group_id=group, **settings)
                if streamed:
                    result = agents.Runner.run_streamed(agent, "Go", run_config=config)
                    async for _ in result.stream_events():
                        pass
                else:
                    result = await agents.Runner.run(agent, "Go", run_config=config)
                return await then(agent, result, run_config=config)

        return in_background(lambda: asyncio.run(run()))

    return start


@pytest.fixture
def shown(wb, reviewer, group):
    return lambda path="": wb.flush() and reviewer.session(group + path)


@pytest.fixture
def clerk(ran):
    @agents.function_tool(needs_approval=True)
    def refund(amount: int) -> str:
        ran.append(amount)
        if amount < 0:
            raise ValueError(amount)
        return f"Refunded {amount}."

    return agent("Clerk", tools=[refund])


def agent(name, **options):
    return agents.Agent(name, model="gpt-6-sol", **options)


@pytest.mark.parametrize("streamed", [False, True])
def test_handoffs_and_agents_as_tools_make_a_tree_that_is_priced_once(start, shown, reviewer, simulator, streamed):
    billing = agent("Billing", tools=[agent("Auditor").as_tool("audit", "Audit it.")])
    steps = Call("transfer_to_billing", {}), Call("audit", {"input": "Check"})
    start(agent("Triage", handoffs=[billing]), *steps, streamed=streamed).result(30)
    session = shown()
    names = {each["id"]: each["name"] for each in session["subagents"]}
    parents = {each["name"]: names.get(each["parent_id"]) for each in session["subagents"]}
    assert parents == {"Triage": None, "Billing": None, "Auditor": "Billing"}
    assert [(task["title"], task["verdict"]) for task in session["tasks"]] == [("Go", "completed")]
    assert (Decimal(session["cost"]["total"]), session["cost"]["complete"]) == (Decimal("0.01008"), True)
    assert not any(reviewer.api.get(f"/sessions/{id}").is_success for id in simulator.responses.stored)


def test_a_failed_model_call_fails_the_task(start, shown):
    assert start(agent("Clerk"), Fail("server_error", "Try later."), streamed=True).exception(30)
    assert shown()["verdict"] == "failed"


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("tool", ["crash", "missing"])
def test_a_run_that_raises_fails_the_task(start, shown, tool, streamed):
    crash = agents.function_tool(lambda: 1 / 0, name_override="crash", failure_error_function=None)
    assert start(agent("Clerk", tools=[crash]), Call(tool, {}), streamed=streamed).exception(30)
    assert shown()["verdict"] == "failed"


def test_a_tripped_guardrail_fails_the_task(start, shown):
    guardrail = agents.OutputGuardrail(lambda *_: agents.GuardrailFunctionOutput(None, True), "polite")
    assert start(agent("Clerk", output_guardrails=[guardrail])).exception(30)
    [task] = shown()["tasks"]
    assert (task["verdict"], "polite" in task["reasons"][0]["message"]) == ("failed", True)


def test_interruptions_are_asked_together_and_only_approved_ones_run(start, shown, reviewer, group, clerk, ran):
    run = start(clerk, Together([Call("refund", {"amount": 1}), Call("refund", {"amount": 2})]))
    first, second = sorted(reviewer.asked(group, 2), key=lambda request: request["arguments"]["amount"])
    assert shown()["verdict"] == "unfinished"
    reviewer.approve(second)
    reviewer.deny(first)
    assert (run.result(30).final_output, ran) == ("All done.", [2])
    assert sorted(request["status"] for request in reviewer.requests(group)) == ["denied", "succeeded"]
    session = shown()
    assert ([task["verdict"] for task in session["tasks"]], len(session["subagents"])) == (["completed"], 1)


@pytest.mark.parametrize("approved", [0, 1])
def test_of_two_equal_calls_the_approved_one_reports_its_own_result(
    start, simulator, reviewer, group, clerk, ran, approved
):
    run = start(clerk, Together([Call("refund", {"amount": 1})] * 2))
    requests = reviewer.asked(group, 2)
    order = [item["call_id"] for item in next(iter(simulator.responses.stored.values()))["output"]]
    requests.sort(key=lambda request: order.index(request["call_id"]))
    reviewer.approve(requests.pop(approved))
    reviewer.deny(*requests)
    run.result(30)
    [released] = [request for request in reviewer.requests(group) if request["status"] != "denied"]
    assert (ran, released["status"], released["result"]["output"]) == ([1], "succeeded", "Refunded 1.")


def test_trace_metadata_that_is_not_json_does_not_stop_a_call(start, reviewer, group, clerk, ran):
    run = start(clerk, Call("refund", {"amount": 1}), trace_metadata={"ticket": uuid.uuid4()})
    reviewer.approve(*reviewer.asked(group))
    run.result(30)
    assert ran == [1]


def test_a_mistyped_option_raises_before_anyone_is_asked(wb, start, reviewer, group, clerk):
    run = start(clerk, Call("refund", {"amount": 1}), then=partial(wb.resume, max_turn=3))
    assert (type(run.exception(20)), reviewer.requests(group)) == (TypeError, [])


def test_a_tool_that_raises_is_reported_as_failed(start, shown, reviewer, group, clerk):
    run = start(clerk, Call("refund", {"amount": -1}))
    reviewer.approve(*reviewer.asked(group))
    run.result(30)
    assert (reviewer.requests(group)[0]["status"], shown()["verdict"]) == ("failed", "completed_with_errors")


@pytest.fixture(params=["whole", "streamed", "restored"])
def resume(request, wb):
    async def resume(agent, run, **options):
        if request.param == "restored":
            run = await agents.RunState.from_string(agent, run.to_state().to_string())
        if request.param != "streamed":
            return await wb.resume(agent, run, **options)
        resumed = wb.resume_streamed(agent, run, **options)
        assert [event async for event in resumed.stream_events()]
        return resumed.result

    return resume


@pytest.mark.parametrize("nested", [False, True])
def test_an_edited_call_runs_with_the_edit(start, shown, simulator, reviewer, group, clerk, ran, resume, nested):
    steps = [Together([Call("refund", {"amount": 9}), Call("refund", {"amount": 20})])]
    if nested:
        simulator.scripts["Refund"] = Script("Refund", [*steps, Say("Done.", final=True)])
        clerk, steps = agent("Lead", tools=[clerk.as_tool("ask", "Ask.")]), [Call("ask", {"input": "Refund"})]
    run = start(clerk, *steps, then=resume)
    first, second = sorted(reviewer.asked(group, 2), key=lambda request: request["arguments"]["amount"])
    reviewer.approve(reviewer.edit(first, {"amount": 1}))
    reviewer.approve(second)
    assert (run.result(30).final_output, sorted(ran)) == ("All done.", [1, 20])
    assert {request["result"]["output"] for request in reviewer.requests(group)} == {"Refunded 1.", "Refunded 20."}
    assert shown()["verdict"] == "completed"


PATCH = {"type": "apply_patch_call", "status": "completed", "operation": {"type": "delete_file", "path": "a.py"}}


@pytest.mark.parametrize(
    ("step", "edit", "runs"),
    [
        (Run("make deploy"), {"command": "make plan", "cwd": None}, [["make plan"]]),
        (Run("make deploy"), {"command": "make deploy", "cwd": "/srv"}, []),
        (Emit([{"type": "custom_tool_call", "name": "sql", "input": "drop"}]), {"input": "select"}, ["select"]),
        (Emit([PATCH]), {"paths": ["b.py"], "diff": ""}, ["b.py"]),
        (Emit([PATCH]), {"paths": ["b.py", "c.py"], "diff": ""}, []),
        (UseMcp("crm", "find", {}, "Found.", needs_approval=True), {"name": "Ada"}, []),
    ],
)
def test_other_kinds_of_call_run_exactly_as_edited_or_not_at_all(start, reviewer, group, ran, step, edit, runs):
    class Editor:
        def delete_file(self, operation):
            ran.append(operation.path)

    tools = [
        agents.ShellTool(executor=lambda call: ran.append(call.data.action.commands) or "", needs_approval=True),
        agents.CustomTool("sql", "Query.", lambda _, text: ran.append(text) or "", needs_approval=True),
        agents.ApplyPatchTool(Editor(), needs_approval=True),
        agents.HostedMCPTool({"type": "mcp", "server_label": "crm", "require_approval": "always"}),
    ]
    run = start(agent("Clerk", tools=tools), step)
    reviewer.approve(reviewer.edit(*reviewer.asked(group), edit))
    run.result(30)
    assert (ran, reviewer.requests(group)[0]["status"]) == (runs, "succeeded" if runs else "failed")


def test_a_streamed_run_gives_its_events_through_an_edit_and_keeps_its_context(wb, start, reviewer, group):
    @agents.function_tool(needs_approval=True)
    def refund(run: agents.RunContextWrapper, amount: int) -> None:
        run.context.append(amount)

    async def again(agent, _, **options):
        resumed = wb.resume_streamed(agent, agents.Runner.run_streamed(agent, "Go", ledger, **options), **options)
        return [event.name async for event in resumed.stream_events() if event.type == "run_item_stream_event"]

    ledger = []
    run = start(agent("Clerk", tools=[refund]), Call("refund", {"amount": 9}), then=again)
    reviewer.approve(reviewer.edit(*reviewer.asked(group), {"amount": 1}))
    assert (run.result(30), ledger) == (["tool_called", "tool_output", "message_output_created"], [1])


@pytest.mark.parametrize("kind", [list, dict])
def test_an_agent_that_is_used_as_a_tool_keeps_its_context_after_an_edit(
    wb, start, simulator, reviewer, group, ran, kind
):
    @agents.function_tool(needs_approval=True)
    def refund(run: agents.RunContextWrapper, amount: int) -> None:
        ran.append((run.context is context, amount))

    async def again(agent, _, **options):
        await wb.resume(agent, await agents.Runner.run(agent, "Go", context=context, **options), **options)

    context, lead = kind(), agent("Lead", tools=[agent("Clerk", tools=[refund]).as_tool("ask", "Ask.")])
    simulator.scripts["Refund"] = Script("Refund", [Call("refund", {"amount": 9}), Say("Done.", final=True)])
    run = start(lead, Call("ask", {"input": "Refund"}), then=again)
    reviewer.approve(reviewer.edit(*reviewer.asked(group), {"amount": 1}))
    run.result(30)
    assert ran == [(True, 1)]


def test_a_saved_state_resumed_twice_runs_its_call_once(wb, start, reviewer, group, clerk, ran):
    async def twice(agent, result, **options):
        saved = result.to_state().to_string()
        for _ in range(2):
            await wb.resume(agent, await agents.RunState.from_string(agent, saved), **options)

    run = start(clerk, Call("refund", {"amount": 5}), then=twice)
    reviewer.approve(*reviewer.asked(group))
    run.result(30)
    assert ran == [5]


@pytest.mark.parametrize("name", ["shell", "crm/find"])
def test_shell_and_mcp_interruptions_are_gated(start, shown, reviewer, group, name):
    config = {"type": "mcp", "server_label": "crm", "server_url": "https://crm.invalid", "require_approval": "always"}
    tools = [agents.ShellTool(executor=lambda _: "two files", needs_approval=True), agents.HostedMCPTool(config)]
    step = Run("ls") if name == "shell" else UseMcp("crm", "find", {}, "Found.", needs_approval=True)
    run = start(agent("Clerk", tools=tools), step)
    reviewer.approve(*reviewer.asked(group))
    run.result(30)
    assert [(request["tool"], request["status"]) for request in reviewer.requests(group)] == [(name, "succeeded")]
    assert shown()["verdict"] == "completed"
