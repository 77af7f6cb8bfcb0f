import re
from decimal import Decimal
from itertools import permutations

import pytest
from django.db import transaction

from dashboard.operations.erasure import apply_inherited_erasures, erase_session
from dashboard.operations.holds import set_hold
from dashboard.operations.integrity import verify_project
from sessions.projections.locking import rebuild_project
from tests.approvals.support import APPROVE, CALL_ID, policy, post, together
from tests.support.captures import T0, derived, lines, store, store_bytes, usage
from tests.support.responses import call, request, response, said, shell, shell_output
from tests.support.traces_left import tables_holding

CHAIN = [
    response("a", said("Hello")),
    response("b", call("call_1"), previous="a", start=T0 + 5),
    response("c", call(CALL_ID), previous="b", start=T0 + 5),
    response("d", said("Paid"), previous="c", start=T0 + 9),
]


def tasks(session):
    return {task.key: (task.turn_count, task.verdict) for task in session.tasks.all()}


def test_a_chain_is_one_session_with_the_same_tasks_in_any_order_and_after_a_rebuild(project):
    seen = []
    for order in permutations(CHAIN):
        with transaction.atomic():
            for each in order:
                store(project, each)
            seen.append(derived(project))
            assert tasks(project.sessions.get(key="resp_a")) == {"resp_a": (1, "completed"), "resp_b": (3, "completed")}
            if len(seen) % 6 == 0:
                list(rebuild_project(project))
                assert (derived(project), store_bytes(project, lines(*CHAIN)).stored) == (seen[0], 0)
                assert verify_project(project).fault == ""
            transaction.set_rollback(True)
    assert all(each == seen[0] for each in seen)


def test_a_session_answers_to_every_responses_id_and_shows_its_joined_records(project, api, viewer):
    for each in (CHAIN[3], CHAIN[0], CHAIN[1], CHAIN[2]):
        store(project, each)
    assert {api("read").get(f"/api/v1/sessions/{each['id']}").json()["id"] for each in CHAIN} == {"resp_a"}
    raw = re.search('href="([^"]+)">Raw record', viewer.get("/p/default/sessions/resp_d/?step=msg_Paid").text)[1]
    assert "resp_d" in viewer.get(raw).text
    for tab in ("", "timeline/", "log/", "costs/", "setup/"):
        assert viewer.get(f"/p/default/sessions/resp_c/{tab}").status_code == 200


def test_a_task_waits_until_a_later_response_follows_and_a_missing_predecessor_is_said(project, viewer):
    assert tasks(store(project, CHAIN[1])) == {"resp_b": (1, "unfinished")}
    assert "continues a response that is not in the capture" in viewer.get("/p/default/sessions/resp_b/").text


def test_a_conversation_and_an_envelopes_session_join_what_the_responses_do_not(project):
    store(project, response("y", said("Done"), start=T0 + 5, conversation={"id": "conv_1"}))
    assert tasks(store(project, response("x", call("call_1"), conversation={"id": "conv_1"}))) == {
        "resp_x": (2, "completed")
    }
    store(project, response("z", start=T0 + 9))
    named = store(
        project, *({"session_id": "ticket-7", "event": each} for each in (response("z", start=T0 + 9), request("x")))
    )
    assert (project.sessions.get().key, named.task_count) == ("ticket-7", 2)


def test_events_follow_the_response_that_was_created_before_them(project):
    def stream(name):
        created = {
            "type": "response.created",
            "sequence_number": 0,
            "response": response(name, status="in_progress", usage=None),
        }
        return created, {
            "type": "response.output_text.delta",
            "sequence_number": 1,
            "item_id": f"msg_{name}",
            "delta": name,
        }

    assert store_bytes(project, lines(stream("a")[1])).refused[0]["reason"].startswith("The event follows no")
    store(project, *stream("a"), *stream("b"))
    assert store_bytes(project, lines({"response_id": "resp_a", "event": stream("a")[1]})).duplicates == 1
    assert {key: [item["id"] for item in each["items"]] for key, each in derived(project).items()} == {
        "resp_a": ["msg_a"],
        "resp_b": ["msg_b"],
    }


