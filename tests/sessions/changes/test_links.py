"""A link hands over an account, so it needs two admins of every guarded project that the account is in."""

import pytest
from django.test import Client

from dashboard import cli
from sessions.access import links
from sessions.access.guard import NeedsSecondAdmin
from sessions.access.people import add_member, deactivate
from sessions.changes.credentials import new_link
from sessions.changes.deciding import approve
from sessions.changes.people import DEACTIVATE, REACTIVATE
from sessions.changes.proposing import submit
from sessions.changes.second_admin import turn_on
from sessions.infrastructure.errors import Conflict
from tests.sessions.changes.support import command, logged


def works(path):
    return Client().get(path).status_code != 404


def also_in(project, *members):
    return [add_member(project, each.user, each.roles, by="a test") for each in members]


def test_links_from_before_it_was_turned_on_stop_working(project, other_project, team):
    also_in(other_project, team.rae)
    paths = [
        links.issue_link(project, "invitation", username="new", roles=["admin"], issuer=team.ann),
        links.issue_link(project, "reset", username="bob", issuer=team.ann),
        links.issue_link(other_project, "reset", username="rae"),
    ]
    assert all(map(works, paths))
    being_used = links.find_link(paths[2].split("/")[-2])
    assert turn_on(project, by="a test") == 2
    assert not any(map(works, paths))
    with pytest.raises(NeedsSecondAdmin):
        links.redeem(being_used, "a password of my own")


def test_another_project_cannot_reset_a_shared_account(project, other_project, guarded, signed_in):
    _, rae = also_in(other_project, guarded.ann, guarded.rae)
    reply = signed_in(guarded.ann).post(f"/p/other/settings/people/{rae.pk}/", {"action": "reset"})
    assert "Propose the change there" in reply.text
    assert command("user", "reset", "rae", "--project", "other")[0] == 1
    assert not other_project.links.exists()


def test_a_reset_elsewhere_while_deactivated_is_pointed_out_at_reactivation(project, other_project, guarded, signed_in):
    ann, _ = also_in(other_project, guarded.ann, guarded.rae)
    deactivate(guarded.rae, by="a test")
    path = links.issue_link(other_project, "reset", username="rae", issuer=ann)
    change = submit(project, [REACTIVATE.step(user="rae")], by=guarded.ann)
    assert "Check that the account is theirs" in signed_in(guarded.bob).get(change.get_absolute_url()).text
    approve(change, by=guarded.bob)
    assert not works(path)


def test_a_reset_elsewhere_after_a_reactivation_was_read_outdates_it(project, other_project, guarded):
    ann, _ = also_in(other_project, guarded.ann, guarded.rae)
    deactivate(guarded.rae, by="a test")
    change = submit(project, [REACTIVATE.step(user="rae")], by=guarded.ann)
    Client().post(links.issue_link(other_project, "reset", username="rae", issuer=ann), {"password": "now it is ann's"})
    with pytest.raises(Conflict, match="has changed since"):
        approve(change, by=guarded.bob)


def test_a_restore_revives_no_change_and_no_link(project, guarded):
    step, path = new_link("reset", "rae", issuer=guarded.ann)
    approve(submit(project, [step], by=guarded.ann), by=guarded.bob)
    change = submit(project, [REACTIVATE.step(user="gus")], by=guarded.ann)
    assert works(path)
    assert command("checkpoint", "--new-epoch")[0] == 0
    assert not works(path)
    with pytest.raises(Conflict, match="already outdated"):
        approve(change, by=guarded.bob)


@pytest.mark.parametrize("name", ["changepassword", "createsuperuser"])
def test_djangos_own_commands_hand_over_no_account(name, monkeypatch):
    monkeypatch.setattr("sys.argv", ["watchbill", name, "bob"])
    with pytest.raises(SystemExit, match="watchbill user"):
        cli.main()


def test_an_account_in_two_guarded_projects_needs_two_admins_of_both(project, other_project, guarded):
    also_in(other_project, guarded.ann, guarded.cat, guarded.rae)
    turn_on(other_project, by="a test")
    step, path = new_link("reset", "rae", issuer=guarded.ann)
    change = submit(project, [step], by=guarded.ann)
    with pytest.raises(NeedsSecondAdmin, match="admins there too"):
        approve(change, by=guarded.bob)
    approve(change, by=guarded.cat)
    Client().post(path, {"password": "a password of my own"})
    assert [len(logged(each, "password.reset")) for each in (project, other_project)] == [1, 1]


def test_a_link_stops_working_when_its_approver_is_no_longer_an_admin(project, guarded):
    step, path = new_link("invitation", "new", ["reviewer"], issuer=guarded.ann)
    approve(submit(project, [step], by=guarded.ann), by=guarded.cat)
    assert works(path)
    approve(submit(project, [DEACTIVATE.step(user="cat")], by=guarded.ann), by=guarded.bob)
    assert not works(path)


@pytest.mark.parametrize(("admins", "name", "enough"), [(2, "bob", True), (2, "rae", False), (3, "bob", False)])
def test_a_shell_and_one_admin_can_let_only_the_one_other_admin_back_in(project, team, admins, name, enough):
    if admins == 2:
        deactivate(team.cat, by="a test")
    turn_on(project, by="a test")
    step, path = new_link("reset", name)
    approve(submit(project, [step], by="command line"), by=team.ann)
    assert works(path) == enough
