"""Actions that OpenAI waits on, followed and answered through the simulator."""

import time

import pytest

from approvals.core import notifying
from approvals.core.attention import needing_an_operator
from approvals.core.freezes import freeze, lift_freeze
from approvals.models import ApprovalRequest
from approvals.tasks import expire_requests
from dashboard.demo.simulator.script import Call, Run, Say, Script, Together, UseMcp, Visit
from sessions.connectors.calls import OpenAICall, send_due_calls
from tests.approvals.support import APPROVE, DENY, let_the_deadline_pass, policy, post, status, steps
from tests.support.agents import AGENT
from tests.support.captures import T0, event, item, session, store, turn
from tests.support.programs import eventually

MERGE = UseMcp("github", "merge", {"pull": 107505301260286111}, "Merged", needs_approval=True)
REFUND = Call("issue_refund", {"amount": 10})


@pytest.fixture
def play(project, simulator, connection, start_follower, monkeypatch):
    """play(step) has an agent take the step, and returns its session."""
    monkeypatch.setattr(OpenAICall, "first_retry_seconds", 0.002)
    start_follower()

    def start(*steps):
        simulated = simulator.create(AGENT)
        eventually(lambda: simulator.subscribers)
        simulator.start_turn(simulated, Script("Do it", [*steps, Say("Done.", final=True)]))
        return simulated

    return start


def opened():
    return eventually(lambda: ApprovalRequest.objects.filter(listed=True).first()).pk


def ended(project):
    eventually(lambda: project.sessions.filter(turns__status="completed").exists())


@pytest.mark.parametrize("step", [MERGE, Visit("https://shop.example", "To compare prices")])
@pytest.mark.parametrize(("vote", "outcome"), [(APPROVE, "succeeded"), (DENY, "denied")])
def test_a_decision_is_delivered_once(project, simulator, play, reviewer, application, step, vote, outcome):
    policy(project, "tool: github/*, action: review")
    play(step)
    post(reviewer, approval := opened(), "decisions", vote)
    assert post(application, approval, "claim").status_code == 409
    send_due_calls()
    ended(project)
    assert [each["response"]["decision"] for each in simulator.service.inputs] == [vote["decision"]]
    assert (status(approval), steps(project).count("delivered")) == (outcome, 1)
    assert not project.findings.filter(rule="unapproved_action").exists()


def test_a_limit_counts_the_approvals_that_openai_is_given(project, simulator, play):
    policy(project, "tool: github/*, limit: {within: 1h, over: 2}, action: deny", "tool: github/*, action: allow")
    play(MERGE, MERGE, MERGE)
    eventually(lambda: send_due_calls() or len(simulator.service.inputs) == 3)
    ended(project)
    assert [each["response"]["decision"] for each in simulator.service.inputs] == ["approve", "approve", "deny"]
    assert not project.findings.filter(rule="unapproved_action").exists()


def test_a_sign_in_can_be_cancelled_but_not_approved(simulator, play, reviewer):
    play(Visit("https://bank.example", "To pay", sign_in=True))
    approval = opened()
    assert post(reviewer, approval, "decisions", APPROVE).status_code == 403
    post(reviewer, approval, "decisions", DENY)
    send_due_calls()
    assert simulator.service.inputs[0]["response"] == {"type": "browser_authentication", "action": "cancel"}


def test_accepted_is_not_delivered_and_a_failed_delivery_can_be_retried(project, simulator, play, reviewer, operator):
    simulator.behaviour.apply_delay = 3600
    simulated = play(MERGE)
    post(reviewer, approval := opened(), "decisions", APPROVE)
    send_due_calls()
    assert (status(approval), "delivered" in steps(project)) == ("claimed", False)
    assert "Needs an operator" in operator.get("/p/default/").text
    assert "OpenAI was not given this decision" in operator.get(f"/p/default/approvals/{approval}/").text
    simulator.call(lambda: simulated.object["required_actions"].clear())
    operator.post(f"/p/default/approvals/{approval}/deliver/")
    send_due_calls()
    assert status(approval) == "succeeded"
    assert [each["idempotency_key"] for each in simulator.service.inputs] == [str(project.outbox.get().idempotency_key)]


def test_a_freeze_holds_an_approval_back_from_openai(project, simulator, play, reviewer):
    policy(project, "tool: github/*, action: allow")
    freeze(project, "project", "", "Incident", by="a test")
    play(MERGE)
    post(reviewer, approval := opened(), "decisions", APPROVE)
    send_due_calls()
    assert (status(approval), simulator.service.inputs) == ("approved", [])
    lift_freeze(project.freezes.get(), by="a test")
    send_due_calls()
    assert status(approval) == "succeeded"


def test_an_action_whose_arguments_differ_from_those_decided_is_not_approved(project, simulator, play, reviewer):
    simulated = play(MERGE)
    post(reviewer, opened(), "decisions", APPROVE)
    simulator.call(lambda: simulated.object["required_actions"][0]["request"].update(arguments={"pull": 2}))
    send_due_calls()
    assert (simulator.service.inputs, "other arguments" in project.outbox.get().problem) == ([], True)


def test_with_no_application_asking_a_denial_and_an_expiry_reach_the_agent(project, simulator, play, reviewer):
    policy(project, "tool: issue_refund, action: review")
    play(Together([REFUND, REFUND]))
    eventually(lambda: ApprovalRequest.objects.count() == 2)
    post(reviewer, opened(), "decisions", DENY)
    let_the_deadline_pass()
    expire_requests()
    send_due_calls()
    ended(project)
    answers = [(each["success"], each["error"]) for each in simulator.service.inputs]
    assert answers == [
        (False, "A reviewer denied this call: Not ours"),
        (False, "Nobody approved this call in time, so it did not run."),
    ]
    assert project.sessions.get().verdict == "completed"


