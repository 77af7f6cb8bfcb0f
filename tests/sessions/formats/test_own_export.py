"""What the Agents SDK itself exports, with no client: from Python as it runs, and from JavaScript as recorded."""

import json
from decimal import Decimal
from functools import cache
from pathlib import Path
from random import Random

import pytest

from sessions.projections.locking import rebuild_project
from sessions.projections.models import Item
from tests.approvals.support import APPROVE, CALL_ID, DENY, policy, post
from tests.support.captures import derived, store
from tests.support.sdk_runs import RUNS, exported_by

REQUEST = Decimal("0.00575")  # 1,000 tokens of input, 1,000 cached and 200 of output, on gpt-5.4.
EXPECTED = {  # The verdict, and how many requests were answered.
    "responses-approved": ("completed", 2),
    "responses-rejected": ("completed", 2),
    "responses-waiting": ("unfinished", 1),
    "responses-error": ("failed", 0),
    "chat-approved": ("completed", 2),
    "chat-streamed": ("completed_with_errors", 2),
    "chat-cut-short": ("completed_with_errors", 1),
    "chat-handoff": ("completed", 2),
    "chat-nested": ("completed", 3),
    "chat-max-turns": ("failed", 3),
    "chat-guardrail": ("failed", 1),
}
# Nothing in the export tells these from a run that went well.
UNSEEN = {("python", "chat-cut-short"), ("javascript", "responses-waiting")}
languages = pytest.mark.parametrize("language", ["python", "javascript"])


@cache
def export(language, name):
    if language == "python":
        return exported_by(name)
    records = list(map(json.loads, (Path(__file__).parent / "recordings/javascript.jsonl").read_text().splitlines()))
    [trace] = [each for each in records if each.get("group_id") == name]
    return [trace, *(each for each in records if each.get("trace_id") == trace["id"])]


def steps(session):
    return [(item.kind, item.title) for item in session.items.order_by(*Item.ORDER)]


@languages
@pytest.mark.parametrize("name", RUNS)
def test_a_run_has_its_group_verdict_and_cost_in_any_order(project, other_project, language, name):
    verdict, requests = EXPECTED[name]
    session = store(project, *export(language, name))
    assert (session.key, session.agent, session.task_count) == (name, "Support", 1)
    assert session.verdict == ("completed" if (language, name) in UNSEEN else verdict)
    assert (session.input_tokens or 0, session.cached_tokens or 0) == (2000 * requests, 1000 * requests)
    # A response's span does not name its model.
    assert (session.total_cost, session.cost_complete) == ((REQUEST * requests, True) if "chat" in name else (0, False))
    for record in Random(name).sample(export(language, name), len(export(language, name))):
        store(other_project, record)
    assert derived(other_project) == (whole := derived(project))
    list(rebuild_project(other_project))
    assert derived(other_project) == whole


@languages
def test_a_traces_metadata_can_name_the_model(project, language):
    trace, *spans = export(language, "responses-approved")
    session = store(project, trace | {"metadata": {"model": "gpt-5.4"}}, *spans)
    assert (session.total_cost, session.cost_complete, session.model) == (2 * REQUEST, False, "gpt-5.4")


@languages
def test_work_is_under_the_agent_that_did_it(project, language):
    session = store(project, *export(language, "chat-nested"))
    agents = {each.key: each for each in session.subagents.all()}
    assert {each.name: each.parent_key and agents[each.parent_key].name for each in agents.values()} == {
        "Support": "",
        "Expert": "Support",
    }
    assert session.title == "Refund order 1042"
    assert {item.title: agents[item.turn.subagent_key].name for item in session.items.exclude(kind="result")} == {
        "Refund order 1042": "Support",
        "ask_expert(May I?)": "Support",
        "May I?": "Expert",
        "Yes.": "Expert",
        "Your refund is on its way.": "Support",
    }


@languages
def test_streamed_chat_output_is_read(project, language):
    session = store(project, *export(language, "chat-streamed"))
    assert [kind for kind, _ in steps(session)] == ["user", "function", "result", "message"]
    assert steps(session)[-1] == ("message", "Your refund is on its way.")


