"""A decision is sent again for as long as OpenAI waits for it, and only while it stands."""

import pytest

from approvals.core.freezes import freeze, lift_freeze
from approvals.core.releasing import NotApproved
from approvals.models import ApprovalRequest
from approvals.providers import openai
from dashboard.demo.simulator.script import Say, Script, UseMcp
from sessions.connectors.calls import OpenAICall, send_due_calls
from tests.approvals.support import APPROVE, DENY, let_the_deadline_pass, post, status, steps
from tests.support.agents import AGENT
from tests.support.programs import eventually

MERGE = Script("Merge", [UseMcp("github", "merge", {}, "Merged", needs_approval=True), Say("Done.", final=True)])


@pytest.fixture
def approval(project, simulator, connection, start_follower, monkeypatch):
    """An MCP call that OpenAI waits on. Nothing follows its session, so only the delivery can settle it."""
    monkeypatch.setattr(OpenAICall, "first_retry_seconds", 0.01)
    monkeypatch.setattr(OpenAICall, "max_attempts", 3)
    simulator.start_turn(simulator.create(AGENT), MERGE)
    follower = start_follower()
    request = eventually(ApprovalRequest.objects.first)
    follower.stop()
    return request.pk


@pytest.fixture
def stuck(project, simulator, approval, reviewer):
    """It is approved, and every attempt has met a conflict."""
    simulator.behaviour.conflicts = OpenAICall.max_attempts
    post(reviewer, approval, "decisions", APPROVE)
    send_due_calls()
    assert (project.outbox.get().status, simulator.service.inputs) == ("failed", [])
    return approval


@pytest.fixture
def retry(operator, approval):
    return lambda: operator.post(f"/p/default/approvals/{approval}/deliver/") and send_due_calls()


def sent(simulator):
    return [each["response"]["decision"] for each in simulator.service.inputs]


@pytest.mark.parametrize(("vote", "outcome"), [(APPROVE, "succeeded"), (DENY, "denied")])
def test_a_decision_that_meets_a_conflict_is_sent_again(simulator, approval, reviewer, vote, outcome):
    simulator.behaviour.conflicts = 1
    post(reviewer, approval, "decisions", vote)
    send_due_calls()
    assert (sent(simulator), status(approval)) == ([vote["decision"]], outcome)


@pytest.mark.parametrize("stored", [{}, {"progress": "outdone"}], ids=["as it is", "by an earlier release"])
def test_an_operators_retry_sends_it(project, simulator, stuck, retry, stored):
    project.outbox.update(details=stored or project.outbox.get().details)
    retry()
    assert (sent(simulator), status(stuck)) == (["approve"], "succeeded")


def test_a_freeze_holds_a_retry(project, simulator, stuck, retry):
    freeze(project, "project", "", "Incident", by="a test")
    retry()
    assert sent(simulator) == []
    lift_freeze(project.freezes.get(), by="a test")
    send_due_calls()
    assert status(stuck) == "succeeded"


def test_a_retry_after_the_approval_has_lapsed_refuses_the_call(simulator, stuck, retry):
    let_the_deadline_pass()
    retry()
    assert (sent(simulator), status(stuck)) == (["deny"], "failed")


def test_a_conflict_with_someone_elses_answer_withdraws_the_request(simulator, stuck, retry):
    [simulated] = simulator.service.sessions.values()
    simulator.call(simulated.object["required_actions"].clear)
    retry()
    assert (sent(simulator), status(stuck)) == ([], "withdrawn")


def test_a_retry_sends_an_answer_that_was_accepted_and_lost(simulator, approval, reviewer, retry, monkeypatch):
    lost = []
    with monkeypatch.context() as patch:
        patch.setattr(simulator.service, "accept", lambda session, event, key: lost.append(key))
        post(reviewer, approval, "decisions", APPROVE)
        send_due_calls()
    retry()
    [again] = simulator.service.inputs
    assert (len(lost), again["idempotency_key"] in lost, status(approval)) == (1, False, "succeeded")


@pytest.mark.parametrize("during_the_claim", [False, True])
def test_a_request_that_is_pending_again_waits_for_its_next_decision(
    project, simulator, approval, reviewer, monkeypatch, during_the_claim
):
    def reopen():
        ApprovalRequest.objects.update(status="pending")
        ApprovalRequest.objects.get().decisions.all().delete()

    def claim(request, **_):
        reopen()
        request.refresh_from_db()
        raise NotApproved("This request is pending, so it cannot be claimed.")

    post(reviewer, approval, "decisions", APPROVE)
    with monkeypatch.context() as patch:
        patch.setattr(openai, "claim", claim) if during_the_claim else reopen()
        send_due_calls()
    assert (sent(simulator), status(approval), steps(project)[-1]) == ([], "pending", "approved")
    post(reviewer, approval, "decisions", DENY)
    send_due_calls()
    assert sent(simulator) == ["deny"]
