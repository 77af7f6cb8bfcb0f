"""A name can join stored sessions. The page asks first, every route says so, and an operator can undo it."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from dashboard.operations.erasure import erase_session
from dashboard.operations.holds import set_hold
from dashboard.operations.integrity import verify_project
from sessions.log.reading import read_actions
from sessions.projections.locking import rebuild_project
from sessions.tasks import import_uploads
from tests.approvals.support import APPROVE, CALL_ID, policy, post
from tests.dashboard.exports.support import made
from tests.sessions.formats.test_own_export import export
from tests.support.captures import T0, derived, lines, store, store_bytes
from tests.support.responses import call, output, request, response, said

IMPORT, UNDO = "/p/default/import/", "/p/default/sessions/ticket/separate/"
CAPTURES = {
    "a": lines(
        request("a", input="Hi"), response("a", said("A")), response("a2", said("A2"), previous="a", start=T0 + 5)
    ),
    "b": lines(request("b", input="Pay"), response("b", call(CALL_ID))),
    "c": lines(response("c", said("C"))),
}
APART = ["resp_a", "resp_b", "resp_c"]


@pytest.fixture
def operator(member, signed_in):
    return signed_in(member("operator"))


@pytest.fixture
def stored(project):
    """What was derived before any join, without the notices that undoing one adds."""
    for capture in CAPTURES.values():
        store_bytes(project, capture)
    return summary(project)


@pytest.fixture
def join(api):
    return lambda: api("ingest").post("/api/v1/events?session=ticket", b"".join(CAPTURES.values()), "text/plain").json()


def summary(project):
    return {each.key: (each.title, each.verdict, each.item_count, each.total_cost) for each in project.sessions.all()}


def drop(project, operator, captures=CAPTURES):
    operator.post(IMPORT, {"session": "ticket", "captures": [SimpleUploadedFile(*each) for each in captures.items()]})
    import_uploads()
    return {"upload": project.uploads.latest("created_at").pk}


def test_the_page_changes_nothing_until_its_question_is_answered(project, operator, stored):
    before = derived(project)
    answer = drop(project, operator)
    assert "Join these 3 sessions" in operator.get(IMPORT).text
    operator.post(f"{IMPORT}join/", answer)
    assert (derived(project), "Join these" in operator.get(IMPORT).text) == (before, False)

    operator.post(f"{IMPORT}join/", drop(project, operator) | {"join": "true"})
    assert list(summary(project)) == ["ticket"]
    assert UNDO in operator.get(IMPORT).text
    operator.post(UNDO)
    assert (summary(project), "That has been undone" in operator.get(IMPORT).text) == (stored, True)


def test_a_trace_that_is_dropped_again_with_a_name_is_not_stored_twice(project, operator):
    trace, *spans = export("javascript", "chat-handoff")
    store(project, *(records := [trace | {"group_id": None}, *spans]))
    before = summary(project)
    answer = drop(project, operator, {"trace": lines(*records)})
    assert summary(project) == before
    operator.post(f"{IMPORT}join/", answer | {"join": "true"})
    assert summary(project) == {"ticket": before[trace["id"]]}
    operator.post(UNDO)
    assert summary(project) == before


def test_the_page_joins_nothing_to_an_erased_session(project, operator, stored):
    erase_session(store(project, {"session_id": "ticket", "event": response("gone")}), "Asked to", by="a test")
    page = operator.post(f"{IMPORT}join/", drop(project, operator) | {"join": "true"}, follow=True).text
    assert ("has been erased" in page, project.sessions.filter(inherits_erasure=True).count()) == (True, 0)


def test_the_api_and_the_command_say_what_they_joined(project, stored, join, tmp_path, capsys):
    reply = join()
    assert (reply["joined"], reply["warnings"][0][:29]) == (
        [{"session_id": "ticket", "joined_ids": APART}],
        "3 stored sessions were joined",
    )
    assert "joined" not in join()
    store(project, other := response("d"))
    (tmp_path / "d.json").write_text(json.dumps(other))
    call_command("ingest", tmp_path / "d.json", session="ticket")
    assert "1 stored session was joined to ticket" in capsys.readouterr().err


def test_a_link_between_responses_is_not_reported_as_a_join_by_name(project):
    store(project, response("b", previous="a2"))
    store(project, response("a"))
    assert "joined" not in store_bytes(project, lines(response("a2", previous="a"))).as_json()


def test_undoing_is_on_the_record_and_lasts(project, operator, stored, join, ask, api, member):
    policy(project, "tool: pay, action: review")
    approval = ask(CALL_ID, "resp_b", {"amount": 10}, tool="pay").json()["id"]
    for _ in range(2):
        join()
        assert "Separate 3 sessions" in operator.get(UNDO).text
        operator.post(UNDO)
        assert summary(project) == stored
    assert project.approval_requests.get().session_id == "resp_b"
    logged = [
        each for each in read_actions(project.streams.get(name="administration")) if "sessions" in each.record.body
    ]
    assert [(each.record.body["sessions"], "operator" in each.origin.actor) for each in logged] == [(APART, True)] * 2

    post(api("review", owner=member("reviewer")), approval, "decisions", APPROVE)
    post(api("ask"), approval, "claim")
    assert (
        store(project, request("b2", input=[output(CALL_ID)]), response("b2", previous="b", start=T0 + 9)).key
        == "resp_b"
    )
    assert store(project, response("a3", previous="a2", start=T0 + 9)).key == "resp_a"
    before = derived(project)
    list(rebuild_project(project))
    assert (derived(project), verify_project(project).fault, project.findings.count()) == (before, "", 0)


def test_what_was_continued_under_the_name_stays_and_a_hold_goes_with_the_rest(project, operator, stored, join):
    join()
    set_hold(store(project, response("a3", previous="a2", start=T0 + 9)), "A lawsuit", held=True, by="a test")
    assert "1 joined session stays" in operator.get(UNDO).text
    operator.post(UNDO)
    assert {each.key: (each.turns.count(), each.held) for each in project.sessions.all()} == {
        "ticket": (3, True),
        "resp_b": (1, True),
        "resp_c": (1, True),
    }
    assert "No part of this session can be separated" in operator.post(UNDO, follow=True).text


def test_a_separated_session_is_erased_alone(project, operator, stored, join):
    join()
    operator.post(UNDO)
    erase_session(project.sessions.get(key="resp_a"), "Asked to", by="a test")
    list(rebuild_project(project))
    assert [summary(project)[key] for key in APART[1:]] == [stored[key] for key in APART[1:]]
    assert (project.sessions.get(key="resp_a").items.count(), verify_project(project).fault) == (0, "")


def test_erasure_finds_a_report_that_was_made_before_a_join(project, stored, join):
    report = made(project)
    join()
    erase_session(project.sessions.get(), "Asked to", by="a test")
    assert not report.path.exists()


def test_erasure_finds_a_report_that_was_made_before_a_join_was_undone(project, operator, stored, join):
    join()
    report = made(project)
    operator.post(UNDO)
    erase_session(project.sessions.get(key="resp_a"), "Asked to", by="a test")
    assert not report.path.exists()


def test_erasure_empties_a_request_that_a_join_left_under_its_old_id(project, stored, join, ask):
    for key in ("resp_a", "resp_c"):
        ask("call_0", key, {"to": "Ada"}, tool="pay")
    join()
    erase_session(project.sessions.get(), "Asked to", by="a test")
    assert [each.arguments_json for each in project.approval_requests.all()] == ["null", "null"]


@pytest.mark.parametrize("call_id", ["call_0", CALL_ID])
def test_a_call_that_was_asked_about_while_joined_stays_with_its_request(project, operator, ask, api, call_id):
    captures = lines(response("b", call(call_id))), CAPTURES["c"]
    for capture in captures:
        store_bytes(project, capture)
    api("ingest").post("/api/v1/events?session=ticket", b"".join(captures), "text/plain")
    first = ask(call_id, "resp_b", {"amount": 10}, tool="pay").json()["id"]
    operator.post(UNDO)
    assert ask(call_id, "resp_b", {"amount": 10}, tool="pay").json()["id"] == first
    assert sorted(summary(project)) == ["resp_c", "ticket"]


def test_going_back_after_undoing_leads_to_the_separated_sessions(project, operator, stored, join):
    join()
    operator.post(UNDO)
    for left_behind in (UNDO, "/p/default/sessions/ticket/log/", "/p/default/sessions/ticket/"):
        page = operator.get(left_behind)
        assert (page.status_code, "That join has been undone" in page.text) == (410, True)
        assert all(f'href="/p/default/sessions/{key}/"' in page.text for key in APART)
    assert operator.get("/p/default/sessions/never-seen/separate/").status_code == 404
    assert operator.get("/p/default/sessions/resp_a/log/999/").status_code == 404
