"""Quorums, groups, edits, escalation and freezes."""

import re
from datetime import timedelta
from html import unescape

import pytest
from django.utils import timezone

from approvals.models import ApprovalRequest
from approvals.tasks import expire_requests
from sessions.access.people import deactivate
from tests.approvals.support import (
    APPROVE,
    DENY,
    ask_exactly,
    let_the_deadline_pass,
    policy,
    post,
    status,
    steps,
    together,
)
from tests.support.captures import session, store

TWO = "name: Two, tool: '*', action: review, approvals: 2"


def edit(browser, approval, arguments, revision=0):
    return browser.post(f"/p/default/approvals/{approval}/edit/", {"arguments": arguments, "revision": revision})


def freeze(operator, scope, name=""):
    assert operator.post("/p/default/approvals/freezes/", {"scope": scope, "name": name, "reason": "Incident"}).url


def test_rules_allow_and_deny_without_a_reviewer(project, ask, application):
    policy(project, "tool: issue_refund, when: args.amount < 20, action: allow", "name: No, tool: '*', action: deny")
    allowed, denied = ask().json(), ask("call_2", arguments={"amount": 20}).json()
    assert post(application, allowed["id"], "claim").status_code == 200
    assert (denied["status"], denied["refusal"]) == ("denied", "The rule “No” forbids this call.")


def test_one_person_by_browser_and_by_key_counts_once(project, ask, reviewer, reviewer_key, signed_in):
    policy(project, TWO)
    approval = ask().json()["id"]
    signed_in(reviewer.member).post(f"/p/default/approvals/{approval}/decide/", APPROVE)
    assert (post(reviewer, approval, "decisions", APPROVE).status_code, status(approval)) == (409, "pending")
    assert post(reviewer_key("second"), approval, "decisions", APPROVE).json()["status"] == "approved"


def test_one_denial_ends_a_quorum_and_a_request_keeps_its_rule(project, ask, reviewer, reviewer_key):
    policy(project, TWO)
    approval = ask().json()["id"]
    policy(project, "tool: '*', action: allow")
    assert post(reviewer, approval, "decisions", APPROVE).json()["status"] == "pending"
    assert post(reviewer_key("second"), approval, "decisions", DENY).json()["status"] == "denied"


def test_escalation_lets_another_group_decide_and_both_steps_alert_with_a_link(project, ask, reviewer_key, alerts):
    policy(project, "tool: '*', action: review, reviewers: finance, escalate: {after: 10m, to: leads}")
    approval, lead = ask().json()["id"], reviewer_key("lead", "leads")
    assert [post(lead, approval, "decisions", vote).status_code for vote in (APPROVE, DENY)] == [403, 403]
    ApprovalRequest.objects.update(escalates_at=timezone.now())
    expire_requests()
    expire_requests()
    assert post(lead, approval, "decisions", APPROVE).json()["status"] == "approved"
    assert [body.endswith(f"/approvals/{approval}/") for _, body in alerts()] == [True, True]


def test_the_deadlines_to_decide_and_to_claim_are_separate(project, ask, reviewer):
    policy(project, "tool: '*', action: review, expires_in: 2h, use_within: 45s")
    post(reviewer, ask().json()["id"], "decisions", APPROVE)
    request = ApprovalRequest.objects.get()
    assert request.expires_at - request.created_at == timedelta(hours=2)
    assert request.deadline - request.approved_at == timedelta(seconds=45)


def test_the_requester_can_come_from_metadata_that_is_captured_later(project, ask, application, reviewer, viewer):
    policy(project, "tool: '*', action: review", top="requester_key: user")
    early, late = (ask(call).json()["id"] for call in ("call_1", "call_2"))
    assert "<dd>Unknown</dd>" in viewer.get(f"/p/default/approvals/{early}/").text
    post(reviewer, early, "decisions", APPROVE)
    store(project, session(metadata={"user": "Reviewer"}))
    assert post(reviewer, late, "decisions", APPROVE).status_code == 403
    assert (post(application, early, "claim").status_code, status(early)) == (409, "withdrawn")


