"""After an edit, whatever shows a call shows what ran beside what was asked."""

import json

import pytest
from django.utils.html import strip_tags

from tests.approvals.support import APPROVE, CALL_ID, post
from tests.dashboard.exports.support import made, table
from tests.support.captures import item, session, store, turn

ASKED, RAN = {"amount": 65}, {"amount": 7}


def refund(id="fc_1", call_id=CALL_ID, arguments=ASKED):
    return item("function_call", id, call_id=call_id, name="issue_refund", arguments=arguments)


@pytest.fixture
def edit_and_approve(ask, reviewer, reviewer_key, signed_in):
    def run(call_id=CALL_ID, asked_under="sess_1", asked=ASKED, edited=RAN, **question):
        approval = ask(call_id, asked_under, asked, **question).json()["id"]
        form = {"arguments": json.dumps(edited), "revision": 0}
        signed_in(reviewer_key("editor").member).post(f"/p/default/approvals/{approval}/edit/", form)
        post(reviewer, approval, "decisions", APPROVE | {"revision": 1})
        return approval

    return run


@pytest.mark.parametrize("asked_under", ["sess_1", "ticket-7"])
def test_the_tree_the_step_and_the_api(project, edit_and_approve, application, viewer, api, asked_under):
    approval, step = edit_and_approve(CALL_ID, asked_under), "/p/default/sessions/sess_1/?step=fc_1"
    store(project, session(), turn(status="in_progress", seconds=None), refund())
    page = viewer.get(step).text
    assert "has not been released with them" in page
    assert "issue_refund(7)" not in page

    claimed = post(application, approval, "claim").json()
    assert (claimed["arguments"], claimed["asked_arguments"]) == (RAN, ASKED)
    assert "Arguments that were released" in viewer.get(step).text
    post(application, approval, "result", {"success": True})
    page = viewer.get(step).text
    assert "Editedissue_refund(7) &nbsp;from issue_refund(65)" in strip_tags(page)
    ran, asked = page.split("Arguments that ran")[1].split("Arguments that the agent asked for")
    assert ">7<" in ran
    assert ">65<" in asked
    [shown] = api("read").get("/api/v1/sessions/sess_1/items").json()["data"]
    assert shown["arguments"] == ASKED
    assert shown["watchbill"]["edit"] == {
        "approval_id": approval,
        "arguments": RAN,
        "by": "user:editor",
        "released": True,
        "ran": True,
    }


def test_the_reason_for_a_verdict_and_the_steps_before_the_next_request(
    project, edit_and_approve, application, ask, viewer
):
    post(application, edit_and_approve(), "claim")
    failure = item("function_call_output", "out_1", call_id=CALL_ID, error="Declined")
    store(project, session(), turn(), refund() | {"status": "failed"}, failure)
    assert "issue_refund(7), edited from issue_refund(65)" in project.tasks.get().reasons[0]["message"]
    assert "issue_refund(7)" in viewer.get(f"/p/default/approvals/{ask('call_2').json()['id']}/").text


def test_an_edit_is_not_shown_on_other_calls_that_share_a_made_up_id(project, edit_and_approve, application, api):
    post(application, edit_and_approve("call_0"), "claim")
    store(project, session(), turn(), refund("fc_1", "call_0"), refund("fc_2", "call_0", {"amount": 3}))
    store(
        project,
        session("sess_2"),
        turn("turn_2", session_id="sess_2"),
        refund("fc_3", "call_0") | {"turn_id": "turn_2"},
    )
    items = [
        each for key in ("sess_1", "sess_2") for each in api("read").get(f"/api/v1/sessions/{key}/items").json()["data"]
    ]
    assert {each["id"]: bool(each["watchbill"]["edit"]) for each in items} == {
        "fc_1": True,
        "fc_2": False,
        "fc_3": False,
    }


@pytest.mark.parametrize("asked_under", ["sess_1", "ticket-7"])
def test_reports(project, edit_and_approve, application, asked_under):
    post(application, edit_and_approve(CALL_ID, asked_under), "claim")
    store(project, session(), turn(), refund())
    [call] = table(made(project, "csv", "session_id=sess_1"), "calls")
    assert (call["arguments"], call["released_arguments"]) == ('{"amount": 65}', '{"amount": 7}')
    assert call["title"] == "issue_refund(7), edited from issue_refund(65)"
    for scope in ("session_id=sess_1", f"session_id={asked_under}", ""):
        assert made(project, "html", scope).path.read_text().count("released as it stood after edit 1") == 1
        [request] = table(made(project, "csv", scope), "approvals")
        assert "Approved by user:reviewer" in request["history"]


@pytest.mark.parametrize("asked_under", ["sess_1", "ticket-7"])
def test_an_edited_command_is_shown(project, edit_and_approve, application, viewer, api, asked_under):
    asked, edited = ({"command": command, "cwd": None} for command in ("make deploy", "make plan"))
    post(application, edit_and_approve(CALL_ID, asked_under, asked, edited, tool="shell"), "claim")
    store(project, session(), turn(), item("shell_call", "sh_1", call_id=CALL_ID, action={"commands": ["make deploy"]}))
    assert "make plan &nbsp;from make deploy" in strip_tags(viewer.get("/p/default/sessions/sess_1/?step=sh_1").text)
    [shown] = api("read").get("/api/v1/sessions/sess_1/items").json()["data"]
    assert shown["watchbill"]["edit"]["arguments"] == edited
    [call] = table(made(project, "csv", "session_id=sess_1"), "calls")
    assert (call["title"], json.loads(call["released_arguments"])) == ("make plan, edited from make deploy", edited)


def test_a_call_that_was_reported_as_failed_is_not_said_to_have_run(project, edit_and_approve, application, viewer):
    post(application, approval := edit_and_approve(), "claim")
    post(application, approval, "result", {"success": False, "output": "It was not run."})
    store(project, session(), turn(), refund())
    page = viewer.get("/p/default/sessions/sess_1/?step=fc_1").text
    assert "Arguments that ran" not in page
    assert "It was not run." in page.split("Arguments that were released")[1]


def test_a_request_is_reported_once_though_its_sessions_are_read_apart(project, ask, monkeypatch):
    monkeypatch.setattr("dashboard.exports.chunks.SESSIONS_PER_CHUNK", 1)
    ask(CALL_ID, "ticket-7", ASKED)
    store(project, session(), turn(), refund())
    assert len(table(made(project, "csv", ""), "approvals")) == 1


def test_a_report_leads_with_what_was_released(project, edit_and_approve, application):
    post(application, edit_and_approve(), "claim")
    report = made(project, "html", "").path.read_text()
    assert report.index("It was released as it stood") < report.index("As asked")
