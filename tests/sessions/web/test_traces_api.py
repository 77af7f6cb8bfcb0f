"""`POST /v1/traces`, and what becomes of the spans."""

import gzip
import json
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from approvals.core.policy_versions import save_policy
from dashboard.demo.traced_agent import export_of, track_a_parcel
from dashboard.operations.erasure import erase_session
from sessions.domain import limits
from sessions.formats import otlp
from sessions.log.reading import read_entries
from sessions.projections import backlog
from sessions.projections.locking import project_waiting, rebuild_project
from sessions.web.importing import traces_api
from tests.sessions.projections import test_traces as agents_api
from tests.sessions.projections.test_merge import new_project
from tests.support.captures import T0, derived, store
from tests.support.otlp_encoding import as_protobuf
from tests.support.spans import TRACE, agent, chat, export, recorded, span, tool

PROTOBUF, JSON = "application/x-protobuf", "application/json"
WORK = span(1, 0, 0, 9, agent() | {"session.id": "ticket-1"}), span(2, 1, 1, about=chat(1000, "Refund 7", "Refunded"))


@pytest.fixture
def post(api):
    client = api("ingest")
    return lambda body, kind=JSON, **headers: client.generic(
        "POST", "/v1/traces", body, CONTENT_TYPE=kind, headers=headers
    )


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    ("kind", "write", "success"), [(JSON, lambda x: json.dumps(x).encode(), b"{}"), (PROTOBUF, as_protobuf, b"")]
)
def test_an_export_is_stored_once_and_answered_in_its_own_encoding(project, post, kind, write, success, zipped):
    body, headers = (
        (gzip.compress(write(export(*WORK))), {"Content-Encoding": "gzip"}) if zipped else (write(export(*WORK)), {})
    )
    for reply in (post(body, kind, **headers), post(body, kind, **headers), post(write({}), kind)):
        assert (reply.status_code, reply["Content-Type"], reply.content) == (200, kind, success)
    session = project.sessions.get()
    assert (session.key, session.runtime, session.title, session.input_tokens) == (
        "ticket-1",
        "opentelemetry",
        "Refund 7",
        1000,
    )
    assert (session.cost_complete, session.stream.record_count) == (True, 2)


def test_spans_of_a_long_session_are_committed_and_then_projected_together(project, other_project, post, monkeypatch):
    for module in (traces_api, backlog):
        monkeypatch.setattr(module, "LONG_SESSION", 2)
    for each in (project, other_project):
        save_policy(each, "rules:\n  - {name: refunds, tool: refund, action: review}\n", by="a test")
    exports = export(*WORK), export(span(3, 1, 3, about=tool())), export(span(4, 1, 5, about=chat(500)))
    assert [post(json.dumps(each)).json() for each in exports] == [{}] * 3
    assert (project.sessions.get().stream.record_count, project.sessions.get().input_tokens) == (4, 1000)
    backlog.project_posted(project)  # No page waits for it.
    assert project.sessions.get().input_tokens == 1000
    project_waiting()
    store(other_project, *exports)
    assert derived(project)["ticket-1"]["tasks"] == derived(other_project)["ticket-1"]["tasks"]
    assert project.sessions.get().findings.filter(rule="unapproved_action").count() == 1


def test_a_bad_span_is_a_partial_success(project, post):
    mixed = export(*WORK, span(0))
    partial = ExportTraceServiceResponse.FromString(post(as_protobuf(mixed), PROTOBUF).content).partial_success
    assert (partial.rejected_spans, project.sessions.get().verdict) == (1, "completed")
    assert "span id" in partial.error_message
    assert post(json.dumps(mixed)).json() == {
        "partialSuccess": {"rejectedSpans": "1", "errorMessage": partial.error_message}
    }


