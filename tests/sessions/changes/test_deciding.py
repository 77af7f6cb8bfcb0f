from datetime import timedelta

import pytest
import time_machine
from django.http import QueryDict
from django.utils import timezone

from approvals.core.policy_changes import SAVE_POLICY
from dashboard.exports import administration
from dashboard.exports.selection import Selection
from sessions.access.keys import create_key, find_key, revoke_key
from sessions.changes.deciding import approve, end_lapsed_changes, reject, withdraw
from sessions.changes.people import CREATE_GROUP, DEACTIVATE, SET_GROUPS, SET_ROLES
from sessions.changes.proposing import submit
from sessions.changes.second_admin import TURN_OFF, turn_on
from sessions.infrastructure.errors import Conflict, Forbidden, Refused
from tests.sessions.changes.support import LOOSE, SETTINGS, STRICT, logged, rules_of

LOOSEN = SAVE_POLICY.step(source=LOOSE)


def status(change):
    change.refresh_from_db()
    return change.status


def test_with_the_control_off_a_change_applies_at_once(project, team):
    assert submit(project, [LOOSEN], by=team.ann) is None
    assert rules_of(project)["policies"] == [STRICT, LOOSE]


def test_it_takes_two_admins_to_turn_on(project, member):
    member("admin")
    with pytest.raises(Conflict, match="two active admins"):
        turn_on(project, by="a test")


def test_nothing_waits_that_is_wrong_or_changes_nothing_or_waits_already(project, guarded):
    with pytest.raises(Refused, match="cannot name a group"):
        submit(project, [LOOSEN, CREATE_GROUP.step(group="no good")], by=guarded.ann)
    assert submit(project, [SAVE_POLICY.step(source=STRICT)], by=guarded.ann) is None
    assert submit(project, [LOOSEN], by=guarded.ann) == submit(project, [LOOSEN], by=guarded.ann)
    assert (project.changes.count(), rules_of(project)["policies"]) == (1, [STRICT])


def test_the_second_admin_is_told_and_sees_the_diff_and_the_preview(project, team, ask, alerts, signed_in):
    ask()
    turn_on(project, by="a test")
    change, bob = submit(project, [LOOSEN], by=team.ann), signed_in(team.bob)
    assert alerts()[-1][0] == "Default: A change needs a second admin"
    assert "1 change for a second admin" in bob.get("/p/default/").text
    assert 'class="count">1<span class="unseen"> waiting for a second admin' in bob.get(SETTINGS).text
    page = bob.get(change.get_absolute_url()).text
    assert "<del>−   - {name: Refunds, tool: issue_refund, action: review}</del>" in page
    assert "<ins>+   - {name: Refunds, tool: issue_refund, action: allow}</ins>" in page
    assert "1 treated differently" in page


def test_the_log_and_reports_name_both_admins(project, guarded):
    steps = [LOOSEN, SET_GROUPS.step(user="rae", groups=["finance"])]
    approve(submit(project, steps, by=guarded.ann), by=guarded.bob)
    assert [(each["type"], each["by"]) for each in logged(project)[-5:]] == [
        ("change.proposed", "user:ann"),
        ("change.approved", "user:bob"),
        ("policy.saved", "user:ann"),
        ("member.groups_changed", "user:ann"),
        ("change.applied", "user:bob"),
    ]
    selection, both = Selection.read(project, QueryDict()), "user:ann, approved by user:bob"
    assert [administration.authors(*each[:2]) for each in administration.policies(selection)] == ["a test", both]
    assert [each.held for each in administration.access_periods(selection) if each.given_by == both] == [
        "Reviewer group finance"
    ]


def test_a_key_proposes_as_its_owner_and_its_change_ends_with_it(project, team):
    key = find_key(create_key(project, "ci", ["read"], owner=team.ann, by="a test"))
    nobodys = find_key(create_key(project, "bot", ["read"], by="a test"))
    turn_on(project, by="a test")
    with pytest.raises(Forbidden, match="key that an admin owns"):
        submit(project, [LOOSEN], by=nobodys)
    change = submit(project, [LOOSEN], by=key)
    with pytest.raises(Forbidden, match="Your key proposed this"):
        approve(change, by=team.ann)
    revoke_key(key, by="a test")
    with pytest.raises(Conflict, match="revoked"):
        approve(change, by=team.bob)
    assert status(change) == "outdated"


def test_no_step_applies_if_what_one_was_based_on_has_changed(project, guarded):
    change = submit(project, [CREATE_GROUP.step(group="legal"), LOOSEN], by=guarded.ann)
    approve(submit(project, [SAVE_POLICY.step(source="rules: []")], by=guarded.bob), by=guarded.cat)
    assert status(change) == "outdated"
    assert not project.groups.filter(name="legal").exists()


def test_a_change_is_rejected_withdrawn_or_expires_for_good(project, guarded):
    rejected, withdrawn, late = (submit(project, [CREATE_GROUP.step(group=name)], by=guarded.ann) for name in "abc")
    reject(rejected, "Not\0 now", by=guarded.bob)
    with pytest.raises(Forbidden):
        withdraw(withdrawn, by=guarded.bob)
    withdraw(withdrawn, by=guarded.ann)
    with time_machine.travel(timezone.now() + timedelta(days=7, seconds=1)):
        end_lapsed_changes()
    assert [status(each) for each in (rejected, withdrawn, late)] == ["rejected", "withdrawn", "expired"]
    for change in (rejected, withdrawn, late):
        with pytest.raises(Conflict, match="already"):
            approve(change, by=guarded.bob)


def test_two_admins_always_remain_and_none_can_veto_their_own_removal(project, guarded):
    of_cat = submit(project, [SET_ROLES.step(user="cat", roles=["viewer"])], by=guarded.ann)
    of_bob = submit(project, [DEACTIVATE.step(user="bob")], by=guarded.ann)
    by_cat = submit(project, [TURN_OFF.step()], by=guarded.cat)
    with pytest.raises(Forbidden, match="for the other admins"):
        reject(of_cat, by=guarded.cat)
    approve(of_cat, by=guarded.bob)
    assert status(by_cat) == "outdated"
    with pytest.raises(Forbidden, match="Only an admin"):
        approve(of_bob, by=guarded.cat)
    with pytest.raises(Conflict, match="needs two admins"):
        approve(of_bob, by=guarded.bob)
    with pytest.raises(Conflict, match="needs two admins"):
        submit(project, [DEACTIVATE.step(user="ann")], by=guarded.ann)
