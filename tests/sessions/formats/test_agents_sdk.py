import pytest

from sessions.domain.facts import ItemObserved, TurnObserved
from sessions.domain.records import Record
from sessions.domain.usage import Usage
from sessions.formats.agents_sdk import FORMAT

START, END = "2026-12-01T10:00:00+00:00", "2026-12-01T10:00:02+00:00"
TRACE = {"object": "trace", "id": "trace_1", "workflow_name": "Support", "started_at": START}
DETAILS = {"cached_tokens": 10, "cache_write_tokens": 50, "cache_write_tokens_details": {"ttl_12h_tokens": 20}}
USAGE = {"input_tokens": 100, "output_tokens": 5, "input_tokens_details": DETAILS}


def span(data, **fields):
    times = {"started_at": START, "ended_at": END}
    return {"object": "trace.span", "id": "span_1", "trace_id": "trace_1", "span_data": data, **times, **fields}


def read_facts(body):
    return FORMAT.facts(Record(body))


def seen(body, kind):
    return {fact.key: getattr(fact, "facts", fact) for fact in read_facts(body) if isinstance(fact, kind)}


def test_an_agents_api_trace_is_not_a_record():
    assert (FORMAT.recognises(TRACE), FORMAT.recognises({"object": "agent.session.trace"})) == (True, False)


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ({}, "in_progress"),
        ({"ended_at": END}, "completed"),
        ({"ended_at": END, "interrupted": True}, "waiting"),
        ({"ended_at": END, "error": {"message": "Max turns exceeded"}}, "failed"),
    ],
)
def test_a_trace_is_a_root_turn(ending, status):
    assert seen(TRACE | ending, TurnObserved)["trace_1"].status == status


@pytest.mark.parametrize("kind", ["response", "generation"])
def test_a_model_call_is_one_request_of_its_task(kind):
    turn = seen(span({"type": kind, "model": "gpt-6-sol", "usage": USAGE}), TurnObserved)["span_1"]
    assert (turn.request.model, turn.task_id) == ("gpt-6-sol", "trace_1")
    assert (turn.request.usage, turn.request.cache_writes) == (Usage(100, 10, 5, 0), (30, 20))


def test_the_totals_of_task_and_turn_spans_are_not_counted():
    turns = seen(span({"type": "custom", "name": "task", "data": {"usage": USAGE}}), TurnObserved)
    assert not any(turn.usage or turn.request for turn in turns.values())


def test_a_tool_with_no_known_call_is_a_call_and_its_result():
    items = seen(span({"type": "function", "name": "find", "input": "{}", "output": "Found."}), ItemObserved).values()
    assert [item.source["type"] for item in items] == ["function_call", "function_call_output"]


def test_a_call_that_paused_for_approval_has_no_result():
    place = {"call_id": "call_1", "call_type": "function_call"}
    assert not seen(span({"type": "function", "name": "refund", "output": None}, watchbill=place), ItemObserved)


@pytest.mark.parametrize("kind", ["agent", "response", "generation", "function", "handoff", "guardrail", "new"])
@pytest.mark.parametrize("junk", [None, 7, "x", [None, {"role": []}], {"message": 1, "data": []}])
def test_fields_of_the_wrong_type_are_passed_over(kind, junk):
    data = dict.fromkeys(["name", "input", "output", "usage", "model", "to_agent"], junk) | {"type": kind}
    assert list(read_facts(span(data, **dict.fromkeys(["watchbill", "error", "started_at", "ended_at"], junk))))
