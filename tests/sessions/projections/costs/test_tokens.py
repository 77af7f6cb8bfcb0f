from datetime import date, timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from sessions.domain.prices import Meter
from sessions.projections.costs import published
from sessions.projections.costs.book import price_book
from sessions.projections.costs.models import PriceEdition, Rate
from sessions.projections.locking import rebuild_project
from tests.support.captures import T0, at, derived, event, hosted, item, session, store, subagent, turn, usage


def children(*counts):
    return [turn(f"child_{n}", T0 + 1, 2, subagent_id=f"subagent_{n}", usage=usage(n)) for n in counts]


def test_cached_tokens_are_not_also_charged_at_the_full_rate(project):
    stored = store(project, session(), turn(usage=usage(17_903, cached=17_817)))
    assert dict(stored.tasks.get().charges.values_list("meter", "quantity")) == {"input": 86, "cached_input": 17_817}
    assert stored.total_cost == Decimal("0.018677")


def test_cached_tokens_with_no_cached_rate_leave_the_cost_incomplete(project):
    Rate.objects.filter(subject="gpt-6-astra", meter=Meter.CACHED_INPUT).delete()
    stored = store(project, session(), turn(usage=usage(1000, cached=900)))
    assert (stored.total_cost, stored.cost_complete) == (Decimal("0.001"), False)


def test_subagents_tokens_are_counted_once_whatever_else_reports_them(project):
    trace = {"id": "turn_1", "object": "agent.session.trace", "session_id": "sess_1", "otlp": {}}
    store(project, session())
    for record in (
        turn(usage=usage(29_899)),
        *children(3031, 4421, 10_709, 11_738),
        session(usage=usage(29_899)),
        trace,
    ):
        assert store(project, record).input_tokens == 29_899


def test_subagents_that_exceed_the_roots_count_are_added_and_it_says_so(project):
    task = store(project, session(), turn(usage=usage(100)), *children(300)).tasks.get()
    assert task.input_tokens == 400
    assert "added" in task.cost_notes[0]


def test_the_roots_own_count_is_incomplete_until_its_subagents_is_known(project):
    stored = store(project, session(), subagent(), event("turn.completed", turn=turn(), usage=usage(100)))
    assert (stored.input_tokens, stored.cost_complete) == (100, False)
    stored = store(project, *children(30))
    assert (stored.input_tokens, stored.cost_complete) == (130, True)


def test_a_sessions_count_stands_in_until_its_turns_have_theirs(project):
    assert store(project, session(usage=usage(1000)), turn()).total_cost == Decimal("0.01")
    stored = store(project, turn(usage=usage(1000)))
    assert (stored.total_cost, stored.tasks.count()) == (Decimal("0.01"), 1)


def test_one_task_has_one_figure_everywhere_in_the_api(project, api):
    store(project, session(environment=hosted()), turn(usage=usage(10_000, 8000, 200, 50)))
    get = api("read").get
    shown = get("/api/v1/sessions/sess_1").json()
    paths = ["sessions", *(f"costs?group={group}" for group in ("day", "task", "session", "model"))]
    costs = [shown["cost"], shown["tasks"][0]["cost"], *(get(f"/api/v1/{p}").json()["data"][0]["cost"] for p in paths)]
    amounts = {"tokens": "0.038", "container": "0.03", "tools": "0", "total": "0.068", "high": "0.073"}
    assert costs == [amounts | {"container_minutes": 5, "complete": True}] * 7


def test_importing_again_with_new_times_changes_nothing_and_equal_turns_both_count(project):
    records = [session(), turn(usage=usage(1000)), event("turn.completed", turn=turn("turn_2", usage=usage(1000)))]
    assert store(project, *(at(T0 + 20, record) for record in records)).input_tokens == 2000
    before = derived(project)
    store(project, *(at(T0 + 9000, record) for record in records))
    assert derived(project) == before


def test_an_unknown_model_is_incomplete_rather_than_free(project):
    stored = store(project, session(model="mystery", environment=hosted()), turn(usage=usage(1000)))
    assert (stored.input_tokens, stored.total_cost, stored.cost_complete) == (1000, Decimal("0.03"), False)


def test_a_count_replaces_null_and_is_replaced_only_by_a_revision(project):
    store(project, session())
    seen = [store(project, at(T0 + n, turn(usage=each))) for n, each in enumerate([None, usage(900), usage(70), None])]
    assert [(each.input_tokens, each.cost_complete) for each in seen] == [(None, False), (900, True), *[(70, True)] * 2]


