"""Search finds whatever a session's page shows, and opens where it matched."""

import json
import re

import pytest

from tests.support.captures import T0, at, command, event, item, message, session, store, subagent, turn

RED = "\x1b[1m\x1b[38;5;9merror\x1b(B\x1b[m: \x1b[1mmismatched\x1b[0m types"


@pytest.fixture
def stored(project):
    paid = json.dumps({"status": "paid", "refund_id": 7, "note": "first\nsecond"})
    attachment = [{"type": "input_file", "filename": "invoice.pdf", "file_data": "AAAA"}]
    store(
        project,
        session(),
        turn(),
        message("ask", "Fix the build, and the docs of the shop", "user"),
        item("message", "file", role="user", content=attachment),
        message("near", "A kettle is out of the box, and broke"),
        item("function_call", "call", name="issue_refund", call_id="call_1", arguments='{"order": 1042}'),
        item("function_call_output", "result", call_id="call_1", output=paid),
        item("mcp_approval_request", "consent", server_label="wiki", name="delete_page", arguments="{}"),
        command("build", "cargo build", RED, 101),
        message("answer", "So the kettle broke"),
        turn("turn_2", T0 + 60, status="failed", error={"message": "The sandbox ran out of memory"}),
        subagent(name="Auditor"),
        turn("child", T0 + 61, 2, "failed", subagent_id="subagent_1", error={"message": "Quota exhausted"}),
    )
    store(project, session("sess_2"), turn("other", session_id="sess_2"), at(T0, message("m", "Hello"), "sess_2"))


def results(viewer, query):
    """The excerpt of each session that is listed."""
    page = viewer.get("/p/default/sessions/", {"q": query}).text
    excerpts = re.findall(r'<div class="excerpt">(.*)</div>', page)
    assert len(excerpts) == page.count('<tr data-key="')
    return excerpts


def opened(viewer, query, key="sess_1"):
    return viewer.get(f"/p/default/sessions/{key}/", {"q": query}).context["selection"].key


def test_each_thing_that_is_shown_is_found_marked_and_opened(stored, viewer):
    expected = {
        '"status": "paid"': ("status: paid", "result"),
        "refund_id": ("refund_id", "result"),
        "second": ("second", "result"),
        "issue_refund": ("issue_refund", "call"),
        "delete_page": ("delete_page", "consent"),
        "invoice.pdf": ("invoice.pdf", "file"),
        "mismatched": ("mismatched", "build"),
        "code 101": ("code 101", "build"),
        "ran out of memory": ("ran out of memory", "turn_2"),
        "auditor": ("Auditor", "subagent_1"),
        "quota": ("Quota", "subagent_1"),
        "the kettle broke": ("the kettle broke", "answer"),
        "the box kettle": ("kettle", "near"),
        "the 1042": ("1042", "call"),
    }
    for query, (marked, key) in expected.items():
        (excerpt,) = results(viewer, query)
        assert (f"<mark>{marked}</mark>" in excerpt, opened(viewer, query)) == (True, key), query


def test_colour_codes_are_neither_shown_nor_found(stored, viewer):
    assert "error: <mark>mismatched</mark> types" in results(viewer, "mismatched")[0]
    assert results(viewer, "1mmismatched") == results(viewer, "arguments") == []


def test_colour_codes_are_left_out_of_a_tools_output_and_its_title(project, viewer):
    store(project, session(), turn(), item("function_call_output", "result", call_id="call_1", output=RED))
    page = viewer.get("/p/default/sessions/sess_1/?step=result").text
    assert (page.count("error: mismatched types"), "\x1b" in page) == (2, False)


def test_checks_approvals_and_streamed_text_are_found(project, viewer, api, ask):
    delta = event("turn.output_text.delta", turn_id="turn_1", item_id="live", delta="half a senten", content_index=0)
    store(project, session(), turn(), turn("turn_2", T0 + 60), delta)
    check = {"passed": False, "name": "ledger", "detail": "Totals disagree", "task_id": "turn_2"}
    api("ingest").post("/api/v1/sessions/sess_1/checks", check, content_type="application/json")
    ask()
    assert [len(results(viewer, query)) for query in ("disagree", "issue_refund", "senten")] == [1, 1, 1]
    assert [opened(viewer, query) for query in ("disagree", "senten")] == ["turn_2", "live"]


def test_the_best_step_is_found_whichever_batch_brought_it(project, viewer):
    store(project, session(), turn())
    for number, said in enumerate([*["the end"] * 8, "a kettle", "the kettle"]):
        store(project, at(T0 + number, message(f"m{number}", said)))
    assert (results(viewer, "the kettle"), opened(viewer, "the kettle")) == (["<mark>the kettle</mark>"], "m9")
