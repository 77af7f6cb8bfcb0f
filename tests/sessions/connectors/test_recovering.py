"""Awkward moments: failing reads, cues and store errors that come at the worst time, and counts that come last."""

import time
from dataclasses import replace
from datetime import timedelta

import pytest
from django.db import OperationalError
from django.utils import timezone

from dashboard.demo.simulator import routes
from dashboard.demo.simulator.service import API_KEY, ApiError
from sessions.connectors.completeness import completeness
from sessions.connectors.connections import connect
from sessions.connectors.leases import Leases, request_read
from sessions.connectors.models import Connection
from sessions.domain.usage import Usage
from tests.sessions.connectors.test_following import followed_from_the_start, settled, true_usage
from tests.support.agents import HELLO, RESEARCH, WAITS_FOR_A_RESULT, past_session
from tests.support.following import QUICK
from tests.support.programs import eventually


@pytest.fixture
def refusals(monkeypatch):
    """refusals["turns"] = 500 makes the service answer so to every read whose path ends that way."""
    statuses, read = {}, routes.read

    def read_or_refuse(service, path, query):
        if status := path and statuses.get(path[-1]):
            raise ApiError(status, "refused", "Not now.")
        return read(service, path, query)

    monkeypatch.setattr(routes, "read", read_or_refuse)
    return statuses


def let_go(project):
    return eventually(lambda: project.watches.filter(owner="").exclude(progress={}).first())


@pytest.mark.parametrize("status", [500, 403])
def test_a_failing_read_is_shown_and_leaves_the_stream_open(
    project, simulator, connection, start_follower, refusals, status
):
    start_follower()
    simulated = followed_from_the_start(simulator, WAITS_FOR_A_RESULT)
    eventually(lambda: project.sessions.filter(status="requires_action").exists())
    refusals["turns"] = status
    eventually(lambda: project.watches.get().problem)
    refusals.clear()
    request_read(project.pk, simulated.id)
    eventually(lambda: not project.watches.get().problem)
    assert sum(request.path.endswith("/events") for request in simulator.requests) == 1
    assert completeness(project.sessions.get()).gaps == []


@pytest.mark.parametrize("refused", ["artifacts", "evaluations", "subagents"])
def test_one_refused_list_keeps_no_other_from_being_read(
    project, simulator, connection, start_follower, refusals, refused
):
    refusals[refused] = 403
    simulated = past_session(simulator, RESEARCH)
    start_follower()
    eventually(lambda: project.watches.exclude(problem="").exists())
    assert project.sessions.get().notes.filter(kind="trace").exists()
    refusals.clear()
    request_read(project.pk, simulated.id)
    session = settled(project, simulated)
    assert (session.item_count, session.notes.exclude(kind="outcome").count()) == (len(simulated.items), 3)


def test_a_request_during_the_last_read_of_a_session_has_it_read_again(
    project, simulator, connection, start_follower, monkeypatch
):
    simulated, read, held = past_session(simulator), routes.read, []

    def hold_back_traces(service, path, query):
        if path[-1:] == ["traces"] and not held:
            held.append(True)
            raise ApiError(429, "rate_limit_exceeded", "Rate limit reached.")
        return read(service, path, query)

    monkeypatch.setattr(routes, "read", hold_back_traces)
    start_follower()
    eventually(lambda: held)
    simulated.object["metadata"] = {"team": "pay"}
    request_read(project.pk, simulated.id)
    eventually(lambda: project.sessions.filter(labels__value="pay").exists())


def test_a_session_whose_claim_was_committed_but_not_confirmed_is_still_read(
    project, simulator, connection, start_follower, monkeypatch
):
    claim, lost = Leases.claim_watches, []

    def lose_the_first_reply(*args, **options):
        claimed = claim(*args, **options)
        if claimed and not lost:
            lost.append(True)
            raise OperationalError("server closed the connection unexpectedly")
        return claimed

    monkeypatch.setattr(Leases, "claim_watches", lose_the_first_reply)
    simulated = past_session(simulator)
    start_follower()
    assert settled(project, simulated).usage == true_usage(simulated)


def test_turns_of_the_same_second_settle_in_the_services_order(project, simulator, connection, start_follower):
    simulated = past_session(simulator)
    long_id = "turn_" + "b" * 40
    first = simulated.turns[0] | {"id": long_id, "status": "in_progress", "completed_at": None}
    simulated.turns.insert(0, first)
    simulated.usage[long_id], simulated.spans[long_id] = Usage(7), []
    follower = start_follower()
    watch = let_go(project)
    follower.stop()
    # PostgreSQL keeps a JSON object's keys shortest first.
    turns = dict(sorted(watch.progress["turns"].items(), key=lambda pair: len(pair[0])))
    project.watches.update(progress=watch.progress | {"turns": turns}, due_at=timezone.now())
    start_follower()
    eventually(lambda: project.watches.filter(owner="", due_at__gt=timezone.now()).exists())
    first |= {"status": "completed", "completed_at": first["created_at"]}
    request_read(project.pk, simulated.id)
    eventually(lambda: project.sessions.get().turns.filter(key=long_id, status="completed").exists())


