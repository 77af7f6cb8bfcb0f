"""An approval or a denial is about one run of one call, whatever the calls' ids are."""

import pytest

from tests.approvals.support import APPROVE, CALL_ID, DENY, policy, post
from tests.support.captures import T0, store
from tests.support.responses import call, output, request, response, shell, shell_output

PATCH = {"type": "apply_patch_call", "id": "apc_1", "call_id": CALL_ID, "operation": {"path": "a.py"}}


@pytest.fixture
def decide(project, ask, reviewer, application):
    policy(project, "tool: '*', action: review")

    def run(decision, call_id, tool, arguments=None):
        approval = ask(call_id, "resp_a", arguments or {"amount": 10}, tool=tool).json()["id"]
        post(reviewer, approval, "decisions", decision)
        post(application, approval, "claim")

    return run


def flagged(project):
    return [each.item_key for each in project.findings.filter(rule="unapproved_action")]


def answered(name, previous, result, *items):
    start = T0 + 5 * "abc".index(name)
    return request(name, input=[result]), response(name, *items, previous=previous, start=start)


@pytest.mark.parametrize("decision", [APPROVE, DENY], ids=["approved", "denied"])
@pytest.mark.parametrize("call_id", ["call_0", CALL_ID])
def test_a_second_call_with_the_same_id_is_not_covered(project, decide, decision, call_id):
    store(project, response("a", call(call_id)))
    decide(decision, call_id, "pay")
    store(project, *answered("b", "a", output(call_id), call(call_id) | {"id": "fc_again"}))
    assert flagged(project) == []
    store(project, *answered("c", "b", output(call_id)))
    assert flagged(project) == ["fc_again"]


@pytest.mark.parametrize("ran", [True, False])
@pytest.mark.parametrize("tool", ["shell", "apply_patch"])
def test_a_denied_call_is_a_finding_if_its_result_says_that_it_ran(project, decide, tool, ran):
    patched = {"type": "apply_patch_call_output", "call_id": CALL_ID, "status": "completed" if ran else "failed"}
    item, arguments, result = {
        "shell": (shell(CALL_ID, "rm a"), {"command": "rm a", "cwd": None}, shell_output(CALL_ID, "", int(not ran))),
        "apply_patch": (PATCH, {"paths": ["a.py"], "diff": ""}, patched),
    }[tool]
    store(project, response("a", item))
    decide(DENY, CALL_ID, tool, arguments)
    store(project, *answered("b", "a", result))
    assert flagged(project) == [item["id"]] * ran


def test_a_call_id_of_400_characters_can_be_approved(project, decide):
    store(project, response("a", call(call_id := CALL_ID * 15)))
    decide(APPROVE, call_id, "pay")
    store(project, *answered("b", "a", output(call_id)))
    assert (project.approval_requests.get().status, flagged(project)) == ("claimed", [])


def test_an_mcp_approval_does_not_pass_across_a_join_on_content(project, decide):
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    store(project, request("a", input="Hi"), response("a", history[1] | {"type": "message"}))
    decide(APPROVE, "mcpr_1", "crm/delete", {"id": 1})
    ran = {"type": "mcp_call", "id": "mcp_1", "server_label": "crm", "name": "delete", "arguments": '{"id": 1}'}
    store(project, request("b", input=[*history, history[0]]), response("b", ran | {"output": "Gone"}, start=T0 + 5))
    assert (project.sessions.count(), flagged(project)) == (1, ["mcp_1"])
