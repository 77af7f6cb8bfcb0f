"""Chat completions and their requests, from the capture to sessions."""

from decimal import Decimal
from itertools import permutations

import pytest
from django.db import transaction

from sessions.projections.locking import rebuild_project
from sessions.projections.models import Item
from tests.approvals.support import APPROVE, policy, post, status
from tests.support.captures import T0, derived, lines, store, store_bytes
from tests.support.chats import calls, chunk, completion, counts, request, result, said, user

RANDOM = "Vq3mXr8ZkT1bNw6LhJd04sYe"
LEGACY = {"role": "assistant", "content": None, "function_call": {"name": "pay", "arguments": "{}"}}
EXCHANGES = {
    "a provider's ids": lambda n: (calls(f"call_{n}{RANDOM}"), result(f"call_{n}{RANDOM}")),
    "a reused id": lambda n: (calls("call_0"), result("call_0")),
    "no ids": lambda n: (calls(None), result(None)),
    "legacy": lambda n: (LEGACY, {"role": "function", "name": "pay", "content": "Done"}),
}


def loop(exchange):
    """Three requests, each with its completion, all in one second and with ids that sort the wrong way."""
    history, pairs = [{"role": "system", "content": "Be brief"}, user("Pay Ann")], []
    for n, name in enumerate("cba"):
        reply, answer = exchange(n) if n < 2 else (said("Paid"), None)
        pairs.append([request(name, *history, metadata={"agent": "Payer"}), completion(name, reply)])
        history += [reply, answer]
    return pairs


def steps(session):
    return [(item.kind, item.title) for item in session.items.order_by(*Item.ORDER)]


@pytest.mark.parametrize("exchange", EXCHANGES.values(), ids=EXCHANGES)
def test_a_loop_is_one_task_in_any_order_and_after_a_rebuild(project, exchange):
    policy(project, "tool: pay, action: review")
    forwards = [record for pair in loop(exchange) for record in pair]
    for order in (forwards, forwards[::-1], forwards[1::2] + forwards[::2]):
        with transaction.atomic():
            for record in order:
                store(project, record)
            session = project.sessions.get()
            assert (session.key, session.runtime, session.agent) == ("chatcmpl-c", "chat_completions", "Payer")
            assert (session.task_count, session.verdict, session.title) == (1, "completed", "Pay Ann")
            assert (session.input_tokens, session.cost_complete, session.items.count()) == (300, True, 7)
            assert {each.message[:18] for each in session.findings.all()} == {"pay ran unapproved"}
            before = derived(project)
            list(rebuild_project(project))
            assert (derived(project), store_bytes(project, lines(*order)).stored) == (before, 0)
            transaction.set_rollback(True)


def test_each_completion_has_its_own_approval_of_a_reused_id(project, ask, api, member):
    policy(project, "tool: pay, action: review")
    reviewer, (*calling, last) = api("review", owner=member("reviewer")), loop(EXCHANGES["a reused id"])
    for name, pair in zip(("chatcmpl-c", "chatcmpl-b"), calling, strict=True):
        store(project, *pair)
        approval = ask("call_0", name, tool="pay").json()["id"]
        assert status(approval) == "pending"
        post(reviewer, approval, "decisions", APPROVE)
        assert post(api("ask"), approval, "claim").status_code == 200
    session = store(project, *last)
    assert (session.verdict, session.findings.count(), project.approval_requests.count()) == ("completed", 0, 2)


def test_a_completion_that_ends_on_a_call_leaves_its_task_waiting(project):
    session = store(project, completion("a", calls("call_1")))
    assert (session.status, session.tasks.get().status) == ("requires_action", "waiting")


def test_a_conversation_goes_on_from_any_choice_as_a_new_task(project):
    first = request("a", user("Hi")), completion("a", said("Hello"), said("Hey"))
    session = store(project, *first, request("b", user("Hi"), said("Hey"), user("Bye")), completion("b", said("Bye!")))
    assert sorted(session.tasks.values_list("title", flat=True)) == ["Bye", "Hi"]
    assert {("message", "Hello"), ("message", "Hey")} < set(steps(session))


def test_an_envelope_gives_the_id_and_the_end(project):
    same = completion("1", said("Hi"))
    enveloped = [{"session_id": "mine", "response_id": id, "at": T0 + 3, "event": same} for id in ("one", "two")]
    session = store(project, *enveloped)
    assert sorted(session.tasks.values_list("key", "seconds")) == [("one", 3), ("two", 3)]


def test_a_completion_with_no_id_is_refused_and_a_reused_id_is_reported(project):
    records = (
        completion("1", said("A"), id=None),
        completion("1", said("B")),
        completion("1", said("C"), created=T0 + 9),
    )
    report = store_bytes(project, lines(*records))
    assert [(each["line"], "`response_id`" in each["reason"]) for each in report.refused] == [(1, True)]
    assert "the same id" in next(iter(report.warnings))


@pytest.mark.parametrize(("usage", "is_known"), [(counts(0, 0), True), (None, False)])
def test_an_error_fails_its_turn_and_is_free_only_if_it_says_so(project, usage, is_known):
    task = store(project, completion("a", error={"message": "Slow down"}, usage=usage)).tasks.get()
    assert (task.verdict, task.total_cost, task.cost_complete) == ("failed", 0, is_known)
    assert "Slow down" in str(task.reasons)


