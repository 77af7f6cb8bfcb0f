from random import Random

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given, settings
from hypothesis import strategies as st

from dashboard.demo.simulator.recording import Recording
from dashboard.demo.stories import STORIES
from sessions.access.models import Project
from sessions.access.projects import create_project
from sessions.domain import exact_json
from sessions.log.reading import read_entries
from sessions.log.verify import verify_log
from sessions.projections.locking import rebuild_project
from tests.support.captures import (
    T0,
    at,
    command,
    derived,
    event,
    hosted,
    item,
    lines,
    message,
    session,
    store,
    store_bytes,
    subagent,
    turn,
    usage,
)


def new_project():
    return create_project(f"p{Project.objects.count()}", "Test", by="a test")


@settings(max_examples=10)
@given(tell=st.sampled_from(STORIES), seed=st.integers(0, 10**6), pieces=st.integers(1, 8))
def test_any_order_repetition_splitting_and_rebuild_give_the_same_sessions(db, tell, seed, pieces):
    random = Random(seed)
    story = tell(random)
    recording = Recording(story.agent, story.metadata, T0, random)
    for script in story.scripts * 2:
        recording.play(script)
        recording.read_saved_objects()
    orderly, jumbled, records = new_project(), new_project(), recording.envelopes
    store(orderly, *records)
    records = records + random.sample(records, len(records) // 3)
    random.shuffle(records)
    for piece in range(pieces):
        store(jumbled, *records[piece::pieces])
    assert derived(jumbled) == derived(orderly)
    list(rebuild_project(jumbled))
    assert derived(jumbled) == derived(orderly)


def test_a_reversed_capture_that_lacks_a_subagents_creation_gives_one_tree(project, other_project):
    work = [turn("turn_2", T0 + 1, 2, subagent_id="lost", usage=usage(40)), command("c1", turn_id="turn_2")]
    records = [session(), turn(usage=usage(100)), subagent(parent="lost"), *work]
    records = [at(T0 + n, record) for n, record in enumerate(records)]
    store(project, *records)
    for record in reversed(records):
        store(other_project, record)
    assert derived(project) == derived(other_project)
    shown = derived(project)["sess_1"]
    family = {each["id"]: (each["parent_id"], each["placeholder"]) for each in shown["subagents"]}
    assert family == {"lost": (None, True), "subagent_1": ("lost", False)}
    assert ([task["id"] for task in shown["tasks"]], shown["usage"]["input_tokens"]) == (["turn_1"], 100)


def test_a_final_status_never_goes_back_but_a_subagent_can_resume(project):
    store(project, at(T0, turn()), at(T0, subagent(status="closed", closed_at=T0)))
    stored = store(project, at(T0 + 5, turn(seconds=None, status="in_progress")), at(T0 + 5, subagent()))
    assert (stored.turns.get().status, stored.subagents.get().status) == ("completed", "active")


def test_streamed_text_is_shown_until_the_item_finishes(project):
    for delta in ("Hel", "lo"):
        stored = store(project, event("turn.output_text.delta", item_id="m1", turn_id="turn_1", delta=delta))
    assert stored.items.get().streamed_text == "Hello"
    finished = store(project, event("turn.item.done", item=message("m1", "Hello!"))).items.get()
    assert (finished.title, finished.streamed_text) == ("Hello!", None)


def test_an_item_that_finishes_without_a_status_is_no_longer_open(project):
    delta = event("turn.reasoning_summary_text.delta", item_id="r1", turn_id="turn_1", delta="Hm")
    done = event("turn.item.done", item=item("reasoning", "r1", status=None, summary=[{"text": "Hm"}]))
    assert store(project, delta, done).items.get().outcome == "ok"


def test_unknown_events_and_items_are_kept(project):
    records = [event("teleported", where="Mars"), at(T0, item("hologram_call", "h1", colour="teal"))]
    stored = store(project, *records)
    assert stored.notes.get(kind="unknown").facts.message == "agent.session.teleported"
    assert stored.items.get().content.source["colour"] == "teal"
    assert next(read_entries(stored.stream)).record.body == records[0]


def test_an_item_that_waits_for_its_turn_keeps_its_digits(project):
    call = '{"type":"function_call","id":"f1","turn_id":"turn_1","arguments":[107505301260286111,0.00000010,1e5]}'
    store_bytes(project, call.encode() + lines(turn()))
    assert exact_json.dumps(list(read_entries(project.sessions.get().stream))[-1].record.body) == call


@pytest.mark.parametrize("odd", ["a\0b", "a\ud800b"], ids=["nul", "surrogate"])
def test_nul_and_lone_surrogates_are_stored_shown_searched_and_verified(project, api, odd):
    records = [session(name=odd, model=odd, metadata={odd: odd}), turn(odd, usage=usage(5), status="failed", error=odd)]
    store(project, *records, command(odd, odd, f"{odd} needle", 1, turn_id=odd, **{odd: 1}))
    get = api("read").get
    (shown,) = get("/api/v1/sessions/sess_1/items").json()["data"]
    assert (shown["output"], shown[odd]) == (f"{odd} needle", 1)
    assert get("/api/v1/sessions?q=needle%00").json()["data"][0]["metadata"] == {odd: odd}
    assert verify_log(project).fault == ""


def with_one_field_replaced(value, wrong):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for inner in (wrong, *with_one_field_replaced(value[key], wrong)):
            changed = value.copy()
            changed[key] = inner
            yield changed


@pytest.mark.parametrize(
    "wrong", [None, True, -1, 2.5, 0, 9 * 10**10, 10**30, "", "x\0" * 200, [[]], {"a": {}}], ids=range(11)
)
def test_a_field_of_the_wrong_type_never_marks_a_session(project, wrong):
    ttl = {"prompt_cache_options": {"ttl": "12h"}}
    records = [
        event("idle", session=session(environment=hosted(size="large"), usage=usage(9), **ttl)),
        event("turn.completed", turn=turn(usage=usage(5), error={"code": "x"}, **ttl), usage=usage(3)),
        event("subagent.created", subagent=subagent()),
        event("turn.item.done", output_index=1, item=command("c1", exit_code=1, duration_ms=5)),
        event("turn.output_text.delta", item_id="m1", turn_id="turn_1", content_index=0, delta="Hi"),
        event("outcome.evaluation.completed", turn_id="turn_1", evaluation={"id": "e", "status": "x", "iteration": 1}),
        event("environment.failed", turn_id="turn_1", environment={"error": {"message": "x"}}),
    ]
    records = [{name: value for name, value in each.items() if name != "event_id"} for each in records]
    # A later time wins each field, so one session meets several wrong values in turn.
    variants = [variant for record in records for variant in with_one_field_replaced(record, wrong)]
    random = Random(1)
    random.shuffle(variants)
    store(project, *(at(T0, record) for record in records))
    for start in range(0, len(variants), 12):
        store_bytes(project, lines(*(at(T0 + n, each) for n, each in enumerate(variants[start : start + 12], start))))
        assert not project.sessions.exclude(merge_fault="").exists()
    assert exact_json.dumps(derived(project))


def test_a_turn_too_long_to_believe_has_no_known_end(project):
    stored = store(project, session(environment=hosted(size="large")), turn(seconds=9 * 10**10, usage=usage(1)))
    assert not stored.cost_complete


def test_a_batch_takes_no_more_queries_in_a_long_session_than_in_a_short_one(project):
    def task(n):
        return turn(f"turn_{n}", T0 + 600 * n, 90, usage=usage(5)), at(T0, command(f"c{n}", turn_id=f"turn_{n}"))

    def queries_to_add(n):
        with CaptureQueriesContext(connection) as queries:
            store(project, *task(n))
        return len(queries)

    store(project, session(environment=hosted()), *(record for n in range(10) for record in task(n)))
    short = queries_to_add(10)
    store(project, *(record for n in range(11, 200) for record in task(n)))
    assert queries_to_add(200) == short


def test_items_that_stream_side_by_side_are_read_from_the_log_together(project, api):
    def queries_to_list(count, session_id):
        pieces = [(f"m{n}", word) for word in ("Hel", "lo") for n in range(count)]
        store(project, *(event("turn.output_text.delta", session_id, item_id=id, delta=word) for id, word in pieces))
        reader = api("read")
        with CaptureQueriesContext(connection) as queries:
            items = reader.get(f"/api/v1/sessions/{session_id}/items").json()["data"]
        assert [each["watchbill"]["streamed_text"] for each in items] == ["Hello"] * count
        return len(queries)

    assert queries_to_list(2, "sess_1") == queries_to_list(30, "sess_2")


def test_turns_that_start_together_keep_their_order_whatever_the_databases_collation(project):
    if connection.vendor == "postgresql":
        connection.cursor().execute('ALTER TABLE agent_sessions_turn ALTER key TYPE varchar COLLATE "en-x-icu"')
    earlier = [turn(f"turn_{n}", T0 + n) for n in range(6)]
    store(project, *earlier, turn("turn_a", T0 + 60), turn("turn_B", T0 + 60))
    stored = store(project, turn("turn_c", T0 + 65, subagent_id="subagent_1"))
    assert stored.turns.get(key="turn_c").task_key == "turn_a"
