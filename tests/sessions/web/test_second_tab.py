"""A form that was opened before another tab, or another admin, acted."""

import re

import pytest

from approvals.core.policy_versions import current_version, save_policy
from sessions.access.links import issue_link, revoke_link
from sessions.domain.lenient import digest
from sessions.log.models import Stream
from tests.support.captures import session, store

HOME = "/p/default/"


@pytest.fixture
def admin(member, signed_in):
    return signed_in(member("admin", "operator"))


def version_in(reply):
    return {"replacing": re.search(r'name="replacing" value="(.*?)"', reply.text)[1]}


def actions_logged(project):
    return project.streams.get(name=Stream.ADMINISTRATION).record_count


@pytest.mark.parametrize(
    ("page", "mine", "theirs", "named"),
    [
        ("privacy/", {"secret_patterns": ""}, {"legal_hold": "on"}, "Legal hold"),
        ("project/", {"action": "change", "name": "Default", "reporting_zone": "UTC"}, {"name": "Renamed"}, "Name"),
        ("findings/", {"stuck_minutes": "60"}, {"alerting": "open_network"}, "On” and “Alerts"),
        ("people/{}/", {"action": "save", "roles": ["reviewer"]}, {"roles": ["auditor"]}, "Roles"),
    ],
)
def test_settings_are_not_saved_over_an_unseen_change_until_asked_twice(
    project, admin, member, page, mine, theirs, named
):
    page = f"{HOME}settings/{page.format(member('reviewer').pk)}"
    seen = version_in(admin.get(page))
    assert admin.post(page, mine | theirs | seen).status_code == 302
    before = actions_logged(project)
    refused = admin.post(page, mine | seen)
    assert f"Nothing was saved, because “{named}" in refused.text
    assert actions_logged(project) == before
    assert admin.post(page, mine | version_in(refused)).status_code == 302
    assert actions_logged(project) == before + 1


def test_a_policy_that_met_a_newer_one_can_replace_it_without_being_typed_again(project, admin):
    page, mine = f"{HOME}approvals/policy/edit/", "rules: [{tool: mine, action: deny}]"
    form = {"source": mine, "save": digest(mine).hex()}
    seen = version_in(admin.get(page))
    save_policy(project, "rules: [{tool: theirs, action: deny}]", by="a test")
    refused = admin.post(page, form | seen)
    assert "Version 1 was saved while you were editing" in refused.text
    assert mine in refused.text
    admin.post(page, form | version_in(refused))
    assert current_version(project).source == mine


@pytest.mark.parametrize(
    ("page", "fields", "said"),
    [
        ("settings/people/{}/", {"action": "deactivate"}, "is deactivated"),
        ("approvals/freezes/", {"scope": "project", "reason": "An incident"}, "frozen already"),
        ("sessions/sess_1/retention/change/", {"action": "hold", "reason": "A dispute"}, "already under a hold"),
    ],
)
def test_what_is_done_already_is_not_logged_again(project, admin, member, page, fields, said):
    store(project, session())
    page = HOME + page.format(member("viewer").pk)
    admin.post(page, fields, follow=True)
    before = actions_logged(project)
    assert said in admin.post(page, fields, follow=True).text
    assert actions_logged(project) == before


def test_a_second_invitation_says_that_it_ends_the_first(admin):
    said = [admin.post(f"{HOME}settings/", {"username": name, "roles": ["viewer"]}).text for name in ("ann", "Ann")]
    assert ["earlier link no longer works" in each for each in said] == [False, True]
    assert said[1].count("Withdraw") == 1


def test_withdrawing_a_spent_invitation_says_that_it_did_nothing(project, admin):
    issue_link(project, "invitation", username="ann")
    revoke_link(link := project.links.get(), by="a test")
    assert "Nothing was withdrawn" in admin.post(f"{HOME}settings/invitations/{link.pk}/revoke/", follow=True).text
