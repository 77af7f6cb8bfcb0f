"""NaN and the infinities, which Python's json writes."""

import json

import pytest

from dashboard.operations.integrity import verify_project
from sessions.domain import exact_json
from sessions.log.chain import encode_record
from sessions.log.reading import read_entries
from sessions.projections.locking import rebuild_project
from tests.approvals.support import ask_exactly, policy
from tests.support.captures import at, command, derived, item, session, store, store_bytes, turn, usage

pytestmark = pytest.mark.parametrize("name", ["NaN", "Infinity", "-Infinity"])


def test_the_record_is_stored_and_shown_and_its_figures_are_unknown(project, api, viewer, name):
    odd = float(name)
    stored = store(
        project,
        session(metadata={"score": odd}),
        at(odd, turn(usage=usage(odd, 0, 5), completed_at=odd)),
        command("c1", duration_ms=odd),
        item("function_call", "f1", name="f", arguments={"score": odd}),
        item("function_call", "f2", name="f", arguments=json.dumps({"score": odd})),
    )
    shown, items = (exact_json.loads(api("read").get(f"/api/v1/sessions/sess_1{end}").text) for end in ("", "/items"))
    assert (shown["usage"], shown["cost"]["complete"], shown["tasks"][0]["ended_at"]) == (None, False, None)
    assert len(items["data"]) == 3
    page = viewer.get("/p/default/sessions/sess_1/").text
    assert f"f([number {name}])" in page
    assert f"score&quot;: {name}" in page
    logged = [exact_json.loads(encode_record(entry.record).decode()) for entry in read_entries(stored.stream)]
    assert (logged[0]["body"]["metadata"], logged[1]["at"]) == ({"score": f"[number {name}]"}, None)
    assert verify_project(project).fault == ""
    before = derived(project)
    list(rebuild_project(project))
    assert derived(project) == before


def test_it_is_read_after_damage_on_the_same_line(project, name):
    report = store_bytes(project, f'[{{"n": x}}, {json.dumps(session(score=float(name)))}]'.encode())
    assert (report.stored, len(report.refused)) == (1, 1)


@pytest.mark.parametrize(
    "when",
    ["args.amount > 100", "'amount' in args && args.amount > 100", "type(args.amount) != string && args.amount > 100"],
)
def test_no_condition_lets_such_a_call_through(project, api, name, when):
    policy(project, f'tool: pay, when: "{when}", action: review', "tool: '*', action: allow")
    arguments = f'{{"amount": {name}}}'
    assert ask_exactly(api("ask"), arguments).status_code == 400
    assert ask_exactly(api("ask"), json.dumps(arguments)).json()["status"] == "pending"
    call = item("function_call", "f2", call_id="call_2", name="pay", arguments=json.loads(arguments))
    store(project, session(), turn(), call, item("function_call_output", "o2", call_id="call_2", output="paid"))
    assert list(project.findings.values_list("rule", "item_key")) == [("unapproved_action", "f2")]
