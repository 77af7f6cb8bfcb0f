import json
import time
from decimal import Decimal
from io import BytesIO
from random import Random

import pytest
from django.utils import timezone

from dashboard.costs.billing.fetching import read_due_bills
from dashboard.costs.billing.models import BillingKey
from dashboard.demo.simulator.recording import Recording
from dashboard.demo.simulator.service import ADMIN_KEY, API_KEY
from tests.support.agents import AGENT, RESEARCH
from tests.support.captures import T0, item, lines, session, store, store_bytes, subagent, turn, usage
from tests.support.chats import completion, said

SOURCE, MIDNIGHT = "/p/default/costs/bill/source/", T0 // 86_400 * 86_400


@pytest.fixture
def admin(member, signed_in):
    return signed_in(member("admin"))


def statement(*results, **bucket):
    day = {"object": "bucket", "start_time": MIDNIGHT, "end_time": MIDNIGHT + 86_400, "results": results} | bucket
    return {"object": "page", "data": [day], "has_more": False}


def line(name, value, currency="usd", **fields):
    return {
        "object": "organization.costs.result",
        "line_item": name,
        "amount": {"value": value, "currency": currency},
    } | fields


def upload(admin, page, encoding="utf-8", **fields):
    file = BytesIO(json.dumps(page, indent=2).encode(encoding))
    file.name = "costs.json"
    return admin.post(SOURCE, {"action": "import", "import-file": file, **fields})


def days(admin):
    return [day for day in admin.get("/p/default/costs/bill/?from=2026-01-01").context["days"] if day.items]


def set_key(admin, simulator, key):
    return admin.post(
        SOURCE, {"action": "key", "key": key, "openai_project_id": "proj_simulated", "base_url": simulator.base_url}
    )


def test_the_bill_is_read_daily_and_its_difference_is_put_down_to_its_causes(project, admin, simulator):
    simulator.behaviour.largest_page = 70
    noon = int(time.time()) // 86_400 * 86_400 - 43_200
    recordings = [Recording(AGENT, {}, noon - ago * 86_400, Random(ago)) for ago in (1, 2, 3)]
    for each in recordings:
        each.play(RESEARCH)
    recordings[0].read_saved_objects(), recordings[0].read_traces()
    store(project, *recordings[0].envelopes, *recordings[1].envelopes)
    assert "needs an admin key" in set_key(admin, simulator, API_KEY).text
    assert set_key(admin, simulator, ADMIN_KEY).url
    assert project.billed_days.count() == 180
    simulator.service.sessions |= {each.session.id: each.session for each in recordings}
    for _ in range(2):
        BillingKey.objects.update(due_at=timezone.now())
        read_due_bills()
    whole, uncounted, uncaptured = days(admin)
    assert [
        each.name for each in whole.items if each.unexplained and "input" not in each.name and "writes" not in each.name
    ] == []
    assert len(whole.causes) == 1
    assert "Cache writes" in whole.causes[0]
    assert "unknown usage" in " ".join(uncounted.causes)
    assert "not captured" in " ".join(uncaptured.causes)
    assert ADMIN_KEY not in admin.get(SOURCE).text + BillingKey.objects.get().sealed_key


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_import_is_matched_by_line_item_and_importing_it_again_changes_nothing(project, admin, encoding):
    fee = {"type": "watchbill.charge", "event_id": "fee", "session_id": "sess_1", "name": "Credit check", "amount": "5"}
    store(
        project,
        session(),
        turn(usage=usage(10**6, 10**5)),
        item("web_search_call", "s", action={"type": "search"}),
        fee,
    )
    lines = [
        line("gpt-6-astra, input", 9.5),
        line("gpt-6-astra, cached input", "0.1"),
        line("web search tool calls", 0.01),
        line("Credit", -2),
    ]
    for _ in range(2):
        assert upload(admin, statement(*lines), encoding).url
    [day] = days(admin)
    unexplained = {"gpt-6-astra, cached input": 0, "gpt-6-astra, input": Decimal("0.5"), "Credit": -2, "Web search": 0}
    assert {each.name: each.unexplained for each in day.items} == unexplained


