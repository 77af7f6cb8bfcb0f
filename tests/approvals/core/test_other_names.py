"""A provider's call that is asked about under one session name and captured under another is one call."""

import pytest
from django.core.management import call_command

from approvals.core.attention import needing_an_operator
from approvals.core.notifying import deliveries_of
from approvals.core.verifying import approvals_fault
from approvals.models import ApprovalRequest
from dashboard.demo.simulator.script import Call, Say, Script
from sessions.connectors.calls import send_due_calls
from tests.approvals.support import APPROVE, CALL_ID, DENY, policy, post, status
from tests.support.agents import AGENT
from tests.support.captures import T0, item, session, store, turn
from tests.support.programs import eventually

CALL = item("function_call", "fc_1", call_id=CALL_ID, name="issue_refund", arguments={"amount": 10})
RESULT = item("function_call_output", "out_1", call_id=CALL_ID, output="paid")
ENDINGS = pytest.mark.parametrize("ending", [[RESULT], [turn(status="cancelled")]], ids=["answered", "cancelled"])


def wait_for_the_call(project, **fields):
    waiting = session(status="requires_action", created_at=T0 * 2, required_actions=[CALL], **fields)
    store(project, waiting, turn(status="in_progress", seconds=None), CALL)


@ENDINGS
@pytest.mark.parametrize("name", ["sess_1", "ticket-7"])
def test_a_request_is_withdrawn_when_its_call_ends(project, ask, application, reviewer, name, ending):
    approval = ask(CALL_ID, name).json()["id"]
    wait_for_the_call(project)
    post(reviewer, approval, "decisions", APPROVE)
    assert status(approval) == "approved"
    store(project, *ending)
    assert (status(approval), post(application, approval, "claim").status_code) == ("withdrawn", 409)
    assert approvals_fault(project) == ""


@ENDINGS
def test_the_claim_notices_an_ending_that_was_missed(project, ask, application, monkeypatch, ending):
    policy(project, "tool: '*', action: allow")
    approval = ask(CALL_ID, "ticket-7").json()["id"]
    monkeypatch.setattr("sessions.projections.projector.call_hooks", lambda *_: None)
    wait_for_the_call(project)
    store(project, *ending)
    assert (post(application, approval, "claim").status_code, status(approval)) == (409, "withdrawn")


@pytest.mark.parametrize(("call_id", "expected"), [(CALL_ID, "withdrawn"), ("call_0", "approved")])
def test_a_call_that_already_ran_is_not_approved(project, ask, call_id, expected):
    policy(project, "tool: '*', action: allow")
    store(project, session(), turn(), CALL | {"call_id": call_id}, RESULT | {"call_id": call_id})
    assert ask(call_id, "ticket-7").json()["status"] == expected


@pytest.mark.parametrize("place", [0, 1, 2], ids=["captured first", "asked first", "denied first"])
def test_a_denial_is_queued_for_the_session_that_lists_the_call(project, connection, ask, reviewer, place):
    events = [
        lambda: ask(CALL_ID, "ticket-7"),
        lambda: post(reviewer, ApprovalRequest.objects.get().pk, "decisions", DENY),
    ]
    events.insert(place, lambda: wait_for_the_call(project))
    for happen in events:
        happen()
    request = ApprovalRequest.objects.get()
    assert deliveries_of(request).get().session_id == "sess_1"
    project.outbox.update(status="failed")
    assert list(needing_an_operator(project)) == [request]


def test_openai_is_given_the_denial(project, simulator, connection, start_follower, ask, reviewer):
    script = Script("Refund", [Call("issue_refund", {"amount": 10}, namespace="billing"), Say("No.", final=True)])
    simulator.start_turn(simulator.create(AGENT), script)
    follower = start_follower()
    [action] = eventually(lambda: (found := project.sessions.first()) and found.facts.required_actions)
    follower.stop()
    post(reviewer, ask(action.id, "ticket-7").json()["id"], "decisions", DENY)
    project.outbox.update(due_at=ApprovalRequest.objects.get().created_at)
    send_due_calls()
    assert [(each["call_id"], each["success"]) for each in simulator.service.inputs] == [(action.id, False)]


@pytest.mark.parametrize("released", [False, True])
def test_erasing_a_later_askers_session_removes_its_word_and_loosens_nothing(
    project, ask, application, reviewer, released
):
    approval = ask(CALL_ID, "ticket-7").json()["id"]
    store(project, session())
    ask(CALL_ID, "sess_1", requested_by="ada@example.com", metadata={"customer": "Lovelace"})
    ask(CALL_ID, "ticket-8", metadata={"customer": "Hopper"})
    if released:
        post(reviewer, approval, "decisions", APPROVE)
        post(application, approval, "claim")
    call_command("erase", "sess_1", "--reason", "Asked to")
    stored = str(ApprovalRequest.objects.values().get())
    assert [word in stored for word in ("Lovelace", "ada@", "Hopper")] == [False, False, True]
    assert (status(approval), approvals_fault(project)) == ("claimed" if released else "withdrawn", "")


def test_erasing_the_captured_session_removes_the_metadata_that_was_copied_from_it(project, ask):
    wait_for_the_call(project, metadata={"customer": "Lovelace"})
    approval = ask(CALL_ID, "ticket-7").json()["id"]
    call_command("erase", "sess_1", "--reason", "Asked to")
    assert "Lovelace" not in str(ApprovalRequest.objects.values().get())
    assert status(approval) == "withdrawn"
