"""What the Tools and Failures pages count."""

from decimal import Decimal
from random import Random

import pytest

from sessions.projections.calls.models import Call, Failure
from sessions.projections.locking import rebuild_project
from tests.support import responses, spans
from tests.support.captures import T0, at, command, event, item, lines, session, store, store_bytes, turn, usage
from tests.support.help_desk import store_help_desk
from tests.support.specimens import specimen


def by_tool(read, *names):
    return {row["key"]: tuple(row[name] for name in names) for row in read("tools")}


def refund(id, error=None):
    return (
        item("function_call", f"fc_{id}", name="issue_refund", arguments='{"amount": 10}', call_id=id),
        item("function_call_output", f"out_{id}", call_id=id, output="Done", error=error),
    )


def test_the_failing_tool_is_found_and_each_figure_opens_its_tasks(project, read, viewer):
    store_help_desk(project, 2, failing_tool=1)
    assert by_tool(read, "calls", "failed", "p50_ms") == {
        "carrier/track_parcel": (16, 4, None),
        "lookup_order": (16, 0, None),
        "search_help": (16, 0, None),
    }
    [found] = read("failures")
    spoilt = set(project.tasks.filter(verdict="completed_with_errors"))
    assert (found["tool"], found["count"], found["status"]) == ("carrier/track_parcel", 4, "open")
    assert found["message"] == "GET <path> returned 503 after <duration> (trace <id>)"
    assert Decimal(found["wasted_cost"]["total"]) == sum(task.total_cost for task in spoilt) > 0

    def opened(address):
        return set(viewer.get(address).context["page"])

    row = viewer.get("/p/default/tools/").context["rows"][0]
    [(group, _, bars)] = viewer.get(row["causes_address"]).context["rows"]
    assert opened(row["failed_address"]) == opened(group.tasks_address) == opened(group.wasted_address) == spoilt
    assert (row["percent"], len(opened(row["calls_address"])), bars.count("<rect")) == (25, 16, 1)
    [day] = [line for line in viewer.get(group.address).context["by_day"].lines if line.cells[0]]
    assert opened(day.address) == spoilt
    assert [each["count"] for each in read("failures", **{"metadata.customer": "wholesale"})] == [2]


def test_steady_days_have_no_failures(project, read, viewer):
    store_help_desk(project, 1)
    assert read("failures") == []
    assert "Nothing failed" in viewer.get("/p/default/tools/failures/").text


def test_a_call_and_its_result_are_one_call_and_a_denied_one_is_no_failure(project, read, ask, api, member):
    reviewer = api("review", owner=member("reviewer"))

    def deny(call_id):
        address = f"/api/v1/approvals/{ask(call_id).json()['id']}/decisions"
        assert reviewer.post(address, {"decision": "deny", "reason": "No"}, "application/json").status_code == 200

    deny("c")
    unanswered = item("function_call", "fc_d", status="in_progress", name="issue_refund", call_id="d")
    store(
        project,
        session(),
        turn(seconds=None, status="in_progress"),
        *refund("a"),
        *refund("b", "No order 7"),
        *refund("c", "Denied"),
        unanswered,
    )
    figures = "calls", "failed", "denied", "unfinished", "failure_rate"
    assert by_tool(read, *figures) == {"issue_refund": (4, 1, 1, 1, 0.5)}
    deny("d")
    assert by_tool(read, *figures) == {"issue_refund": (4, 1, 2, 0, 0.5)}
    assert [each["message"] for each in read("failures")] == ["No order <number>"]


def test_unknown_durations_are_left_out_and_fees_go_to_their_tool(project, read, api):
    timed = [command(f"cmd_{ms}", duration_ms=ms) for ms in (100, 200, 900)]
    asked, answer = refund("a")
    streamed = at(T0 + 1, event("turn.item.done", item=asked)), at(T0 + 3.5, event("turn.item.done", item=answer))
    store(project, session(), turn(), *timed, command("x"), command("y"), item("web_search_call", "ws"), *streamed)
    api("ingest").post("/api/v1/sessions/sess_1/charges", {"name": "shell", "amount": "0.25"}, "application/json")
    assert by_tool(read, "calls", "timed", "p50_ms", "p95_ms") == {
        "shell": (5, 3, 200, 900),
        "issue_refund": (1, 1, 2500, 2500),
        "web_search": (1, 0, None, None),
    }
    fees = {row["key"]: Decimal(row["cost"]["total"]) for row in read("tools")}
    assert (fees["shell"], sum(fees.values())) == (Decimal("0.25"), project.tasks.get().tool_cost)


