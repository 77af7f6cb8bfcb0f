"""Applications that keep the history themselves, and name no previous response."""

import json
from itertools import permutations

import pytest
from django.db import transaction

from dashboard.operations.erasure import apply_inherited_erasures, erase_session
from dashboard.operations.integrity import verify_project
from sessions.formats.base import Role
from sessions.ingest import joining
from sessions.ingest.upgrading import upgrade_sessions
from sessions.projections.locking import rebuild_project
from tests.approvals.support import APPROVE, policy, post, status, together
from tests.support.captures import T0, derived, lines, store, store_bytes
from tests.support.responses import call, output, request, response, said

RANDOM = "Vq3mXr8ZkT1bNw6LhJd04sYe"


def loop(name="", *, issued=False, question="Pay Ann", resend=lambda history: history, call_id=None):
    """Three exchanges, each a request and its response. Its ids are counters unless they are `issued`."""
    history, exchanges = [{"role": "user", "content": question}], []
    for n in range(3):
        id = f"{name}{n}{RANDOM}" if issued else str(n)
        item = (
            call(call_id or f"call_{id}", ("find", "pay")[n]) | {"id": f"fc_{id}"}
            if n < 2
            else said("Paid") | {"id": f"msg_{id}"}
        )
        # The same second for all, as in a quick loop, and ids that sort the wrong way.
        key = f"{name}{'cba'[n]}"
        exchanges.append(
            [request(key, input=resend(history) if n else history, store=False), response(key, item, start=T0)]
        )
        history = [*history, item, {"type": "function_call_output", "call_id": item.get("call_id"), "output": "Done"}]
    return exchanges


def flat(exchanges):
    return [record for exchange in exchanges for record in exchange]


def without(*names):
    return lambda history: [{name: value for name, value in item.items() if name not in names} for item in history]


def sessions(project):
    return {each.key: (each.task_count, each.turns.count()) for each in project.sessions.all()}


@pytest.mark.parametrize("issued", [True, False], ids=["by ids", "by content"])
def test_a_loop_is_one_task_with_its_finding_in_any_order_and_after_a_rebuild(project, issued):
    policy(project, "tool: pay, action: review")
    orders = [flat(order) for order in permutations(loop(issued=issued))] + [flat(loop(issued=issued))[::-1]]
    for order in orders:
        with transaction.atomic():
            for record in order:
                store(project, record)
            assert sessions(project) == {"resp_c": (1, 3)}
            session = project.sessions.get()
            assert (session.verdict, session.title, session.status) == ("completed", "Pay Ann", "idle")
            assert [each.message[:18] for each in session.findings.all()] == ["pay ran unapproved"]
            before = derived(project)
            list(rebuild_project(project))
            assert (derived(project), store_bytes(project, lines(*order)).stored) == (before, 0)
            assert verify_project(project).fault == ""
            transaction.set_rollback(True)


@pytest.mark.parametrize(
    ("issued", "resend"),
    [
        (True, without("id", "status")),
        (True, lambda history: history[-2:]),
        (True, lambda history: [history[0], {"type": "item_reference", "id": history[-2]["id"]}, history[-1]]),
        (True, lambda history: history[-1:]),
        (False, without("id", "status")),
        (True, lambda history: [{"role": "developer", "content": f"It is step {len(history)}."}, *history]),
        (False, lambda history: json.loads(json.dumps(history).replace('\\": 10', '\\":10'))),
    ],
    ids=[
        "no ids",
        "a window",
        "references",
        "only results",
        "content, no ids",
        "new instructions",
        "arguments respaced",
    ],
)
def test_a_history_is_known_however_it_is_passed_back(project, issued, resend):
    store(project, *flat(loop(issued=issued, resend=resend)))
    assert sessions(project) == {"resp_c": (1, 3)}


def test_a_chat_that_passes_back_only_the_text_is_one_session_of_two_tasks(project):
    history = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Hello"},
        {"role": "user", "content": "Bye"},
    ]
    store(project, request("a", input="Hi"), response("a", said("Hello")))
    store(project, request("b", input=history), response("b", said("Bye"), start=T0 + 5))
    assert sessions(project) == {"resp_a": (2, 2)}


def test_a_compacted_context_continues_its_session(project):
    compaction = {"type": "compaction", "encrypted_content": "gAAAAA" + RANDOM * 2}
    store(project, response("a", compaction | {"id": "cmp_1"}))
    store(project, request("b", input=[compaction, {"role": "user", "content": "Go on"}]), response("b", start=T0 + 5))
    assert sessions(project) == {"resp_a": (2, 2)}


