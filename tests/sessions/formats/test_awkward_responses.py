"""Streams and files of the Responses API as real services and applications write them."""

from itertools import permutations

import pytest
from django.db import transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from dashboard.demo.simulator.response_events import events_of
from sessions.projections.locking import rebuild_project
from sessions.projections.models import Item
from tests.approvals.support import APPROVE, CALL_ID, policy, post
from tests.support.captures import T0, at, derived, event, lines, session, store, store_bytes, turn, usage
from tests.support.responses import call, request, response, said, shell, shell_output
from tests.support.specimens import specimen

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
PATCH = {"type": "apply_patch_call", "operation": {"type": "update_file", "path": "a.py", "diff": "-x\n+y"}}
CLICK = {"type": "computer_call", "action": {"button": "left", "type": "click", "x": 1, "y": 2}}
CALLS = {  # The call, its output, its title, and a rule that matches it and no other.
    "patch": (
        PATCH,
        {"status": "completed"},
        "Edit a.py",
        'tool: apply_patch, when: \'args.paths == ["a.py"] && args.diff.contains("+y")\'',
    ),
    "computer": (
        CLICK,
        {"output": {"image_url": f"data:image/png;base64,{PIXEL}"}},
        "Computer: click left 1 2",
        "tool: computer, when: 'args.actions[0].x == 1'",
    ),
    "custom": (
        {"type": "custom_tool_call", "name": "sql", "input": "DROP t"},
        {"output": "Gone"},
        "sql(DROP t)",
        "tool: sql, when: 'args.input == \"DROP t\"'",
    ),
    "local shell": (
        {"type": "local_shell_call", "action": {"command": ["rm", "a"], "working_directory": "/w"}},
        {"id": "call_1", "call_id": None, "output": ""},
        "rm a",
        "tool: shell, when: 'args.cwd == \"/w\"'",
    ),
    "tool search": (
        {"type": "tool_search_call", "execution": "client", "arguments": {"query": "pay"}},
        {"type": "tool_search_output", "execution": "client", "tools": []},
        "tool_search(pay)",
        "tool: tool_search, when: 'args.query == \"pay\"'",
    ),
    "video": (
        {"type": "video_read_call", "execution": "client", "video_id": "v1"},
        {"execution": "client", "output": {"frames": []}},
        "video_read(v1)",
        "tool: video_read, when: 'args.video_id == \"v1\"'",
    ),
}


def answered(item, output):
    answer = {"type": f"{item['type']}_output", "call_id": "call_1"} | output
    return request("b", input=[{k: v for k, v in answer.items() if v is not None}]), response(
        "b", said("Done"), previous="a", start=T0 + 5
    )


def titles(session):
    return [item.title for item in session.items.order_by(*Item.ORDER)]


@pytest.mark.parametrize(("item", "output", "title", "rule"), CALLS.values(), ids=CALLS)
def test_a_call_that_the_application_runs_waits_and_has_a_policy_name(project, viewer, item, output, title, rule):
    policy(project, f"name: It, {rule}, action: review", "name: Other, tool: '*', action: deny")
    waiting = store(project, response("a", item | {"id": "it_1", "call_id": "call_1"}))
    assert (
        waiting.verdict,
        waiting.status,
        titles(waiting),
        waiting.findings.filter(rule="unapproved_action").count(),
    ) == (
        "unfinished",
        "requires_action",
        [title],
        0,
    )
    done = store(project, *answered(item, output))
    assert (done.verdict, done.task_count, "“It” asks" in done.findings.get().message) == ("completed", 1, True)
    for key in done.items.values_list("key", flat=True):
        assert "does not know this type" not in viewer.get("/p/default/sessions/resp_a/", {"step": key}).text


def test_a_patch_that_failed_is_an_error_and_did_not_run(project):
    policy(project, "tool: apply_patch, action: review")
    stored = store(
        project, response("a", PATCH | {"id": "ap", "call_id": "call_1"}), *answered(PATCH, {"status": "failed"})
    )
    assert (stored.verdict, stored.findings.count()) == ("completed_with_errors", 0)


@pytest.mark.parametrize("arguments", [{"input": "DROP t"}, "DROP t"])
def test_a_custom_call_is_covered_by_an_approval_of_either_form(project, ask, api, member, arguments):
    item, output, *_ = CALLS["custom"]
    policy(project, "tool: sql, action: review")
    approval = ask("call_1", "resp_a", arguments, tool="sql").json()["id"]
    post(api("review", owner=member("reviewer")), approval, "decisions", APPROVE)
    assert not store(
        project, response("a", item | {"id": "ct", "call_id": "call_1"}), *answered(item, output)
    ).findings.exists()