@pytest.mark.parametrize(
    ("page", "says"),
    [
        (statement(line("a", 1, "eur")), "in EUR"),
        (statement(line("a", "lots")), "not a number"),
        (statement({"amount": 5}), "not a number"),
        (statement(results=None), "must be days"),
        (statement({"input_tokens": 5}), "Usage API"),
        (statement(end_time=MIDNIGHT + 7 * 86_400), "must be days"),
        (statement(line("a", 1, project_id="proj_a"), line("a", 1, project_id="proj_b")), "proj_a, proj_b"),
        ({"error": {"message": "Missing scopes"}}, "Missing scopes"),
        (session(), "no days of costs"),
    ],
)
def test_a_file_that_is_not_this_projects_bill_stores_nothing_and_says_why(project, admin, page, says):
    assert says in upload(admin, page).text
    assert not project.billed_days.exists()


def test_one_project_is_picked_out_of_an_organisations_bill(admin):
    page = statement(line("a", 1, project_id="proj_a"), line("a", 2, project_id="proj_b"))
    upload(admin, page, **{"import-openai_project_id": "proj_b"})
    assert days(admin)[0].total.billed == 2


def test_the_page_opens_on_the_latest_days_that_have_a_bill(admin):
    upload(admin, statement(line("a", 1), start_time=86_400 * 20_000, end_time=86_400 * 20_001))
    assert admin.get("/p/default/costs/bill/").context["total"].billed == 1


def test_a_credit_is_not_put_down_to_sessions_that_were_not_captured(admin):
    upload(admin, statement(line("Credit", -2)))
    assert "not captured" not in " ".join(days(admin)[0].causes)


@pytest.mark.parametrize(
    "amount", [{}, {"amount": None}, {"amount": {}}, {"amount": {"value": None}}, {"amount": {"value": float("nan")}}]
)
def test_a_line_with_no_amount_is_unknown_and_its_day_is_named(admin, amount):
    lacking = {"object": "organization.costs.result", "line_item": "b", "api_source": "unlabeled"} | amount
    said = admin.get(upload(admin, statement(line("a", 3, None, model=None, project_id=None), lacking)).url).text
    assert "A line has no amount on 2026-11-03." in said
    assert "no amount on 3 Nov 2026" in said
    assert "$3.00 + unknown" in said
    [day] = days(admin)
    assert [(each.shown_billed, each.shown_unexplained) for each in day.items] == [("$3.00",) * 2, ("unknown",) * 2]
    assert "not captured" not in " ".join(day.causes)
    assert admin.get("/p/default/costs/bill/?csv=bill").text.splitlines()[-1].endswith(",,,yes")


def test_a_bill_that_is_not_itemised_keeps_its_unknown_amount(admin):
    upload(admin, statement(line(None, None, None)))
    assert days(admin)[0].total.shown_billed == "unknown"


def test_reading_stops_where_no_next_page_is_named(project, admin, simulator, monkeypatch):
    page = statement(line("a", None)) | {"has_more": True, "next_page": None}
    monkeypatch.setattr("dashboard.demo.simulator.server.costs_page", lambda *_: page)
    assert set_key(admin, simulator, ADMIN_KEY).url
    assert (len(simulator.requests), project.billed_days.get().lines.get().amount) == (1, None)


def tokens(**amounts):
    return [line(f"gpt-6-astra, {name}", usd) for name, usd in amounts.items()]