def test_loops_that_differ_only_in_their_question_or_their_ids_stay_apart(project, other_project):
    store(project, *flat(loop("x")), *flat(loop("y", question="Pay Bob")))
    store(other_project, *flat(loop("x", issued=True)), *flat(loop("y", issued=True)))
    assert sessions(project) == sessions(other_project) == {"resp_xc": (1, 3), "resp_yc": (1, 3)}


def test_the_same_question_alone_joins_nothing(project):
    store(project, *loop("x")[0], *loop("y")[0])
    assert len(sessions(project)) == 2


def test_a_history_that_two_responses_could_have_made_joins_neither(project):
    store(project, *loop("x")[0], *loop("y")[0], *loop("x")[1])
    assert len(sessions(project)) == 3


HI, HELLO = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}
RULES = [{"role": "developer", "content": f"The customer is {name}."} for name in ("Ann", "Bob")]


@pytest.mark.parametrize(
    ("first", "second", "seconds_later"),
    [
        ({"input": [HI]}, {"input": [HI, HELLO | {"id": f"msg_{RANDOM}"}, HI]}, 5),
        ({"input": [HI], "safety_identifier": "ann"}, {"input": [HI, HELLO, HI], "safety_identifier": "bob"}, 5),
        ({"input": [HI], "user": "ann"}, {"input": [HI, HELLO, HI], "user": "bob"}, 5),
        ({"input": [RULES[0], HI]}, {"input": [RULES[1], HI, HELLO, HI]}, 5),
        ({"input": []}, {"input": [HELLO, HI]}, 5),
        ({"input": [HI]}, {"input": [HI, HELLO, HI]}, -5),
    ],
    ids=["another response's id", "another end user", "another user", "other instructions", "no input", "earlier"],
)
def test_the_same_words_in_someone_elses_chat_join_nothing(project, first, second, seconds_later):
    store(project, request("a", **first), response("a", said("Hello")))
    store(project, request("b", **second), response("b", said("Bye"), start=T0 + seconds_later))
    assert len(sessions(project)) == 2


@pytest.mark.parametrize("prefix", ["gen-", "chatcmpl-", "x" * 400])
def test_a_loop_is_one_session_whatever_its_responses_ids_look_like(project, prefix):
    for exchange in json.loads(json.dumps(loop(issued=True)).replace('"resp_', f'"{prefix}')):
        store(project, *exchange)
    assert list(sessions(project).values()) == [(1, 3)]


@pytest.mark.parametrize("then", [[], [said("Both are under way")]], ids=["", "and a message"])
def test_parallel_calls_that_are_each_followed_by_their_result_are_all_answered(project, then):
    policy(project, "tool: pay, action: review")
    calls = [call(f"call_{name}{RANDOM}", name) for name in ("pay", "find")]
    history = [HI, *(item for each in calls for item in (each, output(each["call_id"]))), *then]
    records = request("a", input=[HI]), response("a", *calls, *then), request("b", input=history)
    for order in permutations([records[:2], records[2:], [response("b", said("Paid"), start=T0 + 5)]]):
        with transaction.atomic():
            for each in order:
                session = store(project, *each)
            assert (session.verdict, session.items.filter(kind="result").count()) == ("completed", 2)
            assert [each.message[:18] for each in session.findings.all()] == ["pay ran unapproved"]
            before = derived(project)
            list(rebuild_project(project))
            assert derived(project) == before
            transaction.set_rollback(True)


def test_a_call_id_that_every_response_uses_is_answered_by_the_next_request_in_any_order(project):
    policy(project, "tool: pay, action: review")
    for order in permutations(loop(call_id="call_0")):
        with transaction.atomic():
            for exchange in order:
                session = store(project, *exchange)
            assert (session.verdict, [each.item_key for each in session.findings.all()]) == ("completed", ["fc_1"])
            transaction.set_rollback(True)


def test_a_stream_whose_last_event_has_no_output_is_still_continued(project):
    first, second, _ = loop()
    events = [
        {"type": "response.created", "response": response("c", status="in_progress")},
        {"type": "response.output_item.done", "output_index": 0, "item": first[1]["output"][0]},
        {"type": "response.completed", "response": response("c")},
    ]
    store(project, first[0], *(event | {"sequence_number": number} for number, event in enumerate(events)), *second)
    assert sessions(project) == {"resp_c": (1, 2)}


def test_a_session_says_when_a_join_on_content_kept_it_from_inheriting_an_erasure(project):
    erase_session(store(project, response("first")), "Asked to", by="a test")
    store(project, request("a", input="Hi"), response("a", said("Hello"), previous="second"))
    kept = store(project, request("b", input=[HI, HELLO, HI]), response("b", start=T0 + 5))
    store_bytes(project, lines(response("second", previous="first")))
    apply_inherited_erasures()
    [notice] = kept.notes.filter(kind="notice")
    assert ("continues an erased one" in notice.facts.message, kept.items.filter(title="Hello").count()) == (True, 1)