def test_a_task_gains_the_tokens_of_a_subagent_that_outlasted_it(project, simulator, connection, start_follower):
    simulated = past_session(simulator, RESEARCH)
    root, *_, child = simulated.turns
    child |= {"status": "in_progress", "completed_at": None}
    start_follower(replace(QUICK, settle=3))
    let_go(project)
    child |= {"status": "completed", "completed_at": int(time.time())}
    request_read(project.pk, simulated.id)
    eventually(lambda: "subagents" not in project.watches.get().awaiting)
    simulated.usage[root["id"]] = true_usage(simulated).plus(Usage(1000))
    assert settled(project, simulated).usage == true_usage(simulated)


def test_a_turn_that_never_ends_in_an_old_session_is_read_rarely(project, simulator, connection, start_follower):
    simulated = past_session(simulator)
    simulated.turns[0] |= {"status": "in_progress", "completed_at": None}
    simulated.object["status"] = "expired"
    start_follower()
    assert let_go(project).due_at > timezone.now() + timedelta(hours=1)


def test_traces_are_no_longer_said_to_be_refused_once_one_is_exported(project, simulator, connection, start_follower):
    Connection.objects.update(traces_refused_at=timezone.now() - timedelta(hours=2))
    start_follower()
    settled(project, past_session(simulator, HELLO))
    assert Connection.objects.get().traces_refused_at is None


def test_a_session_deleted_while_nothing_followed_it_has_a_gap(project, simulator, connection, start_follower):
    follower = start_follower()
    simulated = followed_from_the_start(simulator, WAITS_FOR_A_RESULT)
    eventually(lambda: project.sessions.filter(status="requires_action").exists() and project.watches.get().heard_at)
    follower.stop()
    simulator.delete(simulated.id)
    start_follower()
    eventually(lambda: project.watches.get().gone_at)
    assert [gap.reason for gap in completeness(project.sessions.get()).gaps] == [
        "Watchbill was not following the session."
    ]


@pytest.mark.parametrize("then", ["an hour passes", "the project is connected again"])
def test_traces_that_were_refused_are_read_once_they_are_allowed(project, simulator, connection, start_follower, then):
    simulator.behaviour.traces_enabled = False
    start_follower()
    session = settled(project, past_session(simulator, RESEARCH))
    simulator.behaviour.traces_enabled = True
    if then == "an hour passes":
        Connection.objects.update(traces_refused_at=timezone.now() - timedelta(hours=2))
        past_session(simulator)
    else:
        connect(project, API_KEY, simulator.base_url, None, by="a test")
    eventually(lambda: session.notes.filter(kind="trace").exists())


def test_a_second_follower_does_not_list_while_the_first_waits_out_retry_after(
    project, simulator, connection, start_follower
):
    start_follower()
    eventually(lambda: Connection.objects.get().checked_at)
    start_follower()
    simulator.behaviour.retry_after, simulator.behaviour.throttled_requests = QUICK.lease + 1, 1
    refused = eventually(lambda: next((each for each in simulator.requests if each.status == 429), None))
    following_request = eventually(lambda: next((each for each in simulator.requests if each.at > refused.at), None))
    assert following_request.at - refused.at >= simulator.behaviour.retry_after


@pytest.mark.parametrize(("oversize", "unpublished"), [({3}, set()), ({0, 1}, set()), ({2}, {1, 3})])
def test_a_trace_that_is_too_large_is_a_gap_and_hides_no_other(
    project, simulator, connection, start_follower, viewer, oversize, unpublished
):
    simulator.behaviour.oversize_traces, simulator.behaviour.unpublished_traces = oversize, unpublished
    simulated = past_session(simulator)
    for count in (2, 3, 4):
        simulator.start_turn(simulated, HELLO)
        eventually(lambda count=count: sum(bool(turn["completed_at"]) for turn in simulated.turns) == count)
    start_follower()
    turns = [turn["id"] for turn in simulated.turns]
    eventually(lambda: any(watch.progress for watch in project.watches.all()))
    traces = project.sessions.get().notes.filter(kind="trace")
    eventually(lambda: {turns.index(note.key) for note in traces.all()} == {0, 1, 2, 3} - oversize - unpublished)
    eventually(lambda: len(completeness(project.sessions.get()).gaps) >= len(oversize))
    page = viewer.get(f"/p/default/sessions/{simulated.id}/").text
    assert {place for place, turn in enumerate(turns) if f"trace of turn {turn} is too large" in page} == oversize
