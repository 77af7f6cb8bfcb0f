import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal

import pytest
from django.db import connection, connections, transaction

from sessions.domain.records import Channel, Origin
from sessions.formats.envelopes import unwrap
from sessions.formats.reader import Found
from sessions.infrastructure import sql
from sessions.ingest.storing import ingest
from sessions.log.reading import read_entries
from sessions.projections.backlog import project_streams
from sessions.projections.costs.repricing import reprice_due_sessions
from sessions.projections.daily.rolling import roll_up_stale_days
from sessions.projections.locking import rebuild_project
from sessions.projections.projector import outcome_of
from tests.support.captures import T0, derived, hosted, item, session, store, turn, usage
from tests.support.programs import eventually
from tests.support.responses import response, shell, shell_output

DECEMBER = T0 + 28 * 86_400


@pytest.fixture
def admin(member, signed_in):
    return signed_in(member("admin"))


def set_price(admin, kind, starts_on="2026-01-01", **fields):
    form, address = (
        {"tier": "default", "source": "Contract", "starts_on": starts_on} | fields,
        f"/p/default/costs/prices/{kind}/",
    )
    reply = admin.post(address, form)
    if reply.status_code == 200:
        assert admin.post(address, form | {"reprice": re.search('name="reprice" value="(.*?)"', reply.text)[1]}).url
    reprice_due_sessions()
    return reply


def totals(project):
    return list(project.tasks.order_by("dated_at").values_list("total_cost", flat=True))


def test_a_price_that_halves_from_december_leaves_november_and_other_projects_alone(project, other_project, admin):
    records = session(), turn(usage=usage(10**6)), turn("turn_2", DECEMBER, usage=usage(10**6))
    store(project, *records)
    assert (
        "1 task would go from $10.00 to $5.00"
        in set_price(admin, "model", "2026-12-01", name="gpt-6-astra", input=5).text
    )
    store(other_project, *records)
    assert (totals(project), totals(other_project)) == ([10, 5], [10, 10])
    *_, logged = read_entries(project.streams.get(name="administration"))
    assert logged.record.body == {
        "type": "prices.repriced",
        "since": "2026-12-01",
        "tasks": 1,
        "before": "10",
        "after": "5",
    }
    before = derived(project)
    list(rebuild_project(project))
    assert derived(project) == before


def test_the_past_is_not_repriced_until_that_very_change_is_confirmed(project, admin):
    store(project, session(), turn(usage=usage(10**6)))
    form = {"name": "gpt-6-astra", "tier": "default", "source": "Contract", "starts_on": "2026-01-01", "input": 5}
    shown = re.search('name="reprice" value="(.*?)"', admin.post("/p/default/costs/prices/model/", form).text)[1]
    assert admin.post("/p/default/costs/prices/model/", form | {"input": 1, "reprice": shown}).status_code == 200
    assert not project.rates.exists()


@pytest.mark.parametrize("is_rolled_up", [False, True])
def test_an_unpriced_model_is_listed_until_it_is_priced(project, admin, is_rolled_up):
    store(project, session(model="mystery"), turn(usage=usage(1000, 0, 1000)))
    if is_rolled_up:
        roll_up_stale_days()
    assert "name=mystery&amp;tier=default&amp;starts_on=2026-11-03" in admin.get("/p/default/costs/prices/").text
    set_price(admin, "model", name="mystery", input=1, output=3)
    assert (totals(project), project.sessions.get().cost_complete) == ([Decimal("0.004")], True)
    assert "no price" not in admin.get("/p/default/costs/prices/").text


def test_an_own_price_can_be_corrected_and_ended(project, admin):
    store(project, session(), turn(usage=usage(10**6)), turn("turn_2", DECEMBER, usage=usage(10**6)))
    for usd in (1, 2):
        set_price(admin, "model", name="gpt-6-astra", input=usd)
    set_price(admin, "model", "2026-12-01", name="gpt-6-astra", ends=True)
    assert totals(project) == [2, 10]


def test_completed_calls_and_own_compute_are_charged_at_the_projects_prices(project, admin, api):
    calls = [item("function_call", id, status=id, call_id=id, name="score") for id in ("completed", "failed")]
    tools = [item("mcp_call", name, server_label="crm", name=name) for name in ("read", "list", "write")]
    store(project, session(environment={"type": "self_hosted"}), turn(seconds=61, usage=usage(0)), *calls, *tools)
    set_price(admin, "function", name="score", call="0.25")
    set_price(admin, "mcp", name="crm", call="0.01")
    set_price(admin, "mcp", name="crm/write", call="0.1")
    set_price(admin, "compute", name="self_hosted", minute="0.5")
    rows = api("read").get("/api/v1/costs?group=tool").json()["data"]
    charged = {"crm/list": "0.01", "crm/read": "0.01", "crm/write": "0.1", "score": "0.25", None: "1"}
    assert {row["key"]: row["cost"]["total"] for row in rows} == charged


