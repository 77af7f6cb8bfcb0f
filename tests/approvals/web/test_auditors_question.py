"""Every refund over $500: who approved it, under which rule, and what happened?"""

import csv
import io
import re
from html import unescape

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.web import filters, inbox, spreadsheet
from dashboard.operations.erasure import erase_session
from sessions.log.reading import read_entries
from tests.approvals.support import APPROVE, DENY, ask_exactly, let_the_deadline_pass, policy, post
from tests.support.captures import item, session, store, turn

QUESTION = {"tool": "issue_refund", "where": "args.amount > 500"}
HISTORY = "/p/default/approvals/?show=history&tool=issue_refund&where=args.amount > 500"


def table(reply):
    assert reply["Content-Type"] == "text/csv; charset=utf-8"
    return list(csv.DictReader(io.StringIO(b"".join(reply).decode("utf-8-sig"), newline="")))


@pytest.fixture
def refunds(project, ask, application, reviewer, member):
    policy(project, "name: Large, tool: '*', when: args.amount > 100, action: review", "tool: '*', action: allow")
    member("viewer", name="ann")
    amounts = {"paid": 500.01, "denied": 900, "exactly": 500, "text": "=600", "erased": 700}
    ids = {call: ask(call, call, {"amount": each}, requested_by="ann").json()["id"] for call, each in amounts.items()}
    post(reviewer, ids["paid"], "decisions", APPROVE)
    post(application, ids["paid"], "claim")
    post(application, ids["paid"], "result", {"success": True, "output": "=cmd()"})
    post(reviewer, ids["denied"], "decisions", DENY)
    erase_session(project.sessions.get(key="erased"), "Asked to", by="a test")
    return ids


def test_one_file_answers_it_and_marks_what_could_not_be_judged(project, refunds, api, viewer, monkeypatch):
    link = unescape(re.search(r'href="([^"]+)" download', viewer.get(HISTORY).text)[1])
    monkeypatch.setattr(filters, "SECONDS_TO_SIFT", 0)  # The file has no limit of time.
    monkeypatch.setattr(spreadsheet, "BATCH", 3)
    rows = table(viewer.get(link))
    assert rows == table(api("read").get("/api/v1/approvals.csv", QUESTION))
    columns = ("call_id", "condition", "args.amount", "rule", "approved_by", "denied_by", "status", "requester")
    assert [tuple(row[name] for name in columns) for row in rows] == [
        ("erased", "could not be evaluated (erased)", "", "Large", "", "", "withdrawn", ""),
        ("text", "could not be evaluated", "'=600", "Large", "", "", "pending", "ann"),
        ("denied", "matched", "900", "Large", "", "reviewer", "denied", "ann"),
        ("paid", "matched", "500.01", "Large", "reviewer", "", "succeeded", "ann"),
    ]
    assert (rows[3]["output"], rows[2]["what_happened"]) == ("'=cmd()", "A reviewer denied this call: Not ours")
    assert [bool(row["released_utc"]) for row in rows] == [False, False, False, True]
    logged = list(read_entries(project.streams.get(name=project.streams.model.ADMINISTRATION)))[-1].record.body
    assert logged == {"type": "report.approvals_downloaded", "rows": 4, "filters": ["tool", "where"]}


def test_those_that_could_not_be_judged_are_named_and_can_be_listed(refunds, api, viewer):
    reader, unjudged = api("read"), [refunds["erased"], refunds["text"]]
    assert reader.get("/api/v1/approvals", QUESTION).json()["unevaluated_ids"] == unjudged
    listed = reader.get("/api/v1/approvals", QUESTION | {"only": "unevaluated"}).json()["data"]
    assert [(each["id"], each["erased"]) for each in listed] == list(zip(unjudged, (True, False), strict=True))
    link = unescape(re.search(r'href="([^"]+)">List them', viewer.get(HISTORY).text)[1])
    assert [each.id for each in viewer.get(link).context["page"]] == unjudged
    assert reader.get("/api/v1/approvals", {"where": "args == null"}).json()["unevaluated_ids"] == unjudged[:1]