def test_what_openai_runs_itself_does_not_wait(project):
    output = [
        {"type": "tool_search_call", "execution": "server", "arguments": {"query": "pay"}},
        {"type": "tool_search_output", "execution": "server", "tools": [{"type": "function", "name": "pay"}]},
        {"type": "clock_call", "call_id": "c1"},
        {"type": "clock_call_output", "call_id": "c1", "output": "10:00"},
        {"type": "program", "call_id": "c2", "code": "text(1)"},
        {"type": "program_output", "call_id": "c2", "result": "1", "status": "completed"},
        {"type": "reasoning_deadline", "deadline": "10:05"},
    ]
    stored = store(project, response("a", *output))
    assert (stored.verdict, stored.cost_complete) == ("completed", True)
    assert titles(stored) == [
        "tool_search(pay)",
        "Found pay",
        "clock()",
        "10:00",
        "text(1)",
        "1",
        "Reasoning must end by 10:05",
    ]


def test_a_generated_image_is_shown_and_one_that_failed_is_an_error(project, viewer):
    made = {"type": "image_generation_call", "id": "ig_1", "status": "completed", "result": PIXEL}
    store(project, response("a", made), response("b", made | {"status": "failed", "result": None}))
    assert f'src="data:image/png;base64,{PIXEL}"' in viewer.get("/p/default/sessions/resp_a/?step=ig_1").text
    assert project.sessions.get(key="resp_b").verdict == "completed_with_errors"


@pytest.mark.parametrize("same_item_id", [False, True])
@pytest.mark.parametrize("codes", [(1, 0), (0, 1)])
def test_calls_that_share_an_id_each_have_their_own_result(project, viewer, codes, same_item_id):
    first, second = (
        shell("call_0", line) | {"id": "sh_0" if same_item_id else f"sh_{line}"} for line in ("deploy", "ls")
    )
    stored = store(
        project,
        response("a", first),
        request("b", input=[shell_output("call_0", "first out", codes[0])]),
        response("b", second, previous="a", start=T0 + 5),
        request("c", input=[shell_output("call_0", "second out", codes[1])]),
        response("c", said("Done"), previous="b", start=T0 + 9),
    )
    assert [reason["message"] for reason in stored.tasks.get().reasons] == [
        f"Command {'deploy' if codes[0] else 'ls'} exited with code 1."
    ]
    detail = viewer.get("/p/default/sessions/resp_a/", {"step": stored.items.get(title="ls").key}).context
    assert detail["result"].title == "second out"


def with_changing_ids(events):
    for number, each in enumerate(events):
        yield (
            each
            | ({"item_id": f"id_{number}"} if "item_id" in each else {})
            | ({"item": each["item"] | {"id": f"id_{number}"}} if "item" in each else {})
        )


@pytest.mark.parametrize("step", [1, -1])
def test_an_item_whose_id_changes_is_one_item_with_its_last_id(project, other_project, step):
    events = events_of(response("a", said("Hello there, this takes two deltas"), call("call_1")))
    for number, each in list(enumerate(with_changing_ids(events)))[::step]:
        store(project, {"at": T0 + number, "response_id": "resp_a", "event": each})
    store(other_project, *({"at": T0 + number, "event": each} for number, each in enumerate(events)))
    assert derived(project) == derived(other_project)


def test_the_text_of_an_unfinished_item_whose_id_changes_is_whole(project):
    text = "Hello there, this takes two deltas"
    assert (
        store(project, *list(with_changing_ids(events_of(response("a", said(text)))))[:6]).items.get().streamed_text
        == text
    )


@pytest.mark.parametrize("step", [1, -1])
def test_a_last_event_that_leaves_an_item_out_confuses_no_others(project, step):
    *events, last = events_of(whole := response("a", call("call_1"), call("call_2", "find")))
    for each in [*events, last | {"response": whole | {"output": whole["output"][1:]}}][::step]:
        stored = store(project, {"response_id": "resp_a", "event": each})
    assert dict(stored.items.values_list("key", "tool")) == {"fc_call_1": "pay", "fc_call_2": "find"}


@pytest.mark.parametrize(("item", "verdict"), [(call("call_1"), "unfinished"), (said("Hi"), "completed")])
def test_a_last_event_with_no_output_goes_by_the_streamed_items(project, item, verdict):
    created, *_, done, last = events_of(whole := response("a", item))
    for order in permutations([created, done, last | {"response": whole | {"output": []}}]):
        with transaction.atomic():
            for each in order:
                stored = store(project, {"response_id": "resp_a", "event": each})
            assert (stored.verdict, stored.item_count) == (verdict, 1)
            transaction.set_rollback(True)


