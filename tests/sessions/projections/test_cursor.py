"""Records can be appended without being projected. Whatever needs the session then brings it up to date."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from benchmarks import workload
from dashboard.operations.erasure import erase_session
from sessions.domain import state
from sessions.domain.records import Channel, Origin
from sessions.formats.envelopes import unwrap
from sessions.formats.reader import Found
from sessions.ingest.storing import ingest
from sessions.projections.locking import rebuild_project
from sessions.projections.workers import project_streams
from sessions.tasks import project_sessions
from tests.approvals.support import APPROVE, CALL_ID, policy, post
from tests.support.captures import T0, at, command, derived, item, message, session, store, turn, usage
from tests.support.responses import call, response, said
from tests.support.specimens import RUNTIMES, specimen
from tests.support.traces_left import tables_holding

RECORDS = [at(T0, each) for each in (session(), turn(usage=usage(100)), command("c1", exit_code=1))]


def append(project, *records):
    """Return the ids of the streams that were left behind."""
    batch = {"sess_1": [each.record for value in records for each in unwrap(Found(1, value, 0))]}
    ingest(project, batch, Origin(Channel.CONNECTION, "OpenAI"), deferred=(deferred := []))
    return deferred


@pytest.mark.parametrize("catch_up", [lambda _: project_sessions(), project_streams], ids=["sweep", "worker"])
@pytest.mark.parametrize("projected_first", [0, 1])
def test_what_is_past_the_cursor_is_projected_later(project, other_project, catch_up, projected_first):
    for record in RECORDS[:projected_first]:
        store(project, record)
    for record in RECORDS[projected_first:]:
        behind = append(project, record)
    assert not project.tasks.exists()
    catch_up(behind)
    store(other_project, *RECORDS)
    assert derived(project) == derived(other_project)
    assert project.sessions.get().stream.unprojected_from is None


def test_a_sender_that_waits_first_catches_up_with_one_that_did_not(project):
    append(project, *RECORDS)
    assert store(project, at(T0, message("m1", "Hello"))).item_count == 2


@pytest.mark.parametrize("asked_as", ["sess_1", "ticket-7"])
def test_a_claim_sees_what_has_not_been_projected_yet(project, ask, api, member, asked_as):
    policy(project, "tool: '*', action: review")
    approval = ask(CALL_ID, asked_as).json()["id"]
    post(api("review", owner=member("reviewer")), approval, "decisions", APPROVE)
    append(project, at(T0, item("function_call_output", "o1", call_id=CALL_ID, output="paid")))
    assert post(api("ask"), approval, "claim").status_code == 409


def test_an_erasure_keeps_the_cost_of_what_has_not_been_projected_yet(project):
    store(project, RECORDS[0])
    append(project, *RECORDS[1:], at(T0, message("m1", "planted")))
    erase_session(project.sessions.get(), "Asked to", by="a test")
    assert (project.sessions.get().input_tokens, tables_holding("planted")) == (100, set())


def test_a_batch_with_a_secret_does_not_wait(project):
    assert append(project, at(T0, command("c1", output="sk-proj-" + "a1B2" * 12))) == []
    assert project.findings.get().item_key == "c1"


def test_content_is_in_the_log_and_in_no_other_table(project):
    store(project, at(T0, command("c1", output="the planted sentence")))
    assert tables_holding("the planted sentence") == {"agent_sessions_segment"}


@pytest.mark.parametrize("runtime", [*RUNTIMES, "workload"])
def test_a_session_that_is_fetched_in_parts_gives_the_same_as_one_that_is_held_whole(project, monkeypatch, runtime):
    monkeypatch.setattr(state, "SMALL_SESSION_ITEMS", -1)
    records = workload.session(workload.Random(1), tasks=2) if runtime == "workload" else specimen(runtime)
    response_id = None
    for record in reversed(records) if runtime == "workload" else records:
        response_id = record["event"].get("response", {}).get("id", response_id)
        store(project, {"response_id": response_id} | record)
    in_parts = derived(project)
    list(rebuild_project(project))
    assert derived(project) == in_parts


@pytest.mark.parametrize("output", [said, call], ids=["answers", "calls"])
def test_a_chain_that_comes_newest_first_is_not_read_again_for_each_response(project, other_project, output):
    chain = [response(n, output(f"x{n}"), previous=n and str(n - 1), start=T0 + 5 * n) for n in range(30)]
    statements = []
    for record in reversed(chain):
        with CaptureQueriesContext(connection) as queries:
            store(project, record)
        statements.append(len(queries))
    assert statements[-2] == statements[-15]
    store(other_project, *chain)
    assert derived(project) == derived(other_project)