def test_a_deactivated_reviewers_vote_stops_counting(project, ask, reviewer, reviewer_key):
    policy(project, TWO)
    approval = ask().json()["id"]
    post(reviewer, approval, "decisions", APPROVE)
    deactivate(reviewer.member, by="a test")
    assert post(reviewer_key("second"), approval, "decisions", APPROVE).json()["status"] == "pending"


def test_an_edit_resets_votes_bars_its_editor_and_releases_its_exact_digits(
    project, application, reviewer_key, signed_in
):
    policy(project, TWO)
    first, editor, third = map(reviewer_key, ("first", "editor", "third"))
    approval = ask_exactly(application, '{"account": 107505301260286111, "amount": 9}').json()["id"]
    post(first, approval, "decisions", APPROVE)
    browser = signed_in(editor.member)
    assert "107505301260286111" in browser.get(f"/p/default/approvals/{approval}/edit/").text
    edit(browser, approval, '{"account": 107505301260286111, "amount": 5.10}')
    page = browser.get(f"/p/default/approvals/{approval}/").text
    assert all(
        words in page for words in ("<del>−   &quot;amount&quot;: 9<", "<ins>+   &quot;amount&quot;: 5.10<", "0/2")
    )
    of_the_edit = APPROVE | {"revision": 1}
    votes = [(editor, of_the_edit), (first, APPROVE), (first, APPROVE | {"revision": 0}), (third, of_the_edit)]
    assert [post(who, approval, "decisions", vote).status_code for who, vote in votes] == [403, 409, 409, 200]
    assert post(first, approval, "decisions", of_the_edit).json()["status"] == "approved"
    assert '{"account":107505301260286111,"amount":5.10}' in post(application, approval, "claim").text


def test_an_edit_cannot_slip_past_a_stricter_rule(project, ask, reviewer, signed_in):
    policy(project, TWO + ", when: args.amount > 100", "tool: '*', action: review")
    approval, browser = ask().json()["id"], signed_in(reviewer.member)
    assert "stricter rule" in edit(browser, approval, '{"amount": 10000}').text
    assert "Line 2: this is not valid JSON" in edit(browser, approval, '{\n"amount" 1}').text
    assert ApprovalRequest.objects.get().arguments == {"amount": 10}


def test_a_page_that_refreshes_after_an_edit_offers_no_button_until_it_is_read(
    approval, reviewer, reviewer_key, signed_in
):
    edit(signed_in(reviewer_key("editor").member), approval, '{"amount": 11}')
    browser, address = signed_in(reviewer.member), f"/p/default/approvals/{approval}/"
    assert "data-approve" not in browser.get(address, {"seen": 0}, headers={"HX-Request": "true"}).text
    assert "were edited" in browser.post(f"{address}decide/", APPROVE | {"revision": 0}, follow=True).text
    assert status(approval) == "pending"


@pytest.mark.parametrize(("scope", "name"), [("project", ""), ("agent", "billing"), ("tool", "issue_*")])
def test_a_freeze_stops_claims_and_automatic_allows_until_it_is_lifted(
    project, ask, application, operator, scope, name
):
    policy(project, "tool: '*', action: allow")
    store(project, session())
    approval = ask().json()["id"]
    freeze(operator, scope, name)
    assert "Incident" in post(application, approval, "claim").json()["detail"]
    assert ask("call_2").json()["status"] == "pending"
    assert ask("call_3", "sess_2", tool="read", agent="other").json()["status"] == ("approved" if name else "pending")
    operator.post(f"/p/default/approvals/freezes/{project.freezes.get().pk}/lift/")
    assert post(application, approval, "claim").status_code == 200


def test_a_call_whose_agent_is_unknown_is_held_by_any_agents_freeze(project, ask, operator):
    policy(project, "tool: '*', action: allow")
    freeze(operator, "agent", "billing")
    assert ask().json()["status"] == "pending"


