"""A person is known by all their names, and a rule can demand a known requester."""

import time

import pytest

from approvals.core import voting
from approvals.core.gateway_calls import ask_before_showing, would_be_held
from approvals.core.policy_preview import preview
from approvals.models import ApprovalRequest
from approvals.policy.reading import read_policy
from approvals.policy.rules import Call
from sessions.access import names
from sessions.access.people import deactivate
from sessions.access.projects import change_project
from sessions.infrastructure.errors import Refused
from tests.approvals.support import APPROVE, policy, post, status
from tests.support.captures import event, session, store, turn

BY = "a test"
KNOWN = "name: Refunds, tool: issue_refund, requester: known, action: "


@pytest.fixture
def ann(reviewer_key):
    ann = reviewer_key("ann")
    names.set_email(ann.member, "Ann@example.com", by=BY)
    names.set_aliases(ann.member, ["E-1042"], by=BY)
    names.set_slack_id(ann.member, "U024BE7LH", by=BY)
    return ann


def test_no_name_of_a_person_lets_them_approve_their_own_request(ask, ann, reviewer):
    for number, name in enumerate(("ANN", "ann@EXAMPLE.com", " e-1042 ", "U024BE7LH")):
        asked = ask(f"call_{number}", requested_by=name).json()
        assert (asked["requester"], asked["requester_known"]) == ("ann", True)
        assert post(ann, asked["id"], "decisions", APPROVE).status_code == 403
        assert post(reviewer, asked["id"], "decisions", APPROVE).status_code == 200


def test_a_name_that_the_project_masks_is_still_theirs(project, ask, ann):
    change_project(project, secret_patterns=[r"E-\d{4}"], by=BY)
    asked = ask(requested_by="E-1042").json()
    assert "1042" not in asked["requested_by"]
    assert (asked["requester"], post(ann, asked["id"], "decisions", APPROVE).status_code) == ("ann", 403)


def test_giving_up_a_name_does_not_free_a_request_that_was_open(ask, ann):
    theirs = ("ann@example.com", "E-1042", "U024BE7LH")
    before = [ask(name, requested_by=name).json()["id"] for name in theirs]
    names.set_email(ann.member, "new@example.com", by=BY)
    names.set_aliases(ann.member, [], by=BY)
    names.set_slack_id(ann.member, "", by=BY)
    assert [post(ann, each, "decisions", APPROVE).status_code for each in before] == [403] * 3
    assert ann.get(f"/api/v1/approvals/{before[1]}").json()["requester"] == "ann"
    assert ask("later", requested_by="E-1042").json()["requester_known"] is False


def test_a_name_that_passes_to_someone_else_does_not_change_who_asked_before(ask, ann, reviewer):
    before = ask(requested_by="E-1042").json()["id"]
    names.set_aliases(ann.member, [], by=BY)
    names.set_aliases(reviewer.member, ["E-1042"], by=BY)
    assert ann.get(f"/api/v1/approvals/{before}").json()["requester"] == "ann"
    assert ask("later", requested_by="E-1042").json()["requester"] == "reviewer"


def test_an_accent_is_the_same_however_it_is_encoded(ask, ann):
    names.set_aliases(ann.member, ["Ren\u00e9e"], by=BY)
    assert post(ann, ask(requested_by="Rene\u0301e").json()["id"], "decisions", APPROVE).status_code == 403


def test_every_name_in_the_metadata_is_a_requester(project, ask, ann, reviewer):
    policy(project, "tool: '*', action: review", top="requester_key: user")
    for number, user in enumerate((["reviewer", "ann"], {"id": 7, "email": "ann@example.com"})):
        approval = ask(f"call_{number}", metadata={"user": user}).json()["id"]
        assert post(ann, approval, "decisions", APPROVE).status_code == 403


def test_an_approval_falls_when_the_requester_turns_out_to_be_its_reviewer(ask, ann, application):
    approval = ask(requested_by="badge-7").json()["id"]
    post(ann, approval, "decisions", APPROVE)
    names.set_aliases(ann.member, ["badge-7"], by=BY)
    assert (post(application, approval, "claim").status_code, status(approval)) == (409, "withdrawn")


def test_a_request_says_when_its_requester_is_not_known(ask, ann, viewer):
    def page(asked):
        return viewer.get(f"/p/default/approvals/{asked['id']}/").text

    stranger, nobody, known = (ask(f"c{n}", requested_by=name).json() for n, name in enumerate(("<U9>", None, "ann")))
    assert [each["requester_known"] for each in (stranger, nobody, known)] == [False, False, True]
    assert "The requester is not known" in page(stranger)
    assert "<U9>" not in page(stranger)
    assert "names nobody" in page(nobody)
    assert "not known" not in page(known)