def test_a_local_commands_exit_comes_with_the_next_request_and_history_is_not_repeated(project, viewer):
    first, second = response("a", shell("call_1", "make")), response("b", said("It failed"), previous="a", start=T0 + 5)
    history = [{"role": "user", "content": "Build it"}, shell("call_1", "make"), shell_output("call_1", "no rule", 2)]
    stored = store(project, request("a", input="Build it"), first, request("b", input=history), second)
    assert (stored.title, stored.item_count, tasks(stored)) == ("Build it", 4, {"resp_a": (2, "completed_with_errors")})
    assert all(
        words in viewer.get("/p/default/sessions/resp_a/?step=sh_call_1").text
        for words in ("no rule", "exited with code 2")
    )


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({"status": "incomplete"}, "completed_with_errors"),
        ({"status": "failed"}, "failed"),
        ({"status": "cancelled"}, "cancelled"),
    ],
)
def test_a_task_ends_as_its_last_response_does(project, fields, verdict):
    assert store(project, CHAIN[1], CHAIN[2] | fields).verdict == verdict


def test_each_response_is_priced_as_one_request(project):
    written = usage(10_000) | {
        "input_tokens_details": {
            "cached_tokens": 1000,
            "cache_write_tokens": 4000,
            "cache_write_tokens_details": {"ttl_12h_tokens": 1000},
        }
    }
    records = [
        response("writes", usage=written),
        response("long", counts=(300_000, 0, 1000)),
        response("flex", counts=(1000, 0, 0), service_tier="flex"),
        response("short", call("call_1"), counts=(200_000, 0, 0)),
        response("short_too", previous="short", counts=(200_000, 0, 0)),
        response("searched", {"type": "file_search_call", "id": "fs", "status": "completed"}, counts=(0, 0, 0)),
    ]
    store(project, *records)
    costs = {each.key: (each.total_cost, each.high_cost) for each in project.sessions.all()}
    expected = {"writes": "0.1135", "long": "6.075", "flex": "0.005", "short": "4", "searched": "0.0025"}
    assert costs == {f"resp_{name}": (Decimal(usd),) * 2 for name, usd in expected.items()}


@pytest.mark.parametrize("step", [1, -1])
def test_a_container_is_charged_once_by_its_id_and_memory_however_many_reuse_it(project, viewer, step):
    tools = [{"type": "shell", "environment": {"type": "container_auto", "memory_limit": "4g"}}]
    records = [request("a", tools=tools)]
    for number, name in enumerate("abc"):
        ran = shell(name, "ls", "cntr_1"), shell_output(name, "")
        records.append(response(name, *ran, start=T0 + 1000 * number, seconds=130, counts=(0, 0, 0)))
    for each in records[::step]:
        store(project, each)
    assert list(project.sessions.order_by("key").values_list("container_minutes", "total_cost")) == [
        (5, Decimal("0.03")),
        (0, 0),
        (2, Decimal("0.012")),
    ]
    assert "reuses container cntr_1" in viewer.get("/p/default/sessions/resp_b/costs/").text
    erase_session(project.sessions.get(key="resp_a"), "Asked to", by="a test")
    list(rebuild_project(project))
    assert list(project.sessions.order_by("key").values_list("container_minutes", flat=True)) == [5, 0, 2]


