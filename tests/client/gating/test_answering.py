"""Gating the calls of a response, through to the tree and the cost."""

import asyncio
import subprocess
from decimal import Decimal

import pytest

from dashboard.demo.simulator.script import Call, Emit, Run, Say, Script, Together, UseMcp
from tests.client.gating.support import in_background
from tests.support.programs import eventually

pytestmark = pytest.mark.any_database

LOCAL = {"model": "gpt-6-sol", "tools": [{"type": "shell", "environment": {"type": "local"}}]}
LOOK_UP = UseMcp("crm", "find", {"name": "Ada"}, "Found.", needs_approval=True)


@pytest.fixture
def respond(simulator, sdk, wb):
    def respond(*steps, **options):
        simulator.scripts["Go"] = Script("Go", [*steps, Say("All done.", final=True)])
        response = wb.capture(sdk).responses.create(**LOCAL | options, input="Go")
        assert wb.flush()
        return response

    return respond


@pytest.fixture(params=["sync", "async"])
def answer(request, wb):
    if request.param == "sync":
        return lambda response, **options: in_background(lambda: wb.answer(response, **options))
    return lambda response, **options: in_background(lambda: asyncio.run(wb.aanswer(response, **options)))


@pytest.fixture
def shell(ran):
    def shell(arguments):
        ran.append(arguments["command"])
        return subprocess.CompletedProcess([], 0, b"two files\n", b"")

    return shell


