"""Records can be appended without being projected. Whatever needs the session then brings it up to date."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from benchmarks import workload
from dashboard.operations.erasure import erase_session
from sessions.domain import rows, state
from sessions.domain.price_lists import price_list
from sessions.domain.prices import LONG_CONTEXT_TOKENS
from sessions.domain.records import Channel, Origin
from sessions.formats.envelopes import unwrap
from sessions.formats.reader import Found
from sessions.ingest.storing import ingest
from sessions.projections import backlog, loading
from sessions.projections.backlog import project_streams
from sessions.projections.costs.models import Rate
from sessions.projections.locking import rebuild_project
from sessions.tasks import project_sessions
from tests.approvals.support import APPROVE, CALL_ID, policy, post
from tests.support.captures import T0, at, command, derived, item, message, session, store, turn, usage
from tests.support.responses import call, response, said
from tests.support.specimens import RUNTIMES, specimen
from tests.support.traces_left import tables_holding

RECORDS = [at(T0, each) for each in (session(), turn(usage=usage(100)), command("c1", exit_code=1))]


def append(project, *records, under="sess_1", by="OpenAI", channel=Channel.CONNECTION):
    """Return the ids of the streams that were left behind."""
    batch = {under: [each.record for value in records for each in unwrap(Found(1, value, 0))]}
    outcomes = ingest(project, batch, Origin(channel, by), deferred=True)
    return [each.behind for each in outcomes.values() if each.behind]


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


@pytest.fixture
def heard(monkeypatch):
    """Each batch that the hooks hear of: its project, who sent it, and its sessions."""
    batches = []

    def hear(project, changed, origin):
        batches.append((project, origin.actor, [each.session.key for each in changed]))

    monkeypatch.setattr("sessions.projections.projector.call_hooks", hear)
    return batches


def test_the_sweep_projects_new_sessions_together_by_project_and_sender(project, other_project, heard):
    for name, owner, by in zip("abcd", [project, other_project, project, project], "xxyx", strict=True):
        append(owner, response(name, said("Hi")), under=f"resp_{name}", by=by)
    project_sessions()
    assert heard == [(project, "x", ["resp_a", "resp_d"]), (project, "y", ["resp_c"]), (other_project, "x", ["resp_b"])]
    assert (project.tasks.count(), other_project.tasks.count()) == (3, 1)


def test_stored_sessions_with_a_little_more_are_projected_together(project, other_project, heard):
    for key in "abcd":
        store(project, at(T0, session(key), key))
        store(other_project, at(T0, session(key), key), at(T0, turn(session_id=key, usage=usage(100)), key))
    heard.clear()
    for key, by in zip("abcd", "xxyx", strict=True):
        append(project, at(T0, turn(session_id=key, usage=usage(100)), key), under=key, by=by)
    project_sessions()
    assert heard == [(project, "x", ["a", "b", "d"]), (project, "y", ["c"])]
    assert derived(project) == derived(other_project)


def test_the_hooks_hear_of_each_senders_records_apart(project, heard):
    for record, by in zip(RECORDS, "xyx", strict=True):
        append(project, record, by=by)
    project_sessions()
    assert [by for _, by, _ in heard] == ["x", "y", "x"]


def test_large_new_sessions_are_not_held_in_memory_together(project, heard, monkeypatch):
    monkeypatch.setattr(backlog, "BYTES_AT_ONCE", 15_000)
    for name in "abc":
        append(project, response(name, instructions="so " * 3000), under=f"resp_{name}")
    project_sessions()
    assert [keys for _, _, keys in heard] == [["resp_a", "resp_b"], ["resp_c"]]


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
    chain = [response(n, output(f"x{n}"), previous=n and str(n - 1), start=T0 + 5 * n) for n in range(36)]
    statements = []
    for record in reversed(chain):
        with CaptureQueriesContext(connection) as queries:
            store(project, record)
        statements.append(len(queries))
    assert statements[-2] == statements[-15]  # Both have enough rows for COPY, which takes one statement more.
    store(other_project, *chain)
    assert derived(project) == derived(other_project)


def loop(length):
    """One task, of responses that each call a function."""
    counts = [(300_000 if n % 7 == 3 else 100 + n, 0, 10) for n in range(length)]
    return [
        response(n, call(f"c{n}"), previous=n and str(n - 1), start=T0 + 5 * n, counts=counts[n]) for n in range(length)
    ]


def test_a_new_response_does_not_have_a_long_task_read_again(project, monkeypatch):
    monkeypatch.setattr(state, "SMALL_SESSION_ITEMS", -1)
    *earlier, last = loop(80)
    store(project, *earlier)
    read, as_row = [], loading.as_row
    monkeypatch.setattr(loading, "as_row", lambda kind, fields: read.append(kind) or as_row(kind, fields))
    assert store(project, last).tasks.get().turn_count == 80
    assert 0 < read.count(rows.Turn) < 30


@pytest.mark.parametrize(
    "later",
    [
        [],
        [response(40, said("Done"), previous="39", start=T0 + 200)],
        [response(5, call("c5"), previous="4", start=T0 + 25, counts=(9000, 0, 10), service_tier="priority")],
        [response(5, said("That was all"), previous="4", start=T0 + 25, seconds=3)],
        [response("x", call("cx"), start=T0 - 5), response(0, call("c0"), previous="x")],
    ],
    ids=["still running", "ended", "an early count revised", "split early", "a new start"],
)
def test_a_long_task_adds_up_the_same_however_it_arrives(project, other_project, monkeypatch, later):
    monkeypatch.setattr(state, "SMALL_SESSION_ITEMS", -1)
    records = [*loop(40), *later]
    for record in records:
        store(project, record)
    store(other_project, *records)
    assert derived(project) == derived(other_project)
    assert sum(task.turn_count for task in project.tasks.all()) == len({record["id"] for record in records})


def test_no_model_of_openai_has_another_long_context_threshold(db):
    rates = Rate.objects.filter(subject__in=[model.id for model in price_list().models])
    assert set(rates.exclude(above=0).values_list("above", flat=True)) == {LONG_CONTEXT_TOKENS}


def test_a_reader_does_not_wait_for_ever_for_its_turn_to_project(project, monkeypatch):
    monkeypatch.setattr(backlog, "TURN_SECONDS", 0)
    append(project, *RECORDS, channel=Channel.API)
    with backlog._one_at_a_time:
        backlog.project_posted(project)
    assert project.tasks.count() == 1


def test_a_budget_or_a_claim_waits_for_the_gateways_records_in_a_long_session_of_spans(project, monkeypatch):
    monkeypatch.setattr(backlog, "LONG_SESSION", 1)
    store(project, RECORDS[0])
    project.sessions.update(runtime=rows.OPENTELEMETRY)
    append(project, RECORDS[1], channel=Channel.GATEWAY)
    backlog.project_followed(project)
    assert project.sessions.get().input_tokens == 100


def test_catching_up_one_session_of_a_batch_can_write_to_another(project, ask):
    policy(project, "tool: '*', action: review")
    ask(CALL_ID, session_id="the_applications_own")
    answered = item("function_call_output", "out_1", call_id=CALL_ID, output="Done")
    append(project, RECORDS[0], at(T0, answered), channel=Channel.API)
    store(project, RECORDS[1], session("the_applications_own"))
    assert project.approval_requests.get().status == "withdrawn"
    before = derived(project)
    list(rebuild_project(project))
    assert derived(project) == before