def test_a_compaction_is_unpriced_until_its_session_names_a_model_and_is_charted(project, viewer):
    compacted = {"type": "compaction", "id": "cmp_1", "encrypted_content": "gAAAAAB"}
    explicit = {
        "id": "resp_c",
        "object": "response.compaction",
        "created_at": T0 + 5,
        "output": [said("Kept"), compacted],
        "usage": usage(1000),
    }
    assert not store(project, explicit).cost_complete
    together_now = (explicit, response("a", compacted | {"id": "cmp_0"}, counts=(0, 0, 0)))
    stored = store(project, *({"session_id": "ticket-7", "event": each} for each in together_now))
    assert (stored.total_cost, stored.cost_complete, stored.item_count) == (Decimal("0.01"), True, 2)
    assert [task.display_title for task in stored.tasks.order_by("key")] == [
        "Task …resp_a",
        "Compaction of the context",
    ]
    assert stored.display_title == "Untitled session"
    chart = viewer.get("/p/default/sessions/ticket-7/costs/").context["context_size"]
    assert [(trace["name"], trace["y"]) for trace in chart.traces] == [
        ("Compacted in the stream", [0]),
        ("Explicit compaction", [1000]),
    ]


def test_a_call_is_one_request_under_any_of_its_sessions_ids(project, ask, api, member):
    policy(project, "tool: '*', action: review")
    approval = ask(CALL_ID, "resp_c", tool="pay").json()["id"]
    assert ask(CALL_ID, "resp_a", tool="pay").json()["id"] == approval
    for each in CHAIN[2::-1]:
        store(project, each)
    post(api("review", owner=member("reviewer")), approval, "decisions", APPROVE)
    assert post(api("ask"), approval, "claim").json()["session_id"] == "resp_a"
    outputs = [{"type": "function_call_output", "call_id": id, "output": "paid"} for id in ("call_1", CALL_ID)]
    store(project, request("c", input=outputs[:1]), request("d", input=outputs[1:]), CHAIN[3])
    assert [each.item_key for each in project.findings.filter(rule="unapproved_action")] == ["fc_call_1"]
    assert verify_project(project).fault == ""


def test_joined_sessions_inherit_a_hold_and_are_erased_as_one(project):
    set_hold(store(project, CHAIN[3]), "Case 12", held=True, by="a test")
    joined = store(project, *CHAIN[:3])
    assert (joined.key, joined.held) == ("resp_a", True)
    set_hold(joined, "Case closed", held=False, by="a test")
    cost = joined.total_cost
    erase_session(joined, "Asked to", by="a test")
    list(rebuild_project(project))
    assert store_bytes(project, lines(*CHAIN, response("e", said("Paid"), previous="d"))).stored == 0
    assert (tables_holding("msg_Paid"), project.sessions.get().total_cost, verify_project(project).fault) == (
        set(),
        cost,
        "",
    )


def test_a_session_that_turns_out_to_continue_an_erased_one_is_erased_too(project):
    erase_session(store(project, CHAIN[0]), "Asked to", by="a test")
    store(project, CHAIN[3])
    assert store_bytes(project, lines(CHAIN[1], CHAIN[2])).stored == 0
    apply_inherited_erasures()
    assert (tables_holding("msg_Paid"), verify_project(project).fault) == (set(), "")


@pytest.mark.django_db(transaction=True)
def test_parallel_writers_of_one_chain_end_with_one_session(project):
    chain = [response(f"{n:02}", previous=f"{n - 1:02}" if n else None, start=T0 + n) for n in range(12)]
    together(*(lambda each=each: store_bytes(project, lines(each)) for each in chain))
    assert (project.sessions.get().task_count, verify_project(project).fault) == (12, "")


def test_a_long_chain_in_reverse_is_joined_once(project):
    chain = [response(f"{n:03}", previous=f"{n - 1:03}" if n else None, start=T0 + n) for n in range(120)]
    assert store(project, *chain[::-1]).task_count == 120
    assert project.streams.filter(name__contains="resp_").count() == 1


@pytest.mark.parametrize("step", [1, -1])
def test_a_chain_with_two_names_takes_the_same_one_in_any_order(project, step):
    for name, each in [("zulu", CHAIN[0]), ("alpha", CHAIN[1])][::step]:
        store(project, {"session_id": name, "event": each})
    assert project.sessions.get().key == "alpha"