SHORT = [turn(usage=usage(200_000, 0, 20_000))]  # $2 of input and $1 of output.
LONG = [turn(usage=usage(400_000, 0, 20_000))]
OVERNIGHT = [turn(start=MIDNIGHT - 60, seconds=600, usage=usage(200_000, 0, 20_000))]
INTO_TOMORROW = [turn(start=MIDNIGHT + 86_340, seconds=600, usage=usage(200_000, 0, 20_000))]
DELEGATED = [*SHORT, subagent(), turn("child", T0 + 1, 2, subagent_id="subagent_1", usage=usage(100_000, 0, 10_000))]
VISITED = [*SHORT, item("web_search_call", "s", action={"type": "open_page"})]
AS_ESTIMATED = tokens(input=2, output=1)
CAUSES = {
    "none": (SHORT, AS_ESTIMATED, []),
    "long context": (LONG, tokens(input=8, output=1.5), ["Long-context rates can account for $4.50"]),
    "long context, named": (LONG, [line("gpt-6-astra, input, long", 8), *tokens(output=1.5)], ["Long-context"]),
    "long context, not itemised": (LONG, [line(None, 9.5)], ["Long-context", "group_by"]),
    "regional": (SHORT, tokens(input=2.2, output=1.1), ["regional endpoint. That adds $0.30"]),
    "regional and long": (LONG, tokens(input=4.4, output=1.1), ["regional endpoint. That adds $0.50"]),
    "regional and writes": (SHORT, tokens(input=1.1, cache_write=1.375, output=1.1), ["Cache writes", "regional"]),
    "partly regional": (SHORT, tokens(input=2.1, output=1.05), ["within a tenth"]),
    "12-hour writes": (SHORT, tokens(input=1, cache_write_12h=2.5, output=1), ["add about $1.50"]),
    "from yesterday": (OVERNIGHT, tokens(input=1.5, output=0.75), ["past midnight UTC, which can account for $2.25"]),
    "into tomorrow": (INTO_TOMORROW, tokens(input=0.5, output=0.25), ["$2.25 of this day's estimate may be on a"]),
    "input alone": (LONG, tokens(input=5, output=1), ["Input was billed $1.00 above"]),
    "searches": (SHORT, [*AS_ESTIMATED, line("web search tool calls", 0.5)], ["Web search was billed $0.50 above"]),
    "pages": (VISITED, [*AS_ESTIMATED, line("web search tool calls", 0.01)], ["opening a page"]),
    "embeddings": (SHORT, [*AS_ESTIMATED, line("text-embedding-3-small, input", 2)], ["estimate: text-embedding-3"]),
    "embeddings alone": ([], [line("embeddings", 2)], ["does not estimate: embeddings"]),
    "subagent's model": (
        DELEGATED,
        [*tokens(input=1, output=0.5), line("gpt-6-sol, input", 0.2), line("gpt-6-sol, output", 0.1)],
        ["Subagents probably ran on another model"],
    ),
    "discount": (SHORT, tokens(input=1.6, output=0.8), ["$0.60 below the estimate"]),
    "missing": (SHORT, tokens(input=5, output=3), ["$5.00 more was billed than Watchbill has a record of"]),
    "missing beside long tasks": (LONG, tokens(input=8, output=2), ["$5.00 more was billed"]),
    "missing as well": (OVERNIGHT, tokens(input=5, output=3), ["past midnight", "$5.00 more was billed"]),
}


@pytest.mark.parametrize(("records", "billed", "expected"), CAUSES.values(), ids=CAUSES)
def test_a_difference_is_put_down_to_its_own_cause_and_no_other(project, admin, records, billed, expected):
    store(project, session(), *records)
    [day] = admin.get(upload(admin, statement(*billed)).url).context["days"]
    assert len(day.causes) == len(expected), day.causes
    assert all(words in cause for words, cause in zip(expected, day.causes, strict=True)), day.causes


@pytest.mark.parametrize(
    ("model", "counts", "cause"),
    [("mystery", usage(1000), "no price for mystery"), ("gpt-6-sol", None, "unknown usage")],
)
def test_what_has_no_price_or_no_count_is_not_estimated_at_nothing(project, admin, model, counts, cause):
    store(project, session(), *SHORT)
    store(project, session("other", model), turn(session_id="other", usage=counts))
    reply = admin.get(upload(admin, statement(*AS_ESTIMATED, line(f"{model}, input", 4))).url)
    [day] = reply.context["days"]
    assert [(each.shown_estimate, each.shown_unexplained) for each in (*day.items, day.total)] == [
        ("$2.00", "$0.00"),
        ("$1.00", "$0.00"),
        ("unknown", "unknown"),
        ("at least $3.00", "at most $4.00"),
    ]
    assert "<dd>at least $3.00</dd>" in reply.text
    assert cause in day.causes[0]
    assert "not captured" not in " ".join(day.causes)
    assert admin.get("/p/default/costs/bill/?csv=bill").text.splitlines()[-1].endswith(",,4,,no")


def test_an_import_opens_on_its_own_days_and_offers_the_others(admin):
    upload(admin, statement(line("a", 9)))
    october = statement(line("a", 1), start_time=MIDNIGHT - 30 * 86_400, end_time=MIDNIGHT - 29 * 86_400)
    reply = admin.get(upload(admin, october).url)
    assert reply.context["total"].billed == 1
    assert '"?from=2026-10-04&amp;to=2026-11-03">Show every day whose bill is known (2)' in reply.text


def test_other_providers_models_are_left_out(project, admin):
    models = "gpt-6-astra", "claude-haiku-4-5", "openai/gpt-6-astra", "llama3:8b"
    store_bytes(project, lines(*(completion(n, said("Hi"), model=model) for n, model in enumerate(models))))
    upload(admin, statement(line("gpt-6-astra, output", 5)))
    [day] = days(admin)
    assert {each.key[0] for each in day.items} == {"gpt-6-astra"}
    assert day.total.estimated == project.sessions.get(key="chatcmpl-0").total_cost
    assert "no price" not in " ".join(day.causes)
    assert day.total.estimate_complete
