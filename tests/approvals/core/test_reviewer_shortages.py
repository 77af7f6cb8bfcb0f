"""Changes to people and groups that would leave a request with nobody to approve it."""

import pytest

from approvals.models import ApprovalRequest
from tests.approvals.support import APPROVE, DENY, let_the_deadline_pass, policy, post, status

GROUPS = "/p/default/settings/groups/"
REFUNDS = "name: Refunds, tool: issue_refund, action: review, reviewers: [finance]"
ESCALATING = f"{REFUNDS}, escalate: {{after: 5m, to: [leads]}}"
ANYONE = "name: Anyone, tool: issue_refund, action: review"


@pytest.fixture
def admin(member, signed_in):
    return signed_in(member("admin"))


@pytest.fixture
def fiona(reviewer_key):
    return reviewer_key("fiona", "finance")


def delete(admin, name):
    return admin.post(GROUPS, {"delete": name}, follow=True).text


def page_of(member):
    return f"/p/default/settings/people/{member.pk}/"


@pytest.mark.parametrize("name", ["finance", "leads"])
def test_a_group_that_the_policy_names_is_not_deleted(project, admin, reviewer_key, name):
    reviewer_key("fiona", "finance", "leads")
    policy(project, ESCALATING)
    assert "the policy’s rule “Refunds”" in admin.get(GROUPS).text
    assert f"{name} cannot be deleted while it is named by the policy’s rule “Refunds”." in delete(admin, name)
    assert project.groups.count() == 2


def test_a_group_is_kept_until_the_requests_that_name_it_have_settled(project, admin, fiona, ask):
    policy(project, REFUNDS)
    approved, pending = ask("call_1").json()["id"], ask("call_2").json()["id"]
    post(fiona, approved, "decisions", APPROVE)
    policy(project, ANYONE)
    assert "named by 2 open requests." in delete(admin, "finance")
    post(fiona, pending, "decisions", DENY)
    assert "named by 1 open request." in delete(admin, "finance")
    assert status(approved) == "approved"
    let_the_deadline_pass()
    delete(admin, "finance")
    assert not project.groups.exists()


def test_another_projects_policy_does_not_keep_a_group(project, other_project, admin, fiona):
    policy(other_project, REFUNDS)
    delete(admin, "finance")
    assert not project.groups.exists()


@pytest.mark.parametrize("change", ["leave the group", "lose the role", "deactivate"])
def test_taking_away_a_groups_last_reviewer_warns_before_and_after(project, admin, fiona, ask, change):
    policy(project, REFUNDS)
    ask()
    form = {
        "leave the group": {"action": "save", "roles": ["reviewer"]},
        "lose the role": {"action": "save", "roles": ["viewer"], "groups": [project.groups.get().pk]},
        "deactivate": {"action": "deactivate"},
    }[change]
    warning = "Too few reviewers for the policy’s rule “Refunds” and 1 open request: 1 needed from finance, 0 left."
    before = admin.get(page_of(fiona.member)).text
    assert "Without fiona" in before
    assert warning in before
    assert warning not in admin.get(GROUPS).text
    assert warning in admin.post(page_of(fiona.member), form, follow=True).text
    assert warning in admin.get(GROUPS).text


def test_falling_below_a_quorum_warns_and_staying_at_it_does_not(project, admin, reviewer_key):
    first, second, _ = (reviewer_key(name).member for name in ("first", "second", "third"))
    policy(project, f"{ANYONE}, approvals: 2")
    assert "Without first" not in admin.get(page_of(first)).text
    assert "Too few" not in admin.post(page_of(first), {"action": "deactivate"}, follow=True).text
    assert "2 needed, 1 left." in admin.post(page_of(second), {"action": "deactivate"}, follow=True).text


def test_emptying_a_group_that_requests_escalate_to_warns(project, admin, fiona, reviewer_key):
    lead = reviewer_key("lena", "leads").member
    policy(project, ESCALATING)
    assert "1 needed from leads, 0 left." in admin.post(page_of(lead), {"action": "deactivate"}, follow=True).text


def test_a_request_says_that_nobody_can_approve_it_until_somebody_can(project, viewer, reviewer_key, ask):
    policy(project, REFUNDS)
    reviewer_key("outsider")
    page = f"/p/default/approvals/{ask(requested_by='fiona').json()['id']}/"
    assert "Nobody can approve this." in viewer.get(page).text
    reviewer_key("fiona", "finance")
    assert "Nobody can approve this." in viewer.get(page).text
    reviewer_key("frank", "finance")
    assert "can approve this" not in viewer.get(page).text


def test_a_request_says_that_its_quorum_is_out_of_reach_until_it_escalates(project, viewer, fiona, reviewer_key, ask):
    reviewer_key("lena", "leads")
    policy(project, f"{ESCALATING}, approvals: 2")
    page = f"/p/default/approvals/{ask().json()['id']}/"
    assert "Too few people can approve this until it escalates." in viewer.get(page).text
    ApprovalRequest.objects.update(escalated=True, escalates_at=None)
    assert "can approve this" not in viewer.get(page).text


def test_a_further_rule_keeps_its_group_and_needs_its_reviewers_too(project, admin, fiona, ask):
    policy(project, REFUNDS)
    page = f"/p/default/approvals/{ask().json()['id']}/"
    project.groups.create(name="legal")
    ApprovalRequest.objects.update(further_rules=[{"rule": "Contracts", "approvals": 1, "reviewers": ["legal"]}])
    answer = delete(admin, "legal")
    assert "named by 1 open request." in answer
    assert "1 needed from legal, 0 left." in answer
    assert "Too few people can approve this." in admin.get(page).text