def test_the_page_goes_on_to_its_second(refunds, viewer, monkeypatch):
    monkeypatch.setattr(inbox, "PAGE_SIZE", 1)
    pages = [viewer.get(f"{HISTORY}&page={number}").context["page"] for number in (1, 2)]
    assert [[each.call_id for each in page] for page in pages] == [["denied"], ["paid"]]


def test_a_page_that_runs_out_of_time_leads_on_until_every_request_is_tried(project, refunds, viewer, monkeypatch):
    monkeypatch.setattr(filters, "SECONDS_TO_SIFT", 0)
    project.approval_requests.exclude(call_id="erased").update(created_at=project.policies.get().at)
    pages = [viewer.get(HISTORY)]
    while link := re.search(r'href="([^"]+)">Go on to the older', pages[-1].text):
        pages.append(viewer.get(unescape(link[1])))
    assert sorted(each.call_id for page in pages for each in page.context["page"]) == ["denied", "paid"]
    assert ["leaves out the newer" in page.text for page in pages] == [False] + [True] * 4
    assert not any("<h2>No request matches" in page.text for page in pages)  # No page saw them all.


def test_a_tool_is_found_by_the_names_that_a_rule_covers_it_by(ask, api, viewer):
    tools = ("issue_refund", "eu.billing.issue_refund", "billing.ISSUE_REFUND", "reissue_refund", "crm/v2.issue_refund")
    for tool in tools:
        ask(f"call_{tools.index(tool)}", tool=tool, arguments={"amount": 900})
    reader = api("read")
    assert {row["tool"] for row in table(reader.get("/api/v1/approvals.csv", QUESTION))} == set(tools[:2])
    assert {each.tool for each in viewer.get(HISTORY).context["page"]} == set(tools[:2])
    assert [each["tool"] for each in reader.get("/api/v1/approvals?tool=billing.issue_refund").json()["data"]] == [
        tools[1]
    ]


def test_a_denied_refund_that_was_paid_all_the_same_says_so(project, ask, reviewer, api):
    policy(project, "tool: issue_refund, action: review")
    for session_id in ("sess_1", "sess_2"):
        post(reviewer, ask("call_1", session_id, {"amount": 900}).json()["id"], "decisions", DENY)
    made = item("function_call", "fc_1", call_id="call_1", name="issue_refund", arguments={"amount": 900})
    store(project, session(), turn(), made, item("function_call_output", "out_1", call_id="call_1", output="paid"))
    rows = table(api("read").get("/api/v1/approvals.csv", QUESTION))
    said = {row["session_id"]: "ran unapproved" in row["what_happened"] for row in rows}
    assert said == {"sess_1": True, "sess_2": False}


def test_every_digit_counts_and_is_kept(application, api):
    ask_exactly(application, '{"amount": 500.0000000000000000001, "huge": 1e999999, "memo": "%s"}' % ("x" * 40_000))
    let_the_deadline_pass()
    [row] = table(api("read").get("/api/v1/approvals.csv", {"where": "args.amount > 500 && args.huge > 1"}))
    assert (row["args.amount"], row["args.huge"]) == ("'500.0000000000000000001", "'1e999999")
    assert (row["status"], row["arguments"][:20]) == ("expired", "[The first 16,000 of")


@pytest.mark.parametrize("query", ["were=args.a>1", "where=args.", "only=unevaluated", "from=2020-02-01&to=2020-01-01"])
def test_no_file_is_made_without_a_filter_that_was_asked_for(api, viewer, query):
    assert api("read").get(f"/api/v1/approvals.csv?{query}").status_code == 400
    assert viewer.get(f"/p/default/approvals/history.csv?{query}").status_code == 302


def test_queries_do_not_grow_with_the_file(refunds, ask, api, reviewer):
    reader, counts = api("read"), []
    for numbers in (range(1), range(1, 4)):
        for number in numbers:
            post(
                reviewer,
                ask(f"c{number}", arguments={"amount": 800}, requested_by="U9").json()["id"],
                "decisions",
                DENY,
            )
        reader.get("/api/v1/approvals")
        with CaptureQueriesContext(connection) as queries:
            table(reader.get("/api/v1/approvals.csv", QUESTION))
        counts.append(len(queries))
    assert counts[0] == counts[1]