def test_an_unknown_outcome_stays_on_the_overview_until_an_operator_records_it(
    project, approval, application, reviewer, operator
):
    post(reviewer, approval, "decisions", APPROVE)
    post(application, approval, "claim")
    let_the_deadline_pass()
    expire_requests()
    for note in ("", "The bank's statement shows it."):
        assert "Needs an operator" in operator.get("/p/default/").text
        operator.post(f"/p/default/approvals/{approval}/outcome/", {"outcome": "succeeded", "note": note})
    assert "Needs an operator" not in operator.get("/p/default/").text
    assert steps(project)[-2:] == ["outcome_unknown", "succeeded"]


def test_statistics_count_by_rule_and_by_reviewer(project, ask, reviewer, viewer):
    policy(project, "name: Refunds, tool: issue_refund, action: review")
    for number, vote in enumerate([APPROVE, APPROVE, APPROVE, DENY]):
        approval = ask(f"call_{number}").json()["id"]
        ApprovalRequest.objects.filter(pk=approval).update(
            created_at=timezone.now() - timedelta(minutes=100, seconds=10)
        )
        post(reviewer, approval, "decisions", vote)
    page = viewer.get("/p/default/approvals/statistics/").text
    assert (page.count("75%"), page.count("1 h 40 min")) == (2, 4)
    assert (
        viewer.get("/p/default/approvals/?show=history&status=denied&reviewer=reviewer").context["page"].paginator.count
        == 1
    )


def test_a_reviewers_counts_equal_the_list_that_their_name_opens(project, ask, reviewer, reviewer_key, signed_in):
    policy(project, TWO)
    old, edited = (ask(call).json()["id"] for call in ("call_1", "call_2"))
    for approval in (old, edited):
        post(reviewer, approval, "decisions", APPROVE)
    edit(browser := signed_in(reviewer_key("editor").member), edited, '{"amount": 11}')
    post(reviewer, edited, "decisions", DENY | {"revision": 1})
    ApprovalRequest.objects.filter(pk=old).update(created_at=timezone.now() - timedelta(days=7, minutes=-1))
    page = browser.get("/p/default/approvals/statistics/?days=7")
    [(_, tally)], [link] = page.context["reviewers"], re.findall(r'href="([^"]*reviewer=[^"]*)"', page.text)
    assert (tally.approved, tally.denied, browser.get(unescape(link)).context["page"].paginator.count) == (0, 1, 1)


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("attempt", range(5))
def test_an_edit_racing_the_last_vote_never_releases_what_was_not_seen(
    project, ask, api, reviewer_key, signed_in, attempt
):
    policy(project, TWO)
    approval, claimers = ask().json()["id"], [api("ask") for _ in range(3)]
    first, second, editor = reviewer_key("first"), reviewer_key("second"), signed_in(reviewer_key("editor").member)
    post(first, approval, "decisions", APPROVE)
    vote, _, *claims = together(
        lambda: post(second, approval, "decisions", APPROVE | {"revision": 0}),
        lambda: edit(editor, approval, '{"amount": 11}'),
        *(lambda each=each: post(each, approval, "claim") for each in claimers),
    )
    claims.append(post(claimers[0], approval, "claim"))
    released = [claim.json()["arguments"] for claim in claims if claim.status_code == 200]
    assert (released, "edited" in steps(project)) == (
        ([{"amount": 10}], False) if vote.status_code == 200 else ([], True)
    )


def test_an_edit_cannot_put_a_call_before_a_group_that_only_its_old_rule_escalates_to(
    project, ask, reviewer_key, signed_in
):
    large = "name: Large, tool: '*', when: args.amount > 100, action: review, reviewers: finance"
    policy(project, large, "tool: '*', action: review, reviewers: finance, escalate: {after: 1m, to: support}")
    editor, edit = signed_in(reviewer_key("editor", "finance").member), {"arguments": '{"amount": 900}', "revision": 0}
    assert "stricter rule" in editor.post(f"/p/default/approvals/{ask().json()['id']}/edit/", edit).text