def test_an_approved_shell_call_runs_once(respond, answer, reviewer, shell, ran):
    response = respond(Run("cd /tmp\nls"))
    first = answer(response, shell=shell)
    [request] = reviewer.asked(response.id)
    assert (request["tool"], request["arguments"]) == ("shell", {"command": "cd /tmp\nls", "cwd": None})
    reviewer.approve(request)
    [item] = first.result(30)
    assert item["output"] == [{"stdout": "two files\n", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]
    assert (answer(response, shell=shell).result(30), ran) == ([item], ["cd /tmp\nls"])


def test_a_denied_shell_call_exits_with_the_reason(respond, answer, reviewer, shell, ran):
    response = respond(Run("make deploy"))
    items = answer(response, shell=shell)
    reviewer.deny(*reviewer.asked(response.id), "Not today.")
    [entry] = items.result(30)[0]["output"]
    assert ("Not today." in entry["stderr"], entry["outcome"]["exit_code"], ran) == (True, 126, [])


def test_an_edited_command_is_the_one_that_runs(respond, answer, reviewer, shell, ran):
    response = respond(Run("make deploy"))
    items = answer(response, shell=shell)
    reviewer.approve(reviewer.edit(*reviewer.asked(response.id), {"command": "make plan", "cwd": None}))
    items.result(30)
    assert ran == ["make plan"]


def test_a_call_runs_though_someone_else_first_asked_with_its_arguments_in_a_string(
    server, respond, answer, reviewer, refund, ran
):
    response = respond(Call("refund", {"amount": 5}))
    [call] = [each for each in response.output if each.type == "function_call"]
    with server.api("ask") as other:
        question = {"session_id": response.id, "call_id": call.call_id, "tool": "refund", "arguments": call.arguments}
        reviewer.approve(other.post("/approvals", json=question).json())
    answer(response, tool_handlers={"refund": refund}).result(30)
    assert ran == [{"amount": 5}]


CALLER = {"type": "program", "caller_id": "call_program"}
CUSTOM = {"type": "custom_tool_call", "name": "sql", "input": "select 1"}
FUNCTION = {"type": "function_call", "name": "refund", "arguments": "{}"}
PATCH = {"type": "apply_patch_call", "operation": {"type": "delete_file", "path": "a.py"}}
WORDS = {"type": "local_shell_call", "action": {"command": ["echo", "a; b"], "env": {}, "working_directory": "/srv"}}
CLICK = {"type": "click", "button": "left", "x": 1, "y": 2}
KINDS = [  # The item, what policy is told, and what its handler gets besides.
    (CUSTOM | {"caller": CALLER}, "sql", {"input": "select 1"}, {}),
    (FUNCTION | {"caller": CALLER, "namespace": "billing"}, "billing.refund", {}, {}),
    (PATCH | {"caller": CALLER}, "apply_patch", {"paths": ["a.py"], "diff": ""}, {"operation": "delete_file"}),
    (WORDS, "shell", {"command": "echo a; b", "cwd": "/srv"}, {"command": "echo 'a; b'", "timeout_ms": None}),
    (
        {"type": "shell_call", "action": {"commands": ["ls"]}, "caller": CALLER},
        "shell",
        {"command": "ls", "cwd": None},
        {"timeout_ms": None},
    ),
    ({"type": "computer_call", "action": CLICK}, "computer", {"actions": [CLICK]}, {"pending_safety_checks": []}),
]


@pytest.mark.parametrize("approved", [True, False])
@pytest.mark.parametrize(("item", "tool", "arguments", "besides"), KINDS, ids=[each[0]["type"] for each in KINDS])
def test_each_kind_of_call_is_gated_and_answered(wb, respond, reviewer, ran, item, tool, arguments, besides, approved):
    handler = wb.gated(lambda arguments: ran.append(arguments) or "It ran.")
    options = dict.fromkeys(["shell", "apply_patch", "computer"], handler)
    response = respond(Emit([item]))
    items = in_background(lambda: wb.answer(response, tool_handlers={"sql": handler, "refund": handler}, **options))
    [request] = reviewer.asked(response.id)
    assert (request["tool"], request["arguments"]) == (tool, arguments)
    (reviewer.approve if approved else reviewer.deny)(request)
    output = items.result(30)[0]
    assert (output["type"], output["call_id"]) == (item["type"] + "_output", response.output[0].call_id)
    assert [output.get(name) for name in ("caller", "namespace")] == [item.get("caller"), item.get("namespace")]
    assert ("It ran." if approved else "Too much.") in str(items.result())
    assert ran == [arguments | besides] * approved


@pytest.mark.parametrize(
    "step",
    [
        Emit([PATCH]),
        Emit([{"type": "tool_search_call", "execution": "client", "arguments": {}}]),
        Emit([{"type": "video_read_call"}]),
        Emit([CUSTOM | {"name": "other"}]),
        Emit([CUSTOM], {"status": "incomplete"}),
    ],
)
def test_a_call_that_is_not_answered_is_logged(wb, respond, ran, caplog, step):
    response = respond(step)
    assert (wb.answer(response, tool_handlers={"sql": ran.append}), ran) == ([], [])
    assert response.output[0].call_id in caplog.text


@pytest.mark.parametrize("is_async", [True, False])
def test_only_an_async_calls_request_outlives_later_responses(
    server, sdk, wb, respond, reviewer, is_async, monkeypatch
):
    # OpenAI refuses to go on past a call that has no output and is not async. A compatible server may not.
    monkeypatch.setattr("dashboard.demo.simulator.responses.check_items", lambda *_: None)
    response = respond(Emit([FUNCTION | {"async": is_async}]))
    with server.api("ask") as api:
        question = {"session_id": response.id, "call_id": response.output[0].call_id, "tool": "refund"}
        api.post("/approvals", json=question | {"arguments": {}}).raise_for_status()
    sdk.responses.create(**LOCAL, previous_response_id=response.id, input="Meanwhile")
    assert wb.flush()
    assert reviewer.requests(response.id)[0]["status"] == ("pending" if is_async else "withdrawn")


def test_a_deferred_async_call_is_asked_at_once_and_answered_later(sdk, wb, respond, answer, reviewer, refund, ran):
    response = respond(Emit([FUNCTION | {"async": True}, CUSTOM]))
    handlers = {"refund": refund, "sql": lambda _: "1"}
    [item] = answer(response, tool_handlers=handlers, async_calls="defer").result(30)
    sdk.responses.create(**LOCAL, previous_response_id=response.id, input=[item])
    assert (wb.flush(), item["output"], ran) == (True, "1", [])
    reviewer.approve(*reviewer.asked(response.id))
    [item] = answer(response, tool_handlers=handlers, async_calls="only").result(30)
    assert (item["output"], ran) == ('{"refunded":{}}', [{}])


def test_a_hosted_shell_call_is_left_alone(respond, wb, shell):
    response = respond(Run("ls"), tools=[{"type": "shell", "environment": {"type": "container_auto"}}])
    assert wb.answer(response, shell=shell) == []


def test_function_calls_run_as_they_are_decided_and_are_answered_in_order(wb, respond, answer, reviewer, refund, ran):
    with wb.session(name := f"ticket-{id(answer)}-{id(ran)}"):
        response = respond(Together([Call("refund", {"amount": 1}), Call("refund", {"amount": 2}), Call("find", {})]))
    items = answer(response, tool_handlers={"refund": refund, "find": lambda _: "Found."})
    first, second = sorted(reviewer.asked(name, 2), key=lambda request: request["arguments"]["amount"])
    reviewer.approve(second)
    eventually(lambda: ran)
    refusal = reviewer.deny(first)["refusal"]
    assert [item["output"] for item in items.result(30)] == [refusal, '{"refunded":{"amount":2}}', "Found."]


def test_an_mcp_request_is_approved_only_once(respond, answer, reviewer):
    response = respond(LOOK_UP)
    items = answer(response)
    [request] = reviewer.asked(response.id)
    assert (request["tool"], request["call_id"]) == ("crm/find", response.output[0].id)
    reviewer.approve(request)
    assert [each[0]["approve"] for each in (items.result(30), answer(response).result(30))] == [True, False]


def test_an_edited_mcp_request_is_refused(respond, answer, reviewer):
    response = respond(LOOK_UP)
    items = answer(response)
    reviewer.approve(reviewer.edit(*reviewer.asked(response.id), {"name": "Grace"}))
    [item] = items.result(30)
    assert (item["approve"], "changed" in item["reason"]) == (False, True)


def test_a_gated_and_compacted_chain_is_one_priced_session(sdk, wb, respond, reviewer, shell):
    first = respond(Run("ls"))
    items = in_background(lambda: wb.answer(first, shell=shell))
    reviewer.approve(*reviewer.asked(first.id))
    with sdk.responses.stream(**LOCAL, previous_response_id=first.id, input=items.result(30)) as stream:
        second = stream.get_final_response()
    compacted = sdk.responses.compact(model="gpt-6-sol", previous_response_id=second.id)
    sdk.responses.create(**LOCAL, input=[*compacted.output, {"role": "user", "content": "Thanks"}])
    assert wb.flush()
    shown = reviewer.session(first.id)
    assert (shown["verdict"], shown["usage"]["input_tokens"]) == ("completed", 1000 + 1400 + 1800 + 1000)
    assert Decimal(shown["cost"]["total"]) == Decimal("0.0126")