def test_an_applications_request_joins_and_its_denial_is_delivered_if_it_has_gone(
    project, simulator, play, reviewer, ask, monkeypatch
):
    monkeypatch.setattr(notifying, "ASKERS_HEAD_START_SECONDS", 0.1)
    policy(project, "tool: issue_refund, action: review")
    simulated, approval = play(REFUND), opened()
    call_id = simulated.object["required_actions"][0]["call_id"]
    assert ask(call_id, simulated.id, arguments={"amount": 11}).status_code == 409
    assert ask(call_id, simulated.id).json()["id"] == approval
    post(reviewer, approval, "decisions", DENY)
    send_due_calls()
    assert steps(project) == ["requested", "joined", "denied", "delivered"]


def test_a_call_that_someone_else_answers_is_withdrawn_and_found(project, sdk, play, alerts):
    policy(project, "tool: issue_refund, action: review")
    simulated, approval = play(REFUND), opened()
    about = {name: simulated.object["required_actions"][0][name] for name in ("call_id", "turn_id")}
    result = {"type": "agent.session.input.tool_result", "success": True, "output": "paid", **about}
    sdk.beta.agents.sessions.events.create(simulated.id, events=[result])
    ended(project)
    assert (status(approval), project.findings.get(rule="unapproved_action").severity) == ("withdrawn", "critical")
    assert alerts()[-1][0].endswith("An action ran unapproved")


def test_a_request_is_withdrawn_when_its_session_is_deleted(simulator, play):
    simulated, approval = play(MERGE), opened()
    simulator.delete(simulated.id)
    eventually(lambda: expire_requests() or status(approval) == "withdrawn")


def test_a_rule_on_the_hosted_shell_can_cancel_the_turn(project, play):
    policy(project, "tool: shell, when: \"args.command.contains('rm')\", action: deny, if_it_runs: cancel")
    play(Run("ls"), Run("rm -r /data", seconds=10_000))
    eventually(project.outbox.exists)
    send_due_calls()
    eventually(lambda: project.sessions.get().verdict == "cancelled")
    assert project.findings.filter(rule="unapproved_action").count() == 1


def waiting_since(moment):
    action = {
        "type": "function_call",
        "call_id": "call_1",
        "turn_id": "turn_1",
        "name": "issue_refund",
        "arguments": '{"amount": 10}',
    }
    waiting = session(status="requires_action", created_at=moment, required_actions=[action])
    return turn(start=moment, seconds=None, status="waiting"), event("requires_action", session=waiting)


def test_importing_history_opens_nothing(project):
    policy(project, "tool: '*', action: review")
    store(project, *waiting_since(T0))
    assert not ApprovalRequest.objects.exists()


def test_a_capture_of_a_waiting_call_opens_a_request_until_its_turn_ends(project):
    policy(project, "tool: '*', action: review")
    store(project, *waiting_since(now := int(time.time())))
    assert ApprovalRequest.objects.get().arguments == {"amount": 10}
    store(project, turn(start=now, status="cancelled"))
    assert ApprovalRequest.objects.get().status == "withdrawn"


def test_an_upload_alone_sends_nothing_to_openai(project, connection):
    policy(project, "tool: '*', action: deny")
    store(project, *waiting_since(int(time.time())))
    assert (ApprovalRequest.objects.count(), project.outbox.count(), project.watches.count()) == (0, 0, 1)


def test_asking_about_a_call_that_was_answered_long_ago_releases_nothing(project, ask):
    policy(project, "tool: '*', action: allow")
    store(project, session(), turn(), item("function_call_output", "out_1", call_id="call_1", output="paid"))
    assert ask().json()["status"] == "withdrawn"


def test_an_mcp_call_with_no_name_is_not_allowed_by_a_wildcard(project, play):
    policy(project, "tool: github/delete_*, action: deny", "tool: github/*, action: allow")
    play(UseMcp("github", None, {}, "Deleted", needs_approval=True))
    assert status(opened()) == "pending"


def test_a_freeze_does_not_hold_up_an_approval_that_openai_has_taken(project, simulator, play, reviewer, operator):
    simulator.behaviour.apply_delay = 3600
    simulated = play(MERGE)
    post(reviewer, approval := opened(), "decisions", APPROVE)
    send_due_calls()
    freeze(project, "project", "", "Incident", by="a test")
    simulator.call(lambda: simulated.object["required_actions"].clear())
    operator.post(f"/p/default/approvals/{approval}/deliver/")
    send_due_calls()
    assert status(approval) == "succeeded"


def test_a_failed_delivery_stops_needing_an_operator_once_its_turn_ends(project, reviewer):
    asked = {"type": "mcp_tool_call", "server_label": "github", "name": "merge", "arguments": {}}
    action = {"type": "mcp_approval_request", "request_id": "req_1", "turn_id": "turn_1", "request": asked}
    waiting = session(status="requires_action", created_at=(now := int(time.time())), required_actions=[action])
    store(project, turn(start=now, seconds=None, status="waiting"), event("requires_action", session=waiting))
    post(reviewer, opened(), "decisions", DENY)
    send_due_calls()
    expire_requests()
    assert needing_an_operator(project).count() == 1
    store(project, turn(start=now, status="cancelled"))
    expire_requests()
    assert (needing_an_operator(project).count(), "delivered" in steps(project)) == (0, False)