@languages
@pytest.mark.parametrize(
    ("decision", "order", "findings"),
    [(APPROVE, 1042, 0), (APPROVE, 7, 1), (None, 1042, 1)],
    ids=["approved", "another", "never"],
)
@pytest.mark.parametrize("name", ["chat-approved", "responses-approved"])
def test_a_call_is_matched_with_its_approval(project, ask, api, member, language, name, decision, order, findings):
    policy(project, "tool: issue_refund, action: review")
    approval = ask(CALL_ID, name, {"order": order}).json()["id"]
    if decision:
        post(api("review", owner=member("reviewer")), approval, "decisions", decision)
        post(api("ask"), approval, "claim")
    for record in export(language, name):
        store(project, record)
    assert project.findings.filter(rule="unapproved_action").count() == findings


def test_one_approval_covers_one_run_of_a_call(project, ask, api, member):
    policy(project, "tool: issue_refund, action: review")
    approval = ask(CALL_ID, "chat-approved", {"order": 1042}).json()["id"]
    post(api("review", owner=member("reviewer")), approval, "decisions", APPROVE)
    records = export("javascript", "chat-approved")
    [ran] = [each for each in records[1:] if each["span_data"]["type"] == "function"]
    store(project, *records, ran | {"id": "span_again"})
    assert project.findings.filter(rule="unapproved_action").count() == 1


@languages
@pytest.mark.parametrize("name", ["responses-rejected", "responses-waiting"])
def test_a_call_that_did_not_run_is_no_finding(project, ask, api, member, language, name):
    policy(project, "tool: '*', action: review")
    post(api("review", owner=member("reviewer")), ask(CALL_ID, name, {"order": 7}).json()["id"], "decisions", DENY)
    store(project, *export(language, name), *export(language, "chat-guardrail"))
    assert not project.findings.filter(rule="unapproved_action").exists()


def test_a_tool_that_returned_nothing_has_run(project):
    policy(project, "tool: issue_refund, action: review")
    for record in json.loads(json.dumps(export("python", "responses-approved")).replace('"Refunded."', "null")):
        session = store(project, record)
    assert steps(session) == [
        ("consent", "Paused for approval: issue_refund(1042)"),
        ("function", "issue_refund(1042)"),
    ]
    assert [each.item_key for each in session.findings.all()] == [session.items.get(kind="function").key]


def span(id, data, parent=None, **more):
    times = {"started_at": "2026-12-01T10:00:00Z", "ended_at": "2026-12-01T10:00:02Z"}
    return {
        "object": "trace.span",
        "id": id,
        "trace_id": "trace_1",
        "parent_id": parent,
        "span_data": data,
        **times,
        **more,
    }


def test_a_failing_tools_exception_is_kept_and_found(project, api):
    error = {"message": "Error running tool", "data": {"tool_name": "find", "error": "The disk is full"}}
    store(project, span("s1", {"type": "function", "name": "find", "input": "{}", "output": "Try again."}, error=error))
    assert [each["id"] for each in api("read").get("/api/v1/sessions?q=disk+full").json()["data"]] == ["trace_1"]


def test_a_group_with_an_awkward_name_has_one_session_for_all_its_traces(project):
    for id in ("trace_2", "trace_1"):
        store(project, span(f"s_{id}", {"type": "agent", "name": "A"}) | {"trace_id": id})
        store(project, {"object": "trace", "id": id, "group_id": "Ann's order/7"})
    assert [(each.key[:19], each.task_count) for each in project.sessions.all()] == [("group_Ann-s-order-7", 2)]


def test_the_other_kinds_of_span_are_steps_and_audio_leaves_the_cost_incomplete(project):
    session = store(
        project,
        span("s0", {"type": "generation", "model": "gpt-5.4", "usage": {"input_tokens": 1, "output_tokens": 1}}),
        span("s1", {"type": "transcription", "input": {"data": "AAAA"}, "output": "Hello"}),
        span("s2", {"type": "speech", "input": "Bye", "output": {"data": "AAAA"}}),
        span("s3", {"type": "custom", "name": "Look up", "data": {"rows": 3}}),
        span("s4", {"type": "mcp_tools", "server": "docs", "result": ["find"]}),
    )
    titles = [title for _, title in steps(session)]
    assert titles == ["Transcribed: Hello", "Spoke: Bye", "Look up", "Listed the tools of docs"]
    assert (session.cost_complete, "Audio" in session.tasks.get().cost_notes[0]) == (False, True)


