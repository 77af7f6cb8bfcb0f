"""A call is held to the strictest rule that any of its names, agents or metadata would choose."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from approvals.core.freezes import freeze
from approvals.core.verifying import approvals_fault
from approvals.models import ApprovalRequest
from tests.approvals.support import APPROVE, CALL_ID, policy, post, sdk_call, sdk_trace, status, steps
from tests.support.captures import T0, item, session, store, turn

TRAINEES = """name: Trainees, tool: issue_refund, when: 'agent == "trainee" && args.amount > 100', action: deny"""
ALLOW = "name: The rest, tool: '*', action: allow"
LARGE = {"amount": 5000}


def function_call(call_id="call_1", name="issue_refund", **fields):
    return item("function_call", "fc_1", call_id=call_id, name=name, arguments={"amount": 10}, **fields)


@pytest.mark.parametrize(
    ("captured", "agent", "expected"),
    [
        ([sdk_trace()], "trainee", "denied"),
        ([sdk_trace("Refunds")], "trainee", "denied"),
        ([sdk_trace("Refunds")], "senior", "approved"),
        ([sdk_trace("Refunds")], None, "denied"),
        ([sdk_trace()], "Agent workflow", "denied"),
        ([sdk_trace(), *sdk_call("triage", first="triage", call_id="other")], "trainee", "denied"),
        ([sdk_trace(), *sdk_call("trainee", first="triage")], "triage", "denied"),
        ([sdk_trace(), *sdk_call("trainee", first="triage", call_id="other")], "triage", "approved"),
        ([session(name="trainee")], "senior", "denied"),
        ([session(name="senior")], "trainee", "denied"),
        ([session(name="senior")], None, "approved"),
    ],
)
def test_the_askers_agent_and_the_sessions_are_both_evaluated(project, ask, captured, agent, expected):
    policy(project, TRAINEES, ALLOW)
    store(project, *captured)
    assert ask(arguments=LARGE, agent=agent).json()["status"] == expected


@pytest.mark.parametrize(("asked", "captured"), [({"env": "prod"}, {}), ({"team": "a"}, {"env": "prod"})])
def test_so_is_the_metadata_of_each(project, ask, asked, captured):
    policy(project, """tool: '*', when: 'has(metadata.env) && metadata.env == "prod"', action: deny""", ALLOW)
    store(project, session(metadata=captured))
    assert ask(metadata=asked).json()["status"] == "denied"


def test_the_requester_in_the_askers_metadata_cannot_approve_though_the_session_names_nobody(project, ask, reviewer):
    policy(project, "tool: '*', action: review", top="requester_key: user")
    store(project, session())
    assert post(reviewer, ask(metadata={"user": "reviewer"}).json()["id"], "decisions", APPROVE).status_code == 403


def test_a_second_asker_is_heard_too(project, ask, reviewer):
    policy(project, TRAINEES, "tool: '*', action: review")
    approval = ask(arguments=LARGE, agent="senior").json()["id"]
    ask(arguments=LARGE, agent="senior", requested_by="reviewer")
    assert post(reviewer, approval, "decisions", APPROVE).status_code == 403
    assert ask(arguments=LARGE, agent="trainee").json()["status"] == "denied"


def test_later_capture_denies_what_was_allowed_but_not_yet_claimed(project, ask, application):
    policy(project, TRAINEES, ALLOW)
    claimed, waiting = (ask(call, arguments=LARGE, agent="senior").json()["id"] for call in ("call_1", "call_2"))
    post(application, claimed, "claim")
    store(project, session(name="trainee"))
    assert (status(claimed), status(waiting)) == ("claimed", "denied")
    assert post(application, waiting, "claim").json()["code"] == "not_approved"
    assert approvals_fault(project) == ""


def test_the_claim_looks_for_itself_if_the_capture_was_not_acted_on(project, ask, application, monkeypatch):
    policy(project, TRAINEES, ALLOW)
    approval = ask(arguments=LARGE, agent="senior").json()["id"]
    monkeypatch.setattr("sessions.projections.projector.call_hooks", lambda *_: None)
    store(project, session(name="trainee"))
    assert (post(application, approval, "claim").status_code, status(approval)) == (409, "denied")


def test_later_capture_reopens_an_approval_keeps_its_votes_and_never_loosens(project, ask, application, reviewer_key):
    two = """name: Two, tool: '*', when: 'agent == "trainee"', action: review, approvals: 2"""
    policy(project, two, "name: One, tool: '*', action: review")
    approval, unknown = ask(agent="senior").json()["id"], ask("call_2", "sess_2").json()["id"]
    post(reviewer_key("first"), approval, "decisions", APPROVE)
    store(project, session(name="trainee"), session("sess_2", name="senior"))
    assert list(ApprovalRequest.objects.values_list("status", "rule", "approved_at")) == [("pending", "Two", None)] * 2
    second = reviewer_key("second")
    assert [post(second, each, "decisions", APPROVE).json()["status"] for each in (approval, unknown)] == [
        "approved",
        "pending",
    ]
    assert post(application, approval, "claim").status_code == 200
    assert approvals_fault(project) == ""


def test_two_rules_that_ask_for_different_people_must_both_be_met(project, ask, application, reviewer_key, viewer):
    policy(
        project,
        """name: Money, tool: '*', when: 'agent == "billing"', action: review, approvals: 2, reviewers: finance""",
        "name: Others, tool: '*', action: review, reviewers: security",
    )
    store(project, session(name="billing"))
    approval = ask(agent="helper").json()["id"]
    assert "1 approval from security" in viewer.get(f"/p/default/approvals/{approval}/").text
    voters = [reviewer_key("a", "finance"), reviewer_key("b", "security"), reviewer_key("c", "finance")]
    assert post(reviewer_key("outsider"), approval, "decisions", APPROVE).status_code == 403
    assert [post(each, approval, "decisions", APPROVE).json()["status"] for each in voters] == [
        "pending",
        "pending",
        "approved",
    ]
    voters[1].member.groups.clear()
    assert (post(application, approval, "claim").status_code, approvals_fault(project)) == (409, "")


def test_an_edit_is_held_to_the_askers_agent_too(project, ask, reviewer, signed_in):
    policy(project, TRAINEES, "tool: '*', action: review")
    store(project, session(name="triage"))
    address = f"/p/default/approvals/{ask(agent='trainee').json()['id']}/edit/"
    assert (
        "stricter rule"
        in signed_in(reviewer.member).post(address, {"arguments": '{"amount": 900}', "revision": 0}).text
    )
    assert steps(project) == ["requested"]


@pytest.mark.parametrize(
    ("captured", "agent"),
    [([sdk_trace("Refunds")], None), ([session(name="triage")], "trainee"), ([session(name="trainee")], "triage")],
)
def test_a_freeze_holds_a_call_that_may_be_its_agents(project, ask, application, captured, agent):
    policy(project, ALLOW)
    store(project, *captured)
    approval = ask(agent=agent).json()["id"]
    freeze(project, "agent", "trainee", "Incident", by="a test")
    assert post(application, approval, "claim").json()["code"] == "frozen"
    assert ask("call_2", agent=agent).json()["status"] == "pending"


def test_a_call_that_ran_after_a_handoff_is_checked_as_its_own_agents(project):
    policy(project, TRAINEES, ALLOW)
    store(project, sdk_trace(), *sdk_call("triage", first="triage", call_id="a", ran=True))
    store(project, *sdk_call("trainee", first="triage", call_id="b", ran=True))
    assert list(project.findings.filter(rule="unapproved_action").values_list("item_key", flat=True)) == ["fc_b"]


@pytest.mark.parametrize("question", [{"tool": "billing.issue_refund"}, {"namespace": "billing"}])
def test_a_rule_or_a_freeze_on_the_bare_name_covers_every_namespace(project, ask, application, question):
    policy(project, ALLOW)
    approval = ask(**question).json()["id"]
    freeze(project, "tool", "issue_refund", "Incident", by="a test")
    assert post(application, approval, "claim").json()["code"] == "frozen"
    policy(project, "tool: issue_refund, action: deny", ALLOW)
    assert ask("call_2", **question).json()["status"] == "denied"


@pytest.mark.parametrize("asked_as", ["sess_1", "ticket-7"])
def test_a_namespace_that_only_the_capture_names_counts(project, ask, application, asked_as):
    policy(project, "tool: issue_refund, action: allow")
    approval = ask(CALL_ID, asked_as).json()["id"]
    store(project, session(), turn(status="in_progress", seconds=None), function_call(CALL_ID, namespace="admin"))
    assert (post(application, approval, "claim").status_code, status(approval)) == (409, "pending")


def test_a_namespaced_call_that_openai_waits_on_opens_the_request_that_its_application_joins(project, ask):
    policy(project, "tool: billing.*, action: review, approvals: 2")
    action = function_call(namespace="billing")
    store(project, session(status="requires_action", created_at=T0 * 2, required_actions=[action]))
    reply = ask()
    assert (reply.status_code, reply.json()["tool"], reply.json()["approvals_needed"]) == (
        200,
        "billing.issue_refund",
        2,
    )


@pytest.mark.parametrize("pattern", ["issue_refund", "billing.*"])
@pytest.mark.parametrize("asked_as", [None, "issue_refund", "billing.issue_refund"])
def test_a_namespaced_call_that_ran_needs_an_approval_under_either_name(
    project, ask, application, reviewer, pattern, asked_as
):
    policy(project, f"tool: {pattern}, action: review")
    if asked_as:
        post(reviewer, approval := ask(tool=asked_as).json()["id"], "decisions", APPROVE)
        post(application, approval, "claim")
    result = item("function_call_output", "out_1", call_id="call_1", output="paid")
    store(project, session(), turn(), function_call(namespace="billing"), result)
    assert project.findings.count() == (asked_as is None)


def test_arguments_sent_as_text_are_read_as_their_object_and_released_as_they_were_sent(project, ask, application):
    policy(project, "name: Large refunds, tool: '*', when: args.amount > 100, action: review", ALLOW)
    sent = ' {"amount": 50.0,\n "key": "sk-proj-hunter2hunter2Xq81LmZ0aB3cD4eF5gH6"}'
    request = ask(arguments=sent).json()
    assert (request["status"], request["arguments"]["amount"]) == ("approved", 50)
    assert "hunter2" not in str(list(ApprovalRequest.objects.values()))
    assert ask(arguments=sent).status_code == 200
    assert post(application, request["id"], "claim").json()["arguments"] == sent


@pytest.mark.parametrize(
    ("sent", "released"),
    [('{"amount": 5000, "amount": 5}', '{"amount":5}'), ("[1, 2]", "[1, 2]"), ('{"amount": ', '{"amount": ')],
)
def test_text_that_could_be_read_two_ways_is_released_as_the_reviewer_saw_it(
    ask, application, reviewer, sent, released
):
    post(reviewer, approval := ask(arguments=sent).json()["id"], "decisions", APPROVE)
    assert post(application, approval, "claim").json()["arguments"] == released


def test_an_edit_of_arguments_sent_as_text_is_released_as_text(ask, application, reviewer, reviewer_key, signed_in):
    approval = ask(arguments='{"amount": 65}').json()["id"]
    edit = {"arguments": '{"amount": 7}', "revision": 0}
    signed_in(reviewer_key("editor").member).post(f"/p/default/approvals/{approval}/edit/", edit)
    post(reviewer, approval, "decisions", APPROVE | {"revision": 1})
    assert post(application, approval, "claim").json()["arguments"] == '{"amount":7}'


HURRIED = """name: Hurried, tool: '*', when: 'agent == "trainee"', action: review, use_within: 1m, report_within: 1m"""
LEISURELY = "name: Leisurely, tool: '*', action: review, use_within: 2h, report_within: 2h"


@pytest.mark.parametrize("approvals", [1, 2])
@pytest.mark.parametrize("place", [0, 1, 2], ids=["before the votes", "after them", "too late to use them"])
def test_late_facts_shorten_the_time_to_claim_and_to_report(project, ask, application, reviewer_key, approvals, place):
    policy(project, f"{HURRIED}, approvals: {approvals}", LEISURELY)
    approval = ask(agent="senior").json()["id"]
    if place == 0:
        store(project, session(name="trainee"))
    for number in range(approvals):
        post(reviewer_key(f"reviewer{number}"), approval, "decisions", APPROVE)
    if place == 1:
        store(project, session(name="trainee"))
    with time_machine.travel(timezone.now() + timedelta(minutes=5)):
        store(project, session(name="trainee"))
        assert post(application, approval, "claim").status_code == 409
    assert ApprovalRequest.objects.get().report_within == timedelta(minutes=1)
    assert approvals_fault(project) == ""


def test_an_edit_is_not_refused_for_falling_under_shorter_times(project, ask, reviewer, signed_in):
    policy(project, "name: Small, tool: '*', when: args.amount < 5, action: review, use_within: 1m", LEISURELY)
    form = {"arguments": '{"amount": 1}', "revision": 0}
    signed_in(reviewer.member).post(f"/p/default/approvals/{ask().json()['id']}/edit/", form)
    assert ApprovalRequest.objects.get().arguments == {"amount": 1}


@pytest.mark.parametrize("when", ["", """, when: 'metadata.account == "ACC-1"'"""], ids=["plain", "masked"])
def test_a_request_that_version_1_left_open_is_evaluated_in_full_at_the_claim(project, ask, application, when):
    project.secret_patterns = [r"ACC-\d+"]
    project.save()
    policy(project, f"name: Refunds, tool: issue_refund, action: deny{when}", ALLOW)
    approval = ask(tool="billing.other", metadata={"account": "ACC-1"}).json()["id"]
    ApprovalRequest.objects.update(tool="billing.issue_refund", fully_evaluated=False)
    assert (post(application, approval, "claim").status_code, status(approval)) == (409, "denied")


def test_a_value_that_was_masked_after_it_was_evaluated_does_not_undo_an_approval(project, ask, application):
    project.secret_patterns = [r"ACC-\d+"]
    project.save()
    policy(project, """tool: '*', when: 'metadata.account == "ACC-1"', action: allow""", "tool: '*', action: deny")
    assert post(application, ask(metadata={"account": "ACC-1"}).json()["id"], "claim").status_code == 200


def test_a_bare_name_can_hold_dots(project, ask):
    policy(project, "tool: refunds.issue, action: deny", ALLOW)
    assert ask(namespace="billing", tool="refunds.issue").json()["status"] == "denied"


def test_a_namespace_with_a_slash_is_refused(ask):
    assert ask(namespace="acme/billing").status_code == 422


@pytest.mark.parametrize("asked", [False, True])
def test_a_captured_namespace_with_a_slash_hides_no_bare_name(project, ask, asked):
    policy(project, "tool: issue_refund, action: deny", ALLOW)
    if asked:
        assert ask(tool="acme/billing.issue_refund").json()["status"] == "approved"  # It reads as an MCP tool's name.
    call = function_call(namespace="acme/billing")
    store(project, session(status="requires_action", created_at=T0 * 2, required_actions=[call]))
    assert ApprovalRequest.objects.get().status == "denied"
