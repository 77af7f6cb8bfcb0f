"""Each control can be checked from a report of any format."""

import json
from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from approvals.slack import setup
from sessions.access.names import set_aliases
from sessions.access.people import ensure_group
from sessions.access.second_factor import require_second_factor
from sessions.changes.deciding import approve
from sessions.changes.proposing import submit
from sessions.changes.second_admin import TURN_OFF, turn_on
from tests.approvals.support import policy
from tests.dashboard.exports.support import Document, made, table
from tests.dashboard.exports.test_pdf import text_of

LIMITED = "name: Daily, tool: issue_refund, action: review, limit: {sum: args.amount, within: 24h, over: 5}"


def spells(report):
    return [(each["control"], each["setting"], each["ended_by"]) for each in table(report, "controls")]


def test_no_control_is_on_until_it_is_configured(project):
    report = made(project, "csv")
    assert (table(report, "controls"), table(report, "statements")) == ([], [])


def test_two_admins_are_in_every_format_with_who_approved_the_end_of_it(project, member):
    ann, bob = member("admin", name="ann"), member("admin", name="bob")
    turn_on(project, by=ann.actor)
    approve(submit(project, [TURN_OFF.step()], by=ann), by=bob)
    control, both = "Two admins to change the rules", "user:ann, approved by user:bob"
    report = made(project, "csv")
    assert spells(report) == [(control, "Required", both)]
    [ending] = (each for each in table(report, "changes") if each["change"] == "second_admin.turned_off")
    assert (ending["by"], ending["approved_by"]) == ("user:ann", "user:bob")
    [row] = Document(made(project))["controls"]
    assert (row[0], row[3].endswith(both)) == (control, True)
    assert control in text_of(made(project, "pdf"))


def test_a_control_that_was_set_before_the_period_is_listed_only_if_it_lasted_into_it(project):
    require_second_factor(project, True, by="a test")
    workspace = setup.connect(project, "xoxb-1", "xapp-1", team_id="T1", name="Acme", app_id="A1", by="a test")
    setup.set_channel(workspace, None, "C1", "all", by="a test")
    setup.disconnect(project, by="a test")
    with time_machine.travel(later := timezone.now() + timedelta(days=3)):
        report = made(project, "csv", f"from={later.date()}")
    assert (spells(report), table(report, "changes")) == ([("A second factor", "Required", "")], [])


@pytest.mark.parametrize(("app", "ended_by"), [("A1", ""), ("A2", "someone")], ids=["new tokens", "another app"])
def test_a_slack_channel_lasts_as_long_as_its_app(project, app, ended_by):
    workspace = setup.connect(project, "xoxb-1", "xapp-1", team_id="T1", name="Acme", app_id="A1", by="a test")
    setup.set_channel(workspace, ensure_group(project, "finance", by="a test"), "C1", "money", by="a test")
    setup.connect(project, "xoxb-2", "xapp-2", team_id="T1", name="Acme", app_id=app, by="someone")
    assert spells(made(project, "csv"))[-1] == ("Slack channel for finance", "#money (C1)", ended_by)


def test_a_request_has_its_limits_and_the_person_who_asked(project, member, ask):
    set_aliases(member("viewer", name="ann"), ["E-7"], by="a test")
    policy(project, LIMITED)
    ask("call_1", requested_by="E-7")
    ask("call_2", requested_by="nobody")
    known, unknown = table(report := made(project, "csv"), "approvals")
    assert [(each["requester"], each["requester_known"]) for each in (known, unknown)] == [
        ("user:ann", "True"),
        ("", "False"),
    ]
    assert json.loads(known["limits"])[0]["rule"] == "Daily"
    assert ("user:ann", "Alias E-7") in [(each["holder"], each["held"]) for each in table(report, "roles_and_keys")]
    assert LIMITED in table(report, "policies")[0]["rules"]
    first, second = Document(made(project))["approvals"]
    assert "Limit Daily: 0 of 5 used within 24h, and this adds 10" in first[2]
    assert first[3].startswith('On behalf of "E-7", who is user:ann')
    assert second[3].startswith('On behalf of "nobody", who is not known')


def test_a_download_of_requests_is_among_the_changes(project, api):
    assert api("read").get("/api/v1/approvals.csv").status_code == 200
    made(project, "csv")
    changes = [each["change"] for each in table(made(project, "csv"), "changes")]
    assert [each for each in changes if each.startswith("report.")] == ["report.approvals_downloaded"]