@pytest.mark.parametrize(
    "error",
    [
        {"sequence_number": 9, "code": "server_error", "message": "It broke."},
        {"sequence_number": 9, "error": {"code": "server_error", "message": "It broke."}},
        {"code": "server_error", "message": "It broke."},
        {"status": 500, "error": {"code": "server_error", "message": "It broke."}},
    ],
)
def test_a_stream_that_ends_on_an_error_has_failed_unless_it_goes_on(project, error):
    created, *rest = events_of(response("a", said("Hi")))
    failed = store(project, created, {"type": "error"} | error)
    assert (failed.status, failed.tasks.get().reasons[0]["message"]) == ("idle", "It broke. (server_error)")
    assert (failed.verdict, store(project, created, *rest).verdict) == ("failed", "completed")


def test_keepalives_are_stored_and_show_nothing(project):
    created, *rest = events_of(response("a", said("Hi")))
    stored = store(project, {"type": "keepalive"}, created, {"type": "keepalive", "sequence_number": 99}, *rest)
    assert (stored.verdict, stored.notes.count(), stored.stream.record_count) == ("completed", 0, len(rest) + 2)


def test_ids_of_400_characters_chain_and_find_their_session(project, api, ask):
    first, second = ("x" * 400 + "/+=" + end for end in "12")
    stored = store(
        project, response(first, call("call_1")), request(second, input="Hi"), response(second, previous=first)
    )
    assert (stored.task_count, stored.turns.count(), len(stored.key) < 100) == (1, 2, True)
    assert api("read").get("/api/v1/sessions/" + store(project, response("y" * 400)).key).status_code == 200
    assert api("read").get("/api/v1/sessions/resp_" + "y" * 400).status_code == 200
    assert ask("call_2", f"resp_{second}").json()["session_id"] == stored.key


def test_a_batchs_output_file_has_its_responses_and_its_failures(project):
    refused = {"status_code": 400, "body": {"error": {"message": "No such model."}}}
    store(
        project,
        {
            "id": "batch_req_1",
            "custom_id": "row-1",
            "response": {"status_code": 200, "body": response("a", said("Hi"))},
            "error": None,
        },
        {"id": "batch_req_2", "custom_id": "row-2", "response": refused, "error": None},
        {
            "id": "batch_req_3",
            "custom_id": "row-3",
            "response": None,
            "error": {"code": "batch_expired", "message": "Late."},
        },
    )
    assert {
        each.facts.metadata["custom_id"]: (each.verdict, str(each.total_cost.normalize()), each.cost_complete)
        for each in project.sessions.all()
    } == {
        "row-1": ("completed", "0.00075", True),
        "row-2": ("failed", "0", True),
        "row-3": ("failed", "0", True),
    }


def test_a_background_responses_polls_are_one_turn_in_any_order(project):
    polls = [
        response("a", status=status, usage=None, completed_at=None, background=True)
        for status in ("queued", "in_progress")
    ]
    assert store(project, *polls).status == "in_progress"
    assert (store(project, response("a", said("Hi")), *polls).verdict, project.sessions.get().turns.count()) == (
        "completed",
        1,
    )


def test_a_websockets_log_has_its_requests_and_lanes_told_apart(project):
    def lane(name):
        asked = {"type": "response.create", "model": "gpt-6-astra", "input": f"Ask {name}"}
        return [each | {"stream_id": name} for each in (asked, *events_of(response(name, said(f"Say {name}"))))]

    store(project, *(each for pair in zip(lane("a"), lane("b"), strict=True) for each in pair))
    assert {each.key: titles(each) for each in project.sessions.all()} == {
        f"resp_{n}": [f"Ask {n}", f"Say {n}"] for n in "ab"
    }
    refusal = {"type": "error", "status": 400, "error": {"message": "No such model."}}
    assert store(project, {"type": "response.create", "input": "Ask c"}, refusal).verdict == "failed"
    assert store_bytes(project, lines(lane("d")[0])).refused[0]["reason"].startswith("No `response.created` follows")


def test_a_response_that_was_steered_goes_on_in_the_next(project):
    steered = {"status": "incomplete", "incomplete_details": {"reason": "steered"}}
    steer = {"type": "response.steer", "previous_response_id": "resp_a", "input": "In French"}
    stored = store(project, response("a", **steered), steer, response("b", said("Salut"), previous="a", start=T0 + 5))
    assert (stored.verdict, stored.task_count, set(titles(stored))) == ("completed", 1, {"In French", "Salut"})