@pytest.mark.parametrize(("action", "otherwise"), [("allow", "approved"), ("review", "pending")])
def test_a_rule_denies_a_call_unless_it_names_a_person(project, other_project, member, ask, ann, action, otherwise):
    policy(project, KNOWN + action, top="requester_key: user")
    member("viewer", name="outsider", project=other_project)
    deactivate(member("viewer", name="leaver"), by=BY)
    cases = [
        ({"requested_by": "E-1042"}, otherwise),
        ({"metadata": {"user": "ann"}}, otherwise),
        ({"requested_by": "ann", "metadata": {"user": "U9"}}, "denied"),
        *(({"requested_by": name}, "denied") for name in (None, " ", "U9", "outsider", "leaver")),
    ]
    for number, (said, expected) in enumerate(cases):
        reply = ask(f"call_{number}", only_if_matched=True, **said).json()
        assert reply["status"] == expected, said
        assert ("“Refunds” needs a known requester" in (reply["refusal"] or "")) == (expected == "denied")


def test_the_demand_holds_when_a_stricter_rule_decides_the_rest(project, ask):
    policy(project, "name: Billing, tool: billing.*, action: review, approvals: 2", KNOWN + "review")
    reply = ask(tool="billing.issue_refund").json()
    assert (reply["rule"], reply["status"]) == ("Billing", "denied")


@pytest.mark.parametrize("others", [[], ["tool: billing.*, action: allow"]])
def test_an_allow_rules_demand_covers_its_tool_in_a_namespace(project, ask, ann, application, others):
    policy(project, *others, KNOWN + "allow")
    unknown, known = (
        ask(name, tool="billing.issue_refund", requested_by=name, only_if_matched=True) for name in ("U9", "ann")
    )
    assert (unknown.status_code, unknown.json()["status"]) == (201, "denied")
    assert post(application, known.json()["id"], "claim").status_code == 200
    assert would_be_held(project, Call("billing.issue_refund", {}), is_readable=True)


def test_a_later_asker_can_add_an_unknown_name_or_a_demand_and_take_neither_away(project, ask, ann):
    policy(project, KNOWN + "allow, when: agent == 'desk'", "tool: '*', action: allow")
    for call, first, second in (
        ("name", {"agent": "desk", "requested_by": "ann"}, {"requested_by": "U9"}),
        ("demand", {"agent": "other"}, {"agent": "desk"}),
    ):
        assert ask(call, **first).json()["status"] == "approved"
        assert ask(call, **second).json()["status"] == "denied"
        assert ask(call, requested_by="ann").json()["status"] == "denied"


def test_a_requester_who_leaves_before_the_claim_stops_the_call(project, ask, ann, application):
    policy(project, KNOWN + "allow")
    approval = ask(requested_by="ann").json()["id"]
    deactivate(ann.member, by=BY)
    assert (post(application, approval, "claim").json()["code"], status(approval)) == ("not_approved", "denied")


def test_an_edit_cannot_slip_under_a_rule_that_demands_a_requester(project, ask, ann):
    policy(project, KNOWN + "review, when: args.amount > 100", "tool: '*', action: review")
    request = ApprovalRequest.objects.get(pk=ask().json()["id"])
    with pytest.raises(Refused, match="needs a known requester"):
        voting.edit(request, {"amount": 500}, by=ann.member, revision=0)


def test_the_gateway_shows_an_allowed_call_only_for_a_known_requester(project, ann):
    policy(project, KNOWN + "allow")
    call = Call("issue_refund", {"amount": 5})
    for number, (name, expected) in enumerate((("", "denied"), ("U024BE7LH", "approved"))):
        asked = ask_before_showing(
            project, f"resp_{number}", "call_0", call, by=BY, requested_by=name, is_readable=True
        )
        assert asked.status == expected
    assert would_be_held(project, call, is_readable=True)


def captured_waiting(project):
    action = {"type": "function_call", "call_id": "call_1", "turn_id": "turn_1", "name": "issue_refund"}
    now = time.time()
    waiting = session(
        status="requires_action", created_at=now, required_actions=[action | {"arguments": {"amount": 10}}]
    )
    store(project, turn(start=now, seconds=None, status="waiting"), event("requires_action", session=waiting))
    return ApprovalRequest.objects.get().pk


@pytest.mark.parametrize(("name", "expected"), [("ann", "pending"), (None, "denied")])
def test_a_call_captured_before_its_application_asks_waits_to_be_named(project, ask, ann, reviewer, name, expected):
    policy(project, KNOWN + "review")
    approval = captured_waiting(project)
    assert "no application has named one" in post(reviewer, approval, "decisions", APPROVE).json()["detail"]
    assert ask(requested_by=name).json()["status"] == expected


def test_an_application_that_names_nobody_does_not_unsay_the_sessions_requester(project, ask, ann):
    policy(project, "tool: '*', action: review")
    approval = captured_waiting(project)
    ApprovalRequest.objects.update(requested_by="ann")
    ask()
    assert post(ann, approval, "decisions", APPROVE).status_code == 403


def test_a_preview_counts_a_new_demand_as_a_change(project, ask):
    ask()
    before, after = (
        read_policy(f"rules: [{{tool: '*', action: allow, requester: {each}}}]") for each in ("any", "known")
    )
    assert preview(project, after, before)[0].changed == 1
