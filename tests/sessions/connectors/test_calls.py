import hashlib

import pytest

from sessions.connectors.calls import OpenAICall, send_due_calls
from sessions.log.reading import read_entries
from sessions.projections.locking import rebuild_project
from tests.support import captures
from tests.support.agents import AGENT, RESEARCH, WAITS_FOR_A_RESULT, past_session
from tests.support.programs import eventually


@pytest.fixture
def operator(member, signed_in):
    return signed_in(member("operator"))


@pytest.fixture
def running(project, simulator, connection, start_follower, monkeypatch):
    monkeypatch.setattr(OpenAICall, "first_retry_seconds", 0.02)
    simulated = simulator.create(AGENT)
    simulator.start_turn(simulated, WAITS_FOR_A_RESULT)
    start_follower()
    eventually(lambda: project.sessions.filter(status="requires_action", task_count=1, turns__status__gt="").exists())
    return simulated


def acts(project, session_id):
    entries = read_entries(project.sessions.get(key=session_id).stream)
    return [(entry.record.body["type"], entry.origin.actor) for entry in entries if entry.origin.channel == "act"]


def cancel(operator, session_id, turn_id):
    operator.post(f"/p/default/sessions/{session_id}/cancel/", {"turn": turn_id})
    send_due_calls()


def test_an_operator_cancels_a_running_turn_and_it_is_logged(project, running, operator):
    assert "Cancel the turn" in operator.get(f"/p/default/sessions/{running.id}/").text
    cancel(operator, running.id, running.turns[0]["id"])
    eventually(lambda: project.sessions.get().verdict == "cancelled")
    assert acts(project, running.id) == [
        ("turn.cancel_requested", "user:operator"),
        ("turn.cancel_settled", "watchbill"),
    ]


def test_a_cancel_that_meets_a_conflict_is_sent_again(simulator, running, operator):
    simulator.behaviour.conflicts = 1
    cancel(operator, running.id, running.turns[0]["id"])
    assert running.turns[0]["status"] == "cancelled"


def test_cancelling_again_does_not_reuse_the_key_of_a_cancel_that_had_no_effect(
    simulator, running, operator, monkeypatch
):
    keys = []
    monkeypatch.setattr(OpenAICall, "max_attempts", 2)
    monkeypatch.setattr(simulator.service, "accept", lambda session, event, key: keys.append(key))
    for _ in range(2):
        cancel(operator, running.id, running.turns[0]["id"])
    assert keys[0] == keys[1] != keys[2] == keys[3]


def test_an_upload_cannot_get_another_turn_cancelled(project, simulator, running, operator):
    captures.store(project, captures.turn("turn_made_up", status="in_progress", seconds=None, session_id=running.id))
    cancel(operator, running.id, "turn_made_up")
    assert simulator.service.inputs == []
    assert "could not be cancelled" in operator.get(f"/p/default/sessions/{running.id}/").text


def test_archived_artifacts_outlive_the_session_and_are_only_ever_downloads(
    project, simulator, connection, start_follower, operator
):
    simulated, content = past_session(simulator, RESEARCH), next(iter(RESEARCH.artifacts.values()))
    follower, page = start_follower(), f"/p/default/sessions/{simulated.id}"
    eventually(lambda: project.sessions.filter(notes__kind="artifact").exists())
    follower.stop()
    operator.post(f"{page}/archive/")
    send_due_calls()
    simulator.delete(simulated.id)
    list(rebuild_project(project))

    assert hashlib.sha256(content).hexdigest() in operator.get(f"{page}/setup/").text
    download = operator.get(f"{page}/artifact/", {"id": simulated.artifacts[0]["id"]})
    assert b"".join(download) == content
    assert download["Content-Disposition"] == 'attachment; filename="brief.html"'
    assert download["Content-Type"] == "application/octet-stream"
    assert acts(project, simulated.id) == [
        ("artifact.archive_requested", "user:operator"),
        ("artifact.archived", "watchbill"),
    ]