@pytest.mark.any_database
def test_a_request_that_cannot_be_read_stores_nothing_and_is_not_to_be_retried(project, api, post, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_BYTES", 200_000)
    zipped, good = {"Content-Encoding": "gzip"}, json.dumps(export(*WORK)).encode()
    replies = [
        (400, post(b"\xff\xff", PROTOBUF)),
        *((400, post(body)) for body in (good[:-9], b"[]", b'{"resourceSpans": 3}', b"[" * 100_000, b"\xff")),
        (400, post(gzip.compress(good)[:-9], **zipped)),
        (413, post(gzip.compress(good + b" " * 200_000), **zipped)),
        (415, post(good, "text/plain")),
        (415, post(good, **{"Content-Encoding": "br"})),
        (401, post(good, Authorization="Bearer wrong")),
        (403, api("read").post("/v1/traces", good, JSON)),
    ]
    assert [reply.status_code for _, reply in replies] == [status for status, _ in replies]
    assert not project.sessions.exists()


def test_a_trace_of_the_agents_api_is_read_as_it_is_from_a_file(project, other_project, post):
    ids = {"root": "01" * 8, "subagent_1": "02" * 8, "": ""}
    spans = [
        each | {"traceId": TRACE, "spanId": ids[each["spanId"]], "parentSpanId": ids[each["parentSpanId"]]}
        for each in agents_api.SPANS
    ]
    post(as_protobuf(agents_api.otlp(*spans)), PROTOBUF)
    store(other_project, agents_api.trace(*agents_api.SPANS))
    assert derived(project)["sess_1"]["tasks"] == derived(other_project)["sess_1"]["tasks"]
    assert project.sessions.get().runtime == "agents_api"


@settings(max_examples=10)
@given(seed=st.integers(0, 10**6), pieces=st.integers(2, 9), lost=st.sampled_from([0, 0.1, 0.4]))
def test_any_order_and_batching_and_a_rebuild_give_the_same_sessions(db, seed, pieces, lost):
    random = Random(seed)
    # In these two, only one span names the session.
    exports = [export_of(track_a_parcel(random, T0 + 60 * n, "parcel-1", is_found=bool(n))) for n in range(2)]
    exports += recorded(random.choice(["openinference", "pydantic_ai", "ai_sdk"]))
    spans = [each for one in exports for each in otlp.records_in(one) if random.random() >= lost]
    whole, scattered = new_project(), new_project()
    store(whole, *spans)
    spans += random.sample(spans, 5)
    random.shuffle(spans)
    for piece in range(pieces):
        store(scattered, *spans[piece::pieces])
    assert derived(scattered) == derived(whole)
    list(rebuild_project(scattered))
    assert derived(scattered) == derived(whole)


def test_secrets_are_masked_in_messages_and_in_headers(project):
    key, headers = "sk-proj-" + "a1B2" * 8, {"http.request.header.x_api_key": ["hunter2hunter2"]}
    session = store(project, export(span(1, about=chat(asked=f"Use {key}")), span(2, 1, about=headers)))
    logged = "".join(entry.record.text for entry in read_entries(session.stream))
    assert key not in logged
    assert "hunter2" not in logged
    assert session.title.startswith("Use [redacted openai-key")
    assert session.findings.filter(rule="secret_exposed").count() == 2


def test_a_tool_that_ran_against_the_policy_is_one_finding(project):
    save_policy(project, "rules:\n  - {name: refunds, tool: refund, action: review}\n", by="a test")
    session = store(project, export(*WORK, span(3, 1, 3, about=tool()), span(4, 3, 3, about=tool())))
    assert session.findings.filter(rule="unapproved_action").count() == 1


def test_pages_fold_plumbing_away_and_search_finds_its_errors(project, viewer):
    health = span(1, name="GET /healthz", trace="cd" * 16)
    session = store(project, export(*WORK, span(3, 1, name="SELECT orders", error="deadlock"), health))
    listing = f"/p/{project.slug}/sessions/"
    page = viewer.get(listing).text
    assert ("1 trace with no model" in page, "trace_cdcd" in page) == (True, False)
    assert "trace_cdcd" in viewer.get(listing, {"runtime": "opentelemetry"}).text
    assert "ticket-1" in viewer.get(listing, {"q": "deadlock"}).text
    assert "SELECT orders failed: deadlock" in viewer.get(session.get_absolute_url()).text


def test_a_request_shows_its_tokens_or_its_error(project, viewer):
    session = store(project, export(*WORK, span(3, 1, 0, about=chat(None), error="Rate <limit>")))
    assert "A request to the model failed: Rate &lt;limit&gt;" in viewer.get(session.get_absolute_url()).text
    page = viewer.get(session.get_absolute_url() + "tree/").text
    assert "gpt-6-astra · 1,000 in, 10 out" in page
    assert "gpt-6-astra · Rate &lt;limit&gt;" in page


def test_a_report_has_the_task_and_why_it_went_wrong(install):
    (capture := install.folder / "spans.json").write_text(
        json.dumps(export(*WORK, span(3, 1, 3, about=tool(), error="No")))
    )
    install.run("ingest", capture)
    install.run("report", "--format", "html", "--session", "ticket-1", "--out", report := install.folder / "r.html")
    assert all(words in report.read_text() for words in ("Refund 7", "refund(7)"))


def test_spans_of_an_erased_session_are_rejected_and_leave_nothing(project, post):
    session = store(project, export(*WORK))
    erase_session(session, "asked", by="a test")
    reply = post(json.dumps(export(span(3, 1, about=tool())))).json()["partialSuccess"]
    assert (reply["rejectedSpans"], "erased" in reply["errorMessage"]) == ("1", True)
    assert (session.notes.count(), session.items.count()) == (0, 0)


def test_a_projects_pattern_masks_an_attribute_of_any_name(project):
    project.secret_patterns = [r"CUST-\d+"]
    project.save()
    session = store(project, export(span(1, about=chat() | {"request_id": "CUST-11", "user": {"id": "CUST-12"}})))
    assert "CUST-1" not in "".join(entry.record.text for entry in read_entries(session.stream))