def test_a_task_is_wasted_once_and_not_if_it_recovered(project, read):
    tries = [command(f"cmd_{n}", "deploy", f"error: lock {n} is held", 1) for n in range(3)]
    later = command("cmd_3", "deploy", "error: lock 9 is held", 1, turn_id="turn_2")
    turns = turn(usage=usage(1000)), turn("turn_2", T0 + 60, usage=usage(5000))
    store(project, session(), *turns, *tries, later, command("cmd_4", "deploy", turn_id="turn_2"))
    [found] = read("failures")
    assert (found["count"], found["tasks"], found["wasted_cost"]["tasks"]) == (4, 2, 1)
    assert Decimal(found["wasted_cost"]["total"]) == project.tasks.get(key="turn_1").total_cost > 0


def test_failed_turns_are_failures_and_an_error_that_rises_counts_once(project, read):
    def limited(wait):
        return {"code": "rate_limit_exceeded", "message": f"Try again in {wait}."}

    store(project, session(), turn(status="failed", error=limited("20s")))
    store(project, responses.response("a", status="failed", error=limited("1.5s")))
    root = spans.span(1, 0, 0, 3, spans.agent(), error="Run failed: Overloaded")
    store(project, spans.export(root, spans.span(2, 1, 1, 2, spans.chat(), error="Overloaded")))
    assert [(each["tool"], each["message"], each["count"]) for each in read("failures")] == [
        (None, "Try again in <duration>. (rate_limit_exceeded)", 2),
        (None, "Overloaded", 1),
    ]


def test_a_failed_step_of_a_trace_is_a_failure_and_no_call(project, read):
    retrieval = spans.span(
        2, 1, 1, 2, {"gen_ai.operation.name": "retrieval"}, name="search index", error="Shard 3 down"
    )
    store(project, spans.export(spans.span(1, 0, 0, 3, spans.agent()), retrieval))
    assert [(each["tool"], each["message"]) for each in read("failures")] == [("search index", "Shard <number> down")]
    assert read("tools") == []


def test_the_agents_sdks_calls_take_as_long_as_their_spans(project, read):
    store(project, *specimen("agents_sdk"))
    tools = by_tool(read, "calls", "failed", "p50_ms")
    assert (tools["pay"], tools["find"]) == ((1, 0, 5000), (1, 1, 5000))


def test_a_function_call_of_a_model_api_ends_with_its_result(project, read):
    store(project, responses.response("a", responses.call("call_1")))
    assert by_tool(read, "calls", "unfinished") == {"pay": (1, 1)}
    answer = responses.request("b", input=[responses.output("call_1")], previous_response_id="resp_a")
    store(project, answer, responses.response("b", responses.said("Paid"), previous="a", start=T0 + 5))
    assert by_tool(read, "calls", "unfinished") == {"pay": (1, 0)}


@pytest.mark.parametrize("runtime", ["agents_api", "responses", "agents_sdk", "chat_completions", "codex"])
def test_records_in_pieces_give_what_a_rebuild_gives(project, runtime):
    def rows():
        shared = "task__key", "item__key", "task__quarter_hour", "tool"
        calls, failures = Call.objects.values_list(*shared, "ending", "duration_ms"), Failure.objects.all()
        return sorted(calls, key=str), sorted(failures.values_list(*shared, "group", "at"), key=str)

    records = specimen(runtime)
    pieces = [records[start : start + 3] for start in range(0, len(records), 3)]
    if runtime in ("agents_api", "agents_sdk"):
        Random(1).shuffle(pieces)
    for piece in [records] if runtime == "codex" else pieces:
        store_bytes(project, lines(*piece))
    before = rows()
    list(rebuild_project(project))
    assert before[0]
    assert rows() == before
    assert not project.sessions.exclude(merge_fault="").exists()
