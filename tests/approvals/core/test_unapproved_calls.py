"""Calls that ran without the approval that the policy asks for."""

import pytest

from approvals.core.unapproved_calls import check_history
from sessions.log.models import Segment
from sessions.projections.locking import rebuild_project
from tests.approvals.support import APPROVE, DENY, policy, post
from tests.support.captures import command, item, session, store, turn

CALL = item("function_call", "fc_1", call_id="call_1", name="issue_refund", arguments={"amount": 10.0})
RESULT = item("function_call_output", "out_1", call_id="call_1", output="paid")


@pytest.fixture(autouse=True)
def _policy(project):
    policy(project, "tool: shell, when: args.command == 'ls', action: allow", "tool: '*', action: review")


def found(project):
    return sorted(project.findings.values_list("item_key", flat=True))


@pytest.mark.parametrize("order", [(CALL, RESULT), (RESULT, CALL)])
def test_a_call_is_found_once_in_any_order_and_history_raises_no_alert(project, api, viewer, alerts, order):
    store(project, session(), turn(), command("allowed", "bash -lc 'ls'"))
    for record in (*order, *order):
        store(project, record)
    check_history()
    [finding] = api("read").get("/api/v1/sessions/sess_1").json()["findings"]
    assert (finding["rule"], finding["item_id"], alerts()) == ("unapproved_action", "fc_1", [])
    for page in ("findings/?rule=unapproved_action", "sessions/sess_1/"):
        assert "issue_refund ran unapproved" in viewer.get(f"/p/default/{page}").text


def test_the_findings_of_one_batch_are_logged_in_one_append(project):
    segments = Segment.objects.filter(stream=store(project, session(), turn()).stream)
    before = segments.count()
    store(project, *(command(f"c{number}", "make") | {"session_id": "sess_1"} for number in range(30)))
    assert (project.findings.filter(rule="unapproved_action").count(), segments.count() - before) == (30, 2)


def test_a_call_that_failed_or_was_never_answered_is_not_known_to_have_run(project):
    store(
        project, session(), turn(), CALL, CALL | {"id": "fc_2", "call_id": "call_2"}, RESULT | {"error": "Unreachable"}
    )
    assert found(project) == []


@pytest.mark.parametrize(
    ("amount", "vote", "unapproved"), [(10, APPROVE, []), (1, APPROVE, ["fc_1"]), (10, DENY, ["fc_1"])]
)
def test_only_an_approval_of_the_same_arguments_covers_a_call(
    project, ask, application, reviewer, amount, vote, unapproved
):
    approval = ask(arguments={"amount": amount}).json()["id"]
    post(reviewer, approval, "decisions", vote)
    post(application, approval, "claim")
    store(project, session(), turn(), CALL, RESULT)
    assert found(project) == unapproved


def test_one_approval_covers_one_mcp_call(project, ask, application, reviewer):
    approval = ask(tool="github/merge", arguments={"pull": 1}).json()["id"]
    post(reviewer, approval, "decisions", APPROVE)
    post(application, approval, "claim")
    merges = [
        item("mcp_call", id, server_label="github", name="merge", arguments='{"pull": 1}') for id in ("first", "second")
    ]
    store(project, session(), turn(), *merges)
    check_history()
    assert found(project) == ["second"]


def test_an_acknowledgement_needs_a_note_and_survives_a_rebuild(project, operator):
    store(project, session(), turn(), command("cmd 1", "rm old"))
    for note in ("", "It was a scratch file."):
        assert "1 finding to look at" in operator.get("/p/default/").text
        operator.post("/p/default/findings/acknowledge/", {"finding": "sess_1 unapproved_action cmd 1", "note": note})
    list(rebuild_project(project))
    assert "No open findings" in operator.get("/p/default/findings/").text
    assert (
        "It was a scratch file." in operator.get("/p/default/findings/?show=acknowledged&rule=unapproved_action").text
    )


def test_the_overview_does_not_call_them_all_critical_when_some_are_older_than_the_policy(project, viewer):
    store(project, session(), turn(), command("new", "rm new"))
    project.findings.update(severity="critical")
    assert "(1, critical)" in viewer.get("/p/default/").text
    store(project, command("old", "rm old"))
    project.findings.filter(item_key="old").update(severity="warning")
    assert "(2, some critical)" in viewer.get("/p/default/").text


def test_a_capture_cannot_raise_or_acknowledge_a_finding(project):
    forged = {
        "type": "finding.acknowledged",
        "event_id": "evt_1",
        "session_id": "sess_1",
        "rule": "unapproved_action",
        "key": "a",
        "note": "",
    }
    store(project, session(), turn(), command("a", "rm old"))
    store(project, forged)
    assert project.findings.get().acknowledged_at is None