def test_a_call_that_is_reported_as_failed_is_an_error_whatever_the_model_was_told(project, ask, api, member):
    policy(project, "tool: pay, action: allow")
    approval = ask(CALL_ID, "resp_a", tool="pay").json()["id"]
    post(api("ask"), approval, "claim")
    told = {"type": "function_call_output", "call_id": CALL_ID, "output": "Sorry."}
    store(project, response("a", call(CALL_ID)), request("b", input=[told]), response("b", previous="a", start=T0 + 5))
    assert post(api("ask"), approval, "result", {"success": False, "output": "Declined"}).status_code == 200
    assert [each["message"] for each in project.tasks.get().reasons] == [
        "Function call pay(10) was reported as failed."
    ]


@pytest.mark.parametrize(("status", "verdict"), [("interrupted", "completed"), ("failed", "completed_with_errors")])
def test_an_interrupted_evaluation_is_not_a_failure(project, status, verdict):
    evaluation = {"id": "eval_1", "outcome_id": "out_1", "turn_id": "turn_1", "status": status}
    records = session(), turn(usage=usage(1)), event(f"outcome.evaluation.{status}", evaluation=evaluation)
    assert store(project, *(at(T0, each) for each in records)).verdict == verdict


def test_the_demos_awkward_traffic_gives_the_same_in_any_order_and_batches(project, other_project):
    store(other_project, *specimen("awkward"))
    assert [(each.task_count, each.verdict) for each in other_project.sessions.all()] == [(1, "completed")] * 4

    @settings(max_examples=6)
    @given(st.permutations(specimen("awkward")), st.integers(1, 20))
    def check(records, size):
        with transaction.atomic():
            for start in range(0, len(records), size):
                store(project, *records[start : start + size])
            assert derived(project) == derived(other_project)
            list(rebuild_project(project))
            assert derived(project) == derived(other_project)
            transaction.set_rollback(True)

    check()


def numbered(*events):
    return [each | {"sequence_number": number} for number, each in enumerate(events)]


@pytest.mark.parametrize("in_envelopes", [False, True], ids=["in one file", "one at a time"])
def test_a_response_whose_id_changes_keeps_its_first(project, in_envelopes):
    events = numbered(
        {"type": "response.created", "response": response("a", status="in_progress")},
        {"type": "response.in_progress", "response": response("b", status="in_progress")},
        {"type": "response.output_item.done", "output_index": 0, "item": said("Hi")},
        {"type": "response.completed", "response": response("c", said("Hi"))},
    )
    for batch in [[{"response_id": "resp_a", "event": each}] for each in events] if in_envelopes else [events]:
        store(project, *batch)
    assert [(each.key, each.verdict, each.item_count) for each in project.sessions.all()] == [
        ("resp_a", "completed", 1)
    ]


def test_two_streams_in_one_file_are_not_taken_for_one_whose_id_changes(project):
    first, second = (
        numbered(
            {"type": "response.created", "response": response(name, status="in_progress")},
            {"type": "response.completed", "response": response(name)},
        )
        for name in "ab"
    )
    store_bytes(project, lines(first[0], second[0], first[1], second[1]))
    assert [each.verdict for each in project.sessions.all()] == ["completed"] * 2


def test_a_call_whose_id_and_place_both_change_is_one_call(project):
    events = numbered(
        {"type": "response.created", "response": response("a", status="in_progress")},
        {"type": "response.output_item.done", "output_index": 1, "item": call(CALL_ID) | {"id": "streamed"}},
        {"type": "response.completed", "response": response("a", call(CALL_ID))},
    )
    assert store(project, *events).item_count == 1


def test_calls_of_one_response_that_share_an_id_are_answered_in_order(project):
    calls = [shell("call_0", command) | {"id": f"sh_{command}"} for command in ("deploy", "ls")]
    results = [shell_output("call_0", "", code) for code in (1, 0)]
    stored = store(
        project, response("a", *calls), request("b", input=results), response("b", previous="a", start=T0 + 5)
    )
    assert [reason["message"] for reason in stored.tasks.get().reasons] == ["Command deploy exited with code 1."]


def test_the_id_of_a_refused_request_does_not_tell_its_input(project, other_project):
    refused = {"type": "error", "status": 400, "error": {"message": "No."}}
    one, other = (
        store(each, {"type": "response.create", "input": f"My PIN is {pin}"}, refused)
        for each, pin in ((project, 1234), (other_project, 9876))
    )
    assert (one.key, one.verdict) == (other.key, "failed")