def test_another_projects_response_is_never_continued(project, other_project):
    store(other_project, *loop(issued=True)[0])
    assert store(project, *loop(issued=True)[1]).key == "resp_b"


@pytest.mark.parametrize("issued", [True, False])
def test_named_sessions_stay_apart_and_one_name_makes_one_task(project, other_project, issued):
    for number, exchange in enumerate(loop(issued=issued)):
        store(project, *({"session_id": f"fork{number}", "event": each} for each in exchange))
        store(other_project, *({"session_id": "ticket", "event": each} for each in exchange))
    assert (len(sessions(project)), sessions(other_project)) == (3, {"ticket": (1, 3)})


@pytest.mark.parametrize(("issued", "kept"), [(True, []), (False, ["resp_b"])], ids=["by ids", "by content"])
def test_an_erasure_passes_across_ids_and_not_across_content(project, issued, kept):
    first, *rest = loop(issued=issued)
    erase_session(store(project, *first), "Asked to", by="a test")
    store_bytes(project, lines(*first, *flat(rest)))
    apply_inherited_erasures()
    assert [each.key for each in project.sessions.filter(erased_at=None)] == kept
    left = project.response_marks.filter(response_id="resp_c").values_list("role", flat=True)
    assert set(left) <= {Role.GIVES_ID}


@pytest.mark.parametrize("asked_first", [True, False], ids=["asked before its capture", "asked after"])
def test_each_response_has_its_own_approval_of_a_repeated_id(project, ask, api, member, asked_first):
    policy(project, "tool: '*', action: review")
    reviewer, exchanges = api("review", owner=member("reviewer")), loop(call_id="call_0")
    for name, tool, exchange in zip(("resp_c", "resp_b"), ("find", "pay"), exchanges, strict=False):
        if not asked_first:
            store(project, *exchange)
        approval = ask("call_0", name, tool=tool).json()["id"]
        store(project, *exchange)
        assert status(approval) == "pending"
        post(reviewer, approval, "decisions", APPROVE)
        assert post(api("ask"), approval, "claim").status_code == 200
        assert ask("call_0", name, tool=tool).json()["id"] == approval
    store(project, *exchanges[2])
    assert (sessions(project), project.findings.count(), verify_project(project).fault) == ({"resp_c": (1, 3)}, 0, "")


def test_an_approval_does_not_pass_across_content(project, ask, api, member):
    policy(project, "tool: pay, action: review")
    first, *rest = loop()
    store(project, *first)
    approval = ask("call_1", "resp_c", tool="pay").json()["id"]
    post(api("review", owner=member("reviewer")), approval, "decisions", APPROVE)
    store(project, *rest[0])
    assert ask("call_1", "resp_b", tool="pay").json()["status"] == "pending"
    store(project, *rest[1])
    assert project.findings.get().item_key == "fc_1"


def test_an_upgrade_joins_what_was_stored_apart(project, monkeypatch):
    span = {"object": "trace.span", "id": "span_1", "trace_id": "trace_1", "span_data": {"type": "agent"}}
    with monkeypatch.context() as patch:
        patch.setattr(joining, "find_continuations", lambda *_: [])
        store(
            project,
            *flat(loop()),
            *(
                {"session_id": "trace_1", "event": each}
                for each in (span, {"object": "trace", "id": "trace_1", "group_id": "desk"})
            ),
        )
    assert len(sessions(project)) == 4
    project.streams.filter(session__isnull=False).update(unprojected_from=0)
    list(upgrade_sessions())
    assert (sessions(project), verify_project(project).fault) == ({"resp_c": (1, 3), "desk": (1, 1)}, "")


@pytest.mark.django_db(transaction=True)
def test_parallel_writers_end_with_one_session(project):
    together(*(lambda each=each: store_bytes(project, lines(each)) for each in flat(loop(issued=True))))
    assert (sessions(project), verify_project(project).fault) == ({"resp_c": (1, 3)}, "")


def test_a_conversations_responses_of_one_second_are_ordered_by_the_calls_that_they_answer(project):
    for asked, reply in loop(issued=True, resend=lambda history: history[-1:]):
        asked["request"]["conversation"] = "conv_1"
        session = store(project, asked, reply | {"conversation": {"id": "conv_1"}})
    assert (session.key, session.task_count, session.verdict) == ("conv_1", 1, "completed")
