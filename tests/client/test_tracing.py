"""What the tracing processor adds to the Agents SDK's spans."""

import asyncio
from contextlib import suppress

import agents
import pytest

from dashboard.demo.simulator.script import Call, Emit, Say, Script

USED = {"web_search": {"num_requests": 2}}


@pytest.fixture
def run(simulator, async_sdk, wb, inbox):
    """run(*steps) returns the spans that were sent, by their type."""

    async def play(tools, captured, streamed, settings):
        async with wb.capture(async_sdk()) if captured else async_sdk() as client:
            agent = agents.Agent("Clerk", model="gpt-6-sol", tools=list(tools))
            config = agents.RunConfig(model_provider=agents.OpenAIProvider(openai_client=client), **settings)
            with suppress(agents.ModelBehaviorError):
                if streamed:
                    async for _ in agents.Runner.run_streamed(agent, "Go", run_config=config).stream_events():
                        pass
                else:
                    await agents.Runner.run(agent, "Go", run_config=config)

    def run(*steps, tools=(), captured=True, streamed=False, **settings):
        simulator.scripts["Go"] = Script("Go", [*steps, Say("All done.", final=True)])
        asyncio.run(play(tools, captured, streamed, settings))
        assert wb.flush()
        return {span["span_data"]["type"]: span for span in reversed(inbox.records("trace.span"))}

    agents.set_trace_processors([wb.tracing_processor()])
    yield run
    agents.set_trace_processors([])


@pytest.mark.parametrize("sensitive", [True, False])
def test_a_failing_tools_exception_is_sent_if_contents_are_traced(run, sensitive):
    crash = agents.function_tool(lambda: 1 / 0, name_override="crash")
    span = run(Call("crash", {}), tools=[crash], trace_include_sensitive_data=sensitive)["function"]
    assert ("ZeroDivisionError: division by zero" in span["error"]["data"]["error"]) == sensitive


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("captured", [False, True])
def test_an_incomplete_response_says_why(run, captured, streamed):
    cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    data = run(Emit([], cut | {"tool_usage": USED}), captured=captured, streamed=streamed)["response"]["span_data"]
    assert {name: data[name] for name in cut} == cut
    assert (data.get("model"), data.get("tool_usage")) == (("gpt-6-sol", USED) if captured else (None, None))


def test_a_response_carries_what_its_price_needs_and_no_secret(run, simulator):
    policy = {"type": "allowlist", "domain_secrets": [{"domain": "example.com", "name": "KEY", "value": "hunter2"}]}
    tools = [
        {"type": "web_search_preview"},
        {"type": "code_interpreter", "container": {"type": "auto", "memory_limit": "4g", "network_policy": policy}},
        {"type": "mcp", "server_label": "crm"},
    ]
    data = run(Emit([], {"tools": tools, "tool_usage": USED}))["response"]["span_data"]
    assert [tool["type"] for tool in data["tools"]] == ["web_search_preview", "code_interpreter"]
    assert (data["tool_usage"], data["response_id"]) == (USED, next(iter(simulator.responses.stored)))
    assert ("4g" in str(data), "hunter2" in str(data)) == (True, False)


def test_a_computers_span_is_matched_to_its_call(run):
    methods = dict.fromkeys(agents.Computer.__abstractmethods__, lambda *_: "AAAA")
    computer = agents.ComputerTool(type("Screen", (agents.Computer,), methods)())
    call = {"type": "computer_call", "call_id": "call_1", "actions": [{"type": "wait"}], "pending_safety_checks": []}
    place = run(Emit([call | {"status": "completed"}]), tools=[computer])["function"]["watchbill"]
    assert (place["call_id"], place["call_type"]) == ("call_1", "computer_call")


def test_a_local_shells_output_goes_to_the_turn_that_called_it(run, inbox):
    action = {"type": "exec", "command": ["ls"], "env": {}}
    call = {"type": "local_shell_call", "action": action, "status": "completed"}
    first = run(Emit([call]), tools=[agents.LocalShellTool(lambda _: "two files")])["response"]
    *_, second = (span for span in inbox.records("trace.span") if span["span_data"]["type"] == "response")
    assert [item["turn_id"] for item in second["span_data"]["input"]] == [first["id"]]