@pytest.mark.parametrize(
    ("finish", "verdict"),
    [(None, "unfinished"), ("length", "completed_with_errors"), ("error", "failed"), ("eos", "completed")],
)
def test_the_finish_reason_decides_the_verdict(project, finish, verdict):
    choices = [{"message": said("Well"), "finish_reason": finish}]
    assert store(project, completion("a", choices=choices)).verdict == verdict


def test_every_part_of_a_reply_is_a_step(project):
    reply = calls(f"call_{RANDOM}", f"call_{RANDOM}") | {"reasoning_content": "Hmm", "refusal": "No"}
    reply["tool_calls"].append({"type": "custom", "custom": {"name": "sql", "input": "select 1"}})
    items = store(project, completion("a", reply)).items.order_by(*Item.ORDER)
    assert [each.title for each in items[:2]] == ["Hmm", "No"]
    assert [(each.tool, each.call_id) for each in items[2:]] == [("pay", f"call_{RANDOM}")] * 2 + [("sql", "call_2")]


@pytest.mark.parametrize(
    ("usage", "expected", "is_complete"),
    [
        (counts(prompt_tokens_details={"cached_tokens": 60}), (100, 60, 10, 0), True),
        (counts(completion_tokens_details={"reasoning_tokens": 4}), (100, 0, 10, 4), True),
        (counts(total_tokens=150, completion_tokens_details={"reasoning_tokens": 40}), (100, 0, 50, 40), True),
        (counts(prompt_cache_hit_tokens=30), (100, 30, 10, 0), True),
        (counts(prompt_tokens_details={"audio_tokens": 50}), (100, 0, 10, 0), False),
        (counts(0, 0), (None,) * 4, False),
    ],
)
def test_tokens_are_counted(project, usage, expected, is_complete):
    task = store(project, completion("a", said("Hi"), usage=usage)).tasks.get()
    assert (task.input_tokens, task.cached_tokens, task.output_tokens, task.reasoning_tokens) == expected
    assert task.cost_complete == is_complete


def test_a_line_of_a_batch_costs_half(project):
    line = {"id": "batch_req_1", "custom_id": "row-1", "response": {"body": completion("b", said("Hi"))}, "error": None}
    store_bytes(project, lines(completion("a", said("Hi")), line))
    alone, batched = project.sessions.order_by("key")
    assert batched.total_cost == alone.total_cost * Decimal("0.5") > 0
    assert batched.facts.metadata == {"custom_id": "row-1"}


def stream(name, *pieces):
    deltas = [{"role": "assistant", "content": ""}, *({"content": each} for each in pieces)]
    return [*(chunk(name, each) for each in deltas), chunk(name, {}, "stop"), chunk(name, usage=counts())]


def test_interleaved_streams_are_stored_as_one_completion_each(project):
    chunks = [each for pair in zip(stream("a", "Hel", "lo"), stream("b", "By", "e"), strict=True) for each in pair]
    report = store_bytes(project, lines(*chunks, *chunks))
    assert (report.stored, report.duplicates, report.refused, report.warnings) == (2, 2, [], {})
    found = [(steps(each), each.input_tokens, each.verdict) for each in project.sessions.order_by("key")]
    assert found == [([("message", "Hello")], 100, "completed"), ([("message", "Bye")], 100, "completed")]


def test_more_streams_than_are_held_open_all_keep_their_usage(project, monkeypatch):
    monkeypatch.setattr("sessions.formats.chat_streams.MAX_FINISHED", 1)
    assert store_bytes(project, lines(*(each for name in "abc" for each in stream(name, name)))).stored == 3
    assert [each.input_tokens for each in project.sessions.all()] == [100] * 3


def test_a_secret_that_spans_chunks_is_masked(project):
    session = store(project, *stream("a", "Use sk-proj-Vq3mXr8ZkT1b", "Nw6LhJd04sYeVq3mXr8ZkT1bNw6LhJd0 now"))
    assert session.items.get().title.startswith("Use [redacted")


def test_a_stream_that_is_cut_off_is_unfinished_and_one_that_ends_on_an_error_has_failed(project):
    report = store_bytes(project, lines(*stream("a", "Hel", "lo")[:2]))
    session = project.sessions.get()
    assert (session.verdict, steps(session), session.input_tokens) == ("unfinished", [("message", "Hel")], None)
    assert "no finish reason" in next(iter(report.warnings))
    store_bytes(project, lines(*stream("b", "Hel")[:2], {"error": {"message": "Overloaded"}}))
    assert project.sessions.get(key="chatcmpl-b").verdict == "failed"


@pytest.mark.parametrize("cut", [2, 3, 4])
def test_a_stream_that_is_split_across_requests_loses_nothing(project, cut):
    chunks = stream("a", "Hel", "lo")
    for parts in permutations([chunks[:cut], chunks[cut:]]):
        with transaction.atomic():
            warnings = [each for part in parts for each in store_bytes(project, lines(*part)).warnings]
            session = project.sessions.get()
            assert "".join(title for _, title in steps(session)) == "Hello"
            assert (session.verdict, session.input_tokens, bool(warnings)) == ("completed", 100, True)
            transaction.set_rollback(True)


def test_azure_chunks_with_no_id_belong_to_their_stream(project):
    blank = {"id": "", "object": "", "created": 0, "model": "", "choices": []}
    chunks = stream("a", "Hi")
    report = store_bytes(project, lines(blank | {"prompt_filter_results": [{}]}, *chunks[:2], blank, *chunks[2:]))
    assert (report.stored, report.refused, project.sessions.get().model) == (1, [], "gpt-6-astra")