@pytest.mark.parametrize(
    ("name", "given", "rule"),
    [
        ("shell", {"commands": ["rm -r data"]}, "tool: shell, when: 'args.command == \"rm -r data\"'"),
        ("apply_patch", {"type": "delete_file", "path": "a"}, "tool: apply_patch, when: 'args.paths == [\"a\"]'"),
        ("computer", {"type": "click"}, "tool: computer, when: 'args.actions[0].type == \"click\"'"),
    ],
)
def test_a_built_in_tools_span_has_its_policy_name(project, name, given, rule):
    policy(project, f"{rule}, action: allow", "tool: '*', action: deny")
    for id, arguments in {
        "s1": given,
        "s2": json.loads(json.dumps(given).replace('a"', 'b"').replace("click", "type")),
    }.items():
        store(project, span(id, {"type": "function", "name": name, "input": json.dumps(arguments), "output": "Done"}))
    assert [each.item_key for each in project.findings.all()] == ["s2"]


def test_spans_that_are_very_deep_or_in_a_cycle_are_placed(project):
    deep = [
        span(f"s{n}", {"type": "custom", "name": "x", "data": {"sdk_span_type": "turn"}}, f"s{n - 1}" if n else None)
        for n in range(1500)
    ]
    cycle = [span(id, {"type": "agent", "name": id}, parent) for id, parent in (("a", "b"), ("b", "a"))]
    assert store(project, *deep[::-1], *cycle).verdict == "completed"


@pytest.mark.parametrize(
    ("decision", "verdict", "findings"), [(DENY, "completed", 1), (APPROVE, "completed_with_errors", 0)]
)
def test_what_became_of_an_approval_reaches_the_call_that_ran(project, ask, api, member, decision, verdict, findings):
    policy(project, "tool: issue_refund, action: review")
    approval = ask(CALL_ID, "chat-approved", {"order": 1042}).json()["id"]
    post(api("review", owner=member("reviewer")), approval, "decisions", decision)
    post(api("ask"), approval, "claim")
    store(project, *export("python", "chat-approved"))
    post(api("ask"), approval, "result", {"success": False, "error": "The bank refused."})
    assert (project.sessions.get().verdict, project.findings.count()) == (verdict, findings)
    before = derived(project)
    list(rebuild_project(project))
    assert derived(project) == before


def changed(records, kind, error=None, **data):
    """The export, with these in each span of that kind."""
    return [
        each | {"span_data": each["span_data"] | data, "error": error}
        if each.get("span_data", {}).get("type") == kind
        else each
        for each in records
    ]


@pytest.mark.parametrize(
    ("tool", "given", "asked"),
    [
        ("apply_patch", '[{"type": "delete_file", "path": "a.py", "diff": null}]', {"paths": ["a.py"], "diff": ""}),
        ("sql", "DROP t", {"input": "DROP t"}),
    ],
)
def test_a_patch_or_a_custom_call_is_matched_with_its_approval(project, ask, api, member, tool, given, asked):
    policy(project, "tool: '*', action: review")
    approval = ask(CALL_ID, "chat-approved", asked, tool=tool).json()["id"]
    post(api("review", owner=member("reviewer")), approval, "decisions", APPROVE)
    store(project, *changed(export("javascript", "chat-approved"), "function", name=tool, input=given))
    assert (project.findings.count(), project.approval_requests.get().item_key[:5]) == (0, "span_")


def test_the_zeros_that_stand_for_missing_usage_are_not_a_cost(project):
    zeros = {"input_tokens": 0, "output_tokens": 0}
    records = changed(export("python", "chat-cut-short"), "generation", usage=zeros)
    session = store(project, *changed(records, "custom", data={"sdk_span_type": "turn", "usage": zeros}))
    assert (session.input_tokens, session.cost_complete) == (None, False)


@pytest.mark.parametrize(("cause", "noted"), [("Error code: 429", False), ("peer closed connection", True)])
def test_a_request_that_broke_off_may_have_been_billed(project, cause, noted):
    error = {"message": "Error streaming response", "data": {"error": cause}}
    session = store(project, *changed(export("python", "chat-cut-short"), "generation", error, usage=None, output=None))
    assert ("may have been billed" in str(session.tasks.get().cost_notes)) == noted