@pytest.mark.parametrize("step", [1, -1])
def test_a_requests_items_come_just_before_its_responses(project, step):
    first, second = response("a", shell("call_1", "make")), response("b", said("Built"), previous="a", start=T0 + 5)
    for each in [request("a", input="Go"), first, request("b", input=[shell_output("call_1", "")]), second][::step]:
        store(project, each)
    keys = [item["id"] for item in derived(project)["resp_a"]["items"]]
    assert keys == ["resp_a/input_0", "sh_call_1", "resp_b/input_0", "msg_Built"]


def test_a_cost_is_incomplete_while_a_response_has_only_its_request(project):
    assert not store(project, CHAIN[1], request("c", previous_response_id="resp_b")).cost_complete


def test_a_containers_time_counts_when_it_falls_between_another_tasks_responses(project):
    def ran(name, start, *more, **fields):
        output = shell(name, "ls", "cntr_1"), shell_output(name, ""), *more
        return response(name, *output, start=T0 + start, seconds=300, **fields)

    store(project, ran("a", 0, call("call_1")), ran("b", 900, previous="a"), ran("other", 400))
    assert list(project.sessions.order_by("key").values_list("container_minutes", flat=True)) == [10, 5]


@pytest.mark.parametrize("code", [0.0, "0", None])
def test_a_command_has_not_failed_however_its_success_is_written(project, code):
    ran = shell("call_1", "ls", "cntr_1"), shell_output("call_1", "", code)
    assert store(project, response("a", *ran)).verdict == "completed"


def test_an_event_says_how_its_response_stands_when_the_response_does_not(project):
    created = {"type": "response.created", "sequence_number": 0, "response": {"id": "resp_a", "created_at": T0}}
    assert store(project, created).verdict == "unfinished"


@pytest.mark.parametrize("released_in", ["alpha", "zulu"])
def test_a_call_released_under_one_name_is_not_released_under_another_after_a_join(
    project, ask, api, member, released_in
):
    policy(project, "tool: '*', action: review")
    reviewer, approvals = api("review", owner=member("reviewer")), {}
    for name in ("alpha", "zulu"):
        approvals[name] = ask("call_1", name, tool="pay").json()["id"]
        post(reviewer, approvals[name], "decisions", APPROVE)
    assert post(api("ask"), approvals.pop(released_in), "claim").status_code == 200
    store(project, *({"session_id": name, "event": CHAIN[1]} for name in ("alpha", "zulu")))
    assert post(api("ask"), *approvals.values(), "claim").status_code == 409


def test_a_response_that_does_not_say_when_it_ended_shows_no_duration(project, viewer):
    store(project, response("a", said("Hello"), completed_at=None))
    assert not re.search(r"\b0 s\b", viewer.get("/p/default/sessions/resp_a/?task=resp_a").text)


def test_a_rate_is_shown_with_its_cents_and_any_further_digits(project, viewer):
    store(project, response("a", model="gpt-5", counts=(100, 50, 10)))
    shown = viewer.get("/p/default/sessions/resp_a/costs/").text
    assert sorted(re.findall(r"× (\S+) per million", shown)) == ["$0.125", "$1.25", "$10.00"]


def test_cited_files_are_listed_without_the_agents_apis_archive(project, viewer):
    cited = said("Done")
    cited["content"][0]["annotations"] = [{"type": "container_file_citation", "file_id": "cf_1", "filename": "a.csv"}]
    store(project, response("a", cited))
    shown = viewer.get("/p/default/sessions/resp_a/setup/").text
    assert ("/mnt/data/a.csv" in shown, "Not archived" in shown, "/v1/agents" in shown) == (True, False, False)


def test_a_search_is_titled_by_its_query_without_its_sources(project):
    action = {"type": "search", "query": "tides", "sources": [{"type": "url", "url": "https://example.com"}]}
    stored = store(project, response("a", {"type": "web_search_call", "id": "ws_1", "action": action}))
    assert stored.items.get().title == "tides"


def test_token_counts_written_as_text_are_warned_of(project):
    report = store_bytes(project, lines(response("a", usage={"input_tokens": "100", "output_tokens": "10"})))
    assert list(report.warnings) == ["Some token counts are text, not numbers, so their cost is unknown."]
