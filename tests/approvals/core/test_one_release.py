"""One call is released once, under however many session names it is asked, and never past a freeze or a deadline."""

import time
from datetime import timedelta
from threading import Event

import pytest
import time_machine
from django.utils import timezone

from approvals.core import releasing, voting
from approvals.core.freezes import freeze, lift_freeze
from approvals.models import ApprovalRequest, Decision
from sessions.log.reading import read_actions
from tests.approvals.support import APPROVE, CALL_ID, policy, post, status, together
from tests.support.captures import T0, item, session, store, turn

ALLOW = "tool: '*', action: allow"


@pytest.mark.parametrize("names", [("ticket-1", "ticket-2"), ("resp_1", "ticket-2"), ("ticket-1", "conv_2")])
def test_a_providers_call_id_names_one_call_and_any_other_id_one_in_each_session(project, ask, application, names):
    policy(project, ALLOW)
    for call_id, released in ((CALL_ID, [200, 409]), ("call_0", [200, 200]), ("refund-1042", [200, 200])):
        asked = [ask(call_id, name).json()["id"] for name in names]
        assert [post(application, each, "claim").status_code for each in asked] == released


def test_another_project_has_its_own_calls(ask, api, other_project):
    question = {"session_id": "sess_1", "call_id": CALL_ID, "tool": "pay", "arguments": {}}
    elsewhere = api("ask", project=other_project).post("/api/v1/approvals", question, content_type="application/json")
    assert (elsewhere.status_code, ask(CALL_ID).status_code) == (201, 201)


@pytest.mark.django_db(transaction=True)
def test_two_askers_at_the_same_moment_get_one_request(project, ask):
    for number in range(5):
        call_id = f"{CALL_ID}{number}"
        replies = together(*(lambda name=name, id=call_id: ask(id, f"{name}{id}") for name in ("resp_", "ticket-")))
        assert sorted(each.status_code for each in replies) == [200, 201]


@pytest.mark.django_db(transaction=True)
def test_of_duplicates_that_were_already_stored_each_is_still_found_and_one_is_released(project, ask, application):
    policy(project, ALLOW)
    twins = [ask("call_0", name).json()["id"] for name in ("a", "b", "c")]
    ApprovalRequest.objects.update(call_id=CALL_ID)
    assert [ask(CALL_ID, name).json()["id"] for name in ("a", "b", "c")] == twins
    claims = together(*(lambda each=each: post(application, each, "claim") for each in twins))
    assert sorted(each.json().get("code", "") for each in claims) == ["", "already_claimed", "already_claimed"]


def test_a_call_that_was_asked_under_another_name_is_neither_opened_again_nor_flagged(
    project, ask, application, reviewer
):
    policy(project, "tool: '*', action: review")
    approval = ask(CALL_ID, "ticket-1").json()["id"]
    call = item("function_call", "fc_1", call_id=CALL_ID, name="issue_refund", arguments={"amount": 10})
    store(
        project,
        session(status="requires_action", created_at=T0 * 2, required_actions=[call]),
        turn(status="in_progress", seconds=None),
        call,
    )
    post(reviewer, approval, "decisions", APPROVE)
    post(application, approval, "claim")
    store(project, turn(), item("function_call_output", "out_1", call_id=CALL_ID, output="paid"))
    assert (ApprovalRequest.objects.count(), project.findings.count()) == (1, 0)


def test_one_approval_covers_one_run_of_an_id_that_is_used_again(project, ask, application, reviewer):
    policy(project, "tool: '*', action: review")
    post(reviewer, approval := ask("call_0").json()["id"], "decisions", APPROVE)
    post(application, approval, "claim")
    store(project, session(), turn())
    flagged = []
    for run in (1, 2):
        for record in (
            item("function_call", f"fc_{run}", call_id="call_0", name="issue_refund", arguments={"amount": 10}),
            item("function_call_output", f"out_{run}", call_id="call_0", output="paid"),
        ):
            store(project, record | {"session_id": "sess_1"})
            flagged.append(list(project.findings.values_list("item_key", flat=True)))
    assert flagged == [[], [], [], ["fc_2"]]


@pytest.mark.django_db(transaction=True)
def test_a_freeze_is_acknowledged_only_after_a_claim_that_is_under_way(project, ask, application, monkeypatch):
    policy(project, ALLOW)
    approval, checked, move, order = ask().json()["id"], Event(), releasing.change_status, []

    def slow_move(*arguments, **details):
        checked.set()
        time.sleep(0.3)
        move(*arguments, **details)
        order.append("claimed")

    def operate():
        checked.wait(10)
        freeze(project, "project", "", "Incident", by="a test")
        order.append("frozen")

    monkeypatch.setattr(releasing, "change_status", slow_move)
    together(lambda: post(application, approval, "claim"), operate)
    assert order == ["claimed", "frozen"]


def test_a_vote_that_is_in_time_is_timed_before_the_deadline_however_long_it_takes(
    project, approval, reviewer, monkeypatch
):
    request, objection = ApprovalRequest.objects.get(), voting.objection_to_approving
    with time_machine.travel(request.expires_at - timedelta(seconds=1), tick=False) as clock:
        monkeypatch.setattr(voting, "objection_to_approving", lambda *about: clock.shift(5) or objection(*about))
        post(reviewer, approval, "decisions", APPROVE)
        assert timezone.now() > request.expires_at
    request.refresh_from_db()
    logged = [act.observed_at for act in read_actions(project.sessions.get().stream)]
    assert max(Decision.objects.get().at, request.approved_at, *logged) < request.expires_at


def test_a_refused_claim_says_whether_to_wait(project, approval, application, reviewer):
    def claim(key):
        return post(application, approval, "claim", **{"Idempotency-Key": key}).json().get("code", "released")

    assert claim("mine") == "not_approved"
    freeze(project, "project", "", "Incident", by="a test")
    post(reviewer, approval, "decisions", APPROVE)
    assert (claim("mine"), status(approval)) == ("frozen", "approved")
    assert post(application, approval, "claim")["Retry-After"]
    lift_freeze(project.freezes.get(), by="a test")
    assert [claim("mine"), claim("theirs")] == ["released", "already_claimed"]
    freeze(project, "project", "", "Incident", by="a test")
    assert [claim("mine"), claim("theirs")] == ["frozen", "already_claimed"]


def test_a_frozen_approval_says_what_will_become_of_it(project, approval, reviewer, viewer, operator):
    freeze(project, "project", "", "Incident", by="a test")
    post(reviewer, approval, "decisions", APPROVE)
    for client, linked in ((viewer, False), (operator, True)):
        page = client.get(f"/p/default/approvals/{approval}/").text
        notice = page.split("runs when the freeze is lifted")[1].split("</p>")[0]
        assert ("the approval expires" in notice, ">Freezes</a>" in notice) == (True, linked)