def test_a_container_price_reaches_a_task_that_the_minimum_had_already_paid_for(project, admin):
    for key, start in (("a", T0), ("b", T0 + 100)):
        store(project, session(key, environment=hosted()), turn(start=start, session_id=key, usage=usage(0)))
    set_price(admin, "compute", name="container/4g", minute=1)
    assert list(project.tasks.values_list("high_cost", flat=True)) == [5, 5]


def test_a_price_too_large_to_store_its_costs_is_refused(project, admin):
    store(project, session(), turn(usage=usage(10**9)))
    form = {"name": "gpt-6-astra", "tier": "default", "source": "Typo", "starts_on": "2026-01-01", "input": 10_000}
    assert "more than Watchbill can hold" in admin.post("/p/default/costs/prices/model/", form).text


def test_only_the_tier_auto_itself_is_read_as_standard(project, admin):
    set_price(admin, "model", name="mystery", tier="autoscale", input=1)
    assert project.rates.get().tier == "autoscale"


def test_the_prices_page_lists_a_model_that_only_a_subagent_used_with_its_decimals_in_line(project, admin):
    store(project, session(), turn(usage=usage(100)))
    project.tasks.get().charges.create(kind="tokens", subject="gpt-6-luna", meter="input", quantity=1, amount=0)
    prices = {(rate.subject, rate.tier): usd for rate, usd in admin.get("/p/default/costs/prices/").context["models"]}
    assert [usd.rstrip("0") for usd in prices["gpt-6-luna", "default"]] == ["$0.1", "$0.01", "$0.125", "$0.25", "$0.5"]
    for column in zip(*prices.values(), strict=True):
        assert len({len(usd.partition(".")[2]) for usd in column if usd != "–"}) == 1


@pytest.mark.parametrize(
    ("kind", "name", "meant"),
    [("model", "GPT-6-Astra", "gpt-6-astra"), ("function", "Score", "score"), ("mcp", "CRM", "crm")],
)
def test_a_price_whose_name_matches_nothing_is_not_saved_in_silence(project, admin, kind, name, meant):
    calls = (
        item("function_call", "f", call_id="f", name="score"),
        item("mcp_call", "m", server_label="crm", name="read"),
    )
    store(project, session(), turn(usage=usage(1)), *calls)
    form = {"tier": "default", "source": "Contract", "starts_on": "2026-01-01", "input": 1, "call": 1}
    assert f"Did you mean “{meant}”?" in admin.post(f"/p/default/costs/prices/{kind}/", form | {"name": name}).text
    assert not project.rates.exists()
    saved = admin.post(f"/p/default/costs/prices/{kind}/", form | {"name": "later"}, follow=True)
    assert "No task so far has used “later”" in saved.text


def test_a_container_price_reaches_a_responses_container(project, admin):
    store(project, response("a", shell("a", "ls", "cntr_1"), shell_output("a", ""), counts=(0, 0, 0)))
    set_price(admin, "compute", name="container/1g", minute=1)
    assert totals(project) == [5]


def test_a_price_that_is_set_while_an_import_is_being_projected_applies_to_it(project, admin, monkeypatch):
    def overtaken(*arguments):
        outcome = outcome_of(*arguments)
        set_price(admin, "model", name="gpt-6-astra", input=5)
        return outcome

    records = [each.record for value in (session(), turn(usage=usage(10**6))) for each in unwrap(Found(1, value, 0))]
    stored = ingest(project, {"sess_1": records}, Origin(Channel.COMMAND, "a test"), deferred=True)
    monkeypatch.setattr("sessions.projections.backlog.outcome_of", overtaken)
    project_streams([stored["sess_1"].behind])
    reprice_due_sessions()
    assert totals(project) == [5]


@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has one writer at a time")
@pytest.mark.django_db(transaction=True)
def test_a_new_price_waits_for_work_that_was_priced_and_not_yet_committed(project, admin):
    def set_it():
        with closing(connections["default"]):
            set_price(admin, "model", name="gpt-6-astra", input=5)

    waiting = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        store(project, session(), turn(usage=usage(10**6)))
        setting = pool.submit(set_it)
        eventually(lambda: setting.done() or sql.fetch(waiting))
    setting.result()
    assert totals(project) == [5]
