import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from html import unescape
from random import Random

import pytest

from dashboard.demo.simulator.recording import Recording
from dashboard.demo.stories import STORIES
from dashboard.operations.erasure import erase_session
from tests.dashboard.costs.test_pages import table
from tests.support.captures import T0, hosted, session, store, turn, usage
from tests.support.help_desk import store_help_desk
from tests.support.responses import response

DAY = 86_400
TUESDAY, WEDNESDAY = "from=2026-11-03&to=2026-11-03", "from=2026-11-04&to=2026-11-04"
USUAL = usage(10_000, 8000, 200)


def task(project, key, day, counts=USUAL, **fields):
    store(project, session(key, **fields), turn(f"turn_{key}", T0 + day * DAY, session_id=key, usage=counts))


def causes(reply):
    return {part["cause"]: Decimal(part["amount"]) for part in reply["parts"] if part["amount"] != "0"}


def change(api, query=WEDNESDAY):
    return api("read").get(f"/api/v1/costs/change?{query}").json()


@pytest.mark.any_database
@pytest.mark.parametrize(
    ("cause", "later"),
    [
        ("mix", {"model": "gpt-6-luna"}),
        ("price", {"tier": "priority"}),
        ("cache", {"counts": usage(10_000, 0, 200)}),
        ("containers", {"environment": hosted()}),
    ],
)
def test_one_change_in_a_capture_lands_on_its_cause(project, api, cause, later):
    task(project, "a", 0)
    task(project, "b", 1, **later)
    reply = change(api)
    assert causes(reply) == {cause: Decimal(reply["after"]) - Decimal(reply["before"])}
    assert reply["complete"]


@pytest.mark.any_database
def test_long_context_rates_count_as_prices(project, api):
    store(project, response("a", counts=(200_000, 0, 0)), response("b", start=T0 + DAY, counts=(400_000, 0, 0)))
    before = Decimal((reply := change(api))["before"])
    assert causes(reply) == {"tokens_per_task": before, "price": 2 * before}


def test_the_ends_are_the_cost_routes_totals_even_after_an_erasure(project, api):
    random = Random(1)
    for number, tell in enumerate(STORIES[2:]):
        story = tell(random)
        recording = Recording(story.agent, story.metadata, T0 + number % 2 * DAY, random)
        for script in story.scripts:
            recording.play(script)
        recording.read_saved_objects()
        recording.read_traces()
        store(project, *recording.envelopes)
    erase_session(project.sessions.order_by("-total_cost")[0], "Asked", by="ann")
    reader = api("read")
    for filters in ("", "&verdict=completed", "&tz=Asia/Kathmandu"):
        reply = reader.get(f"/api/v1/costs/change?{WEDNESDAY}{filters}").json()
        for end, days in (("before", TUESDAY), ("after", WEDNESDAY)):
            rows = reader.get(f"/api/v1/costs?{days}{filters}").json()["data"]
            assert Decimal(reply[end]) == sum(Decimal(row["cost"]["total"]) for row in rows) > 0
        assert sum(causes(reply).values()) == Decimal(reply["after"]) - Decimal(reply["before"])


@pytest.mark.any_database
def test_the_help_desks_broken_cache_is_found_and_steady_days_say_little(project, viewer, api):
    store_help_desk(project, 3, new_prompt=1)
    broken, steady = (f"from={day}&to={day}" for day in (datetime.now(UTC).date() - timedelta(n) for n in (1, 2)))
    page = viewer.get(f"/p/default/costs/change/?{broken}").context
    assert re.fullmatch(
        r"The largest cause is a lower cache hit rate \S+ chiefly from help-desk on gpt-6-sol.", page["sentence"]
    )
    before, after = page["steps"][3].sources[0].periods
    assert (before.words[0], after.words) == ("9", "0% cached")
    assert viewer.get(after.address).context["task_count"] == 8
    reply = change(api, steady)
    assert sum(map(abs, causes(reply).values())) < Decimal(reply["before"]) / 100


def test_tasks_of_unknown_cost_are_named_and_move_no_part(project, viewer, api):
    task(project, "a", 0, environment=hosted("env_a"))
    task(project, "b", 1, environment=hosted("env_b"))
    task(project, "c", 1, counts=None)
    task(project, "d", 2, counts=None)
    reply = change(api)
    assert (causes(reply), reply["complete"]) == ({}, False)
    assert reply["periods"]["after"] == {"from": "2026-11-04", "to": "2026-11-04", "tasks": 2, "incomplete_tasks": 1}
    page = viewer.get(f"/p/default/costs/change/?{WEDNESDAY}").text
    address = unescape(re.search(r'missing from <a href="([^"]+)">1 task in the later period', page)[1])
    assert [each.key for each in viewer.get(address).context["page"]] == ["turn_c"]
    assert "<dd>unknown</dd>" in viewer.get("/p/default/costs/change/?from=2026-11-05&to=2026-11-05").text


@pytest.mark.any_database
def test_the_cost_page_leads_to_a_waterfall_that_adds_up_as_shown(project, viewer):
    task(project, "a", 0, usage(333_333, 1111, 777))
    task(project, "b", 1, usage(123_457, 99_999, 13), name="<b>new</b>")
    task(project, "c", 1, usage(400_001, 7, 3333))
    costs = viewer.get(f"/p/default/costs/?{WEDNESDAY}").context
    [address] = {costs["change_address"], costs["by_day"].lines[0].why}
    assert viewer.get(costs["by_day"].lines[0].address).context["change_address"] == address
    assert viewer.get("/p/default/costs/?from=2026-11-01").context["steepest"]["address"] == address
    page = viewer.get(address).text
    shown = re.findall(r'<span class="figure">(.*?)</span>', page)
    *amounts, after = (Decimal(each.replace("$", "").replace("−", "-")) for each in shown)
    assert (len(amounts), sum(amounts)) == (8, after)
    assert "&lt;b&gt;new" in page
    assert "<b>new" not in page
    before, later = (
        sum(each.total_cost for each in project.tasks.filter(session__key__in=keys)) for keys in ("a", "bc")
    )
    assert (
        sum(Decimal(row["Amount"]) for row in table(viewer, f"costs/change/?{WEDNESDAY}&csv=change")) == later - before
    )


@pytest.mark.any_database
def test_a_longer_period_counts_as_volume_and_the_page_says_so(project, viewer, api):
    for day in range(3):
        task(project, f"s{day}", day)
    query = "from=2026-11-04&to=2026-11-05&before_from=2026-11-03&before_to=2026-11-03"
    assert causes(change(api, query)) == {"volume": Decimal("0.038")}
    assert "ignored" not in change(api, query)
    assert "A day cost $0.038 before and $0.038 after" in viewer.get(f"/p/default/costs/change/?{query}").text


@pytest.mark.any_database
def test_periods_that_cannot_be_read_are_refused_by_the_route_and_break_no_page(project, viewer, api):
    task(project, "a", 0)
    reader = api("read")
    for query in (
        "from=2026-11-03",
        "from=2026-11-03&to=2026-11-01",
        "from=0001-01-01&to=9999-12-31",
        f"{TUESDAY}&before_from=2026-11-02&before_to=2026-11-01",
    ):
        assert reader.get(f"/api/v1/costs/change?{query}").status_code == 400, query
        assert viewer.get(f"/p/default/costs/change/?{query}").status_code == 200
    assert causes(reader.get("/api/v1/costs/change?from=2020-01-01&to=2020-01-01").json()) == {}