@pytest.mark.parametrize(
    ("tier", "usd"), [("auto", 10), ("flex", 5), ("priority", 20), ("fast", 20), ("ultrafast", 60)]
)
def test_a_turn_is_charged_at_its_tiers_short_context_rate(project, tier, usd):
    stored = store(project, session(tier=tier), turn(usage=usage(10**6)))
    assert (stored.total_cost, stored.cost_complete) == (usd, True)


def test_an_unknown_tier_is_not_charged_at_the_standard_rate(project):
    assert not store(project, session(tier="warp"), turn(usage=usage(1000))).cost_complete


@pytest.mark.parametrize("timed", [True, False])
def test_each_task_is_charged_for_the_model_that_it_started_with(project, timed):
    for start, model in ((T0, "gpt-6-astra"), (T0 + 60, "gpt-6-sol")):
        begun = [turn(model, start, None, "in_progress"), event("in_progress", session=session(model=model))]
        ended = [turn(model, start, usage=usage(10**6)), event("idle", session=session(model=model))]
        for moment, records in ((start + 1, begun), (start + 11, ended)):
            stored = store(project, *(at(moment, record) if timed else record for record in records))
    assert dict(stored.tasks.values_list("model", "total_cost")) == {"gpt-6-astra": 10, "gpt-6-sol": 2}


@pytest.mark.parametrize(("ttl", "high"), [("30m", "12.5"), ("12h", "25")])
def test_high_takes_uncached_input_at_the_cache_write_rate(project, ttl, high):
    stored = store(project, session(), turn(usage=usage(10**6), prompt_cache_options={"ttl": ttl}))
    assert stored.high_cost == Decimal(high)


def test_only_completed_searches_are_charged_and_high_adds_page_visits(project):
    actions = [("search", "completed"), ("other", "completed"), ("open_page", "completed"), ("search", "incomplete")]
    searches = [item("web_search_call", a + s, status=s, action={"type": a}) for a, s in actions]
    stored = store(project, session(), turn(), *searches)
    assert (stored.tool_cost, stored.high_cost) == (Decimal("0.02"), Decimal("0.03"))


def test_a_new_edition_of_the_prices_applies_from_tomorrow_and_never_moves_the_past(project, monkeypatch):
    today = timezone.now().date()
    store(project, session(), turn(start=int(timezone.now().timestamp()) - 86_400, usage=usage(10**6)))
    before = derived(project)
    halved = {"subject": "gpt-6-astra", "tier": "default", "meter": Meter.INPUT, "usd": Decimal(5), "per": 10**6}
    monkeypatch.setattr(published, "_published_rates", lambda: [Rate(starts_on=date(2000, 1, 1), **halved)])
    PriceEdition.objects.all().delete()
    published.update_price_book()
    list(rebuild_project(project))
    assert derived(project) == before
    assert [price_book(0).price("gpt-6-astra", Meter.INPUT, today + timedelta(n)).usd for n in (0, 2)] == [10, 5]


def test_the_task_that_the_manual_works_by_hand(project):
    child = turn("child", T0 + 1, 2, subagent_id="subagent_1", usage=usage(10_000, 0, 500))
    facts = {"openai.managed_agents.subagent.id": "subagent_1", "gen_ai.request.model": "gpt-6-luna"}
    span = {"name": "invoke_agent", "startTimeUnixNano": (T0 + 1) * 10**9, "endTimeUnixNano": (T0 + 3) * 10**9}
    span["attributes"] = [{"key": key, "value": {"stringValue": value}} for key, value in facts.items()]
    trace = {"id": "turn_1", "object": "agent.session.trace", "session_id": "sess_1"}
    trace["otlp"] = {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}
    web = [
        item("web_search_call", f"web_{n}", action={"type": kind})
        for n, kind in enumerate(["search", "search", "open_page"])
    ]
    root = turn(seconds=130, usage=usage(50_000, 30_000, 2000))
    task = store(project, session(environment=hosted()), root, child, trace, *web).tasks.get()
    figures = [task.total_cost, task.high_cost, task.cache_savings, task.delegated_cost, task.minimum_cost]
    assert figures == list(map(Decimal, ["0.25625", "0.2915", "0.27", "0.00125", "0.012"]))
