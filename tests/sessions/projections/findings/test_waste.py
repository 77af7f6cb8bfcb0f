"""Loops and a cache that stopped hitting: what is flagged, what is not, and what it cost."""

from decimal import Decimal
from random import Random

import pytest
from django.db import transaction

from dashboard.operations.erasure import erase_log_and_tables
from sessions.domain.prices import Meter
from sessions.ingest.rechecking import check_due_sessions
from sessions.projections import loading
from sessions.projections.costs.book import price_book
from sessions.projections.costs.models import ALWAYS, Rate
from sessions.projections.costs.repricing import Repricing, add_rates, reprice_due_sessions
from sessions.projections.locking import rebuild_project
from tests.sessions.projections.findings.support import calling, chat, commands
from tests.support.captures import T0, store
from tests.support.help_desk import store_help_desk

LOOP, CACHE = "loop", "cache_stopped_hitting"
HIT, COLD = [(5000, 4000), (5000, 4000)], [(5000, 0), (5000, 0)]


def waste(project):
    check_due_sessions()
    found = project.findings.filter(rule__in=[LOOP, CACHE]).order_by("rule", "at")
    return list(
        found.values_list("rule", "key", "message", "evidence", "item_key", "at", "total_cost", "cost_complete")
    )


def set_prices(project, **usd):
    """For a million tokens."""
    priced = {"project": project, "subject": "gpt-6-astra", "tier": "default", "starts_on": ALWAYS, "per": 10**6}
    add_rates(
        project, [Rate(meter=meter, usd=Decimal(each), **priced) for meter, each in usd.items()], Repricing(), by="a"
    )
    reprice_due_sessions()


def sessions(*each, apart=3600, **fields):
    return [r for n, counts in enumerate(each) for r in chat(*counts, name=f"s{n}_", start=T0 + n * apart, **fields)]


QUIET = {
    "polling that ends in a change": calling(*["pending"] * 8, "done"),
    "polling that shows progress": calling(*(f"{n}%" for n in range(8))),
    "slow polling": calling(*["pending"] * 8, apart=60),
    "a tool that waits": calling(*["pending"] * 8, tool="wait_for_job"),
    "polling with sleeps": commands(*[("curl status", "pending"), ("sleep 5", "")] * 6),
    "results that were not captured": [each for each in calling(*["No"] * 8) if each.get("object")],
    "test, edit, test": commands(*(run for n in range(7) for run in [("pytest", f"{9 - n} failed"), ("./fix", "")])),
    "a check between different edits": commands(*(run for n in range(7) for run in [("lint", "OK"), (f"ed {n}", "")])),
    "short prompts": chat((1000, 900), *[(1000, 0)] * 5),
    "pauses": chat((5000, 4096), *[(5000, 0)] * 5, apart=310),
    "contexts that were cut": chat((9000, 8192), (8000, 0), (7000, 0), (6000, 0), (5000, 0)),
    "a provider that reports no cached tokens": sessions(*[[(5000, 0)] * 5] * 11),
    "too few cold sessions": sessions(*[HIT] * 5, *[COLD] * 4, HIT),
    "lone requests after the cache has expired": sessions(*[HIT] * 5, *[[(5000, 0)]] * 6),
    "another model": sessions(*[HIT] * 5)
    + [each for n in range(6) for each in chat(*COLD, name=f"m{n}_", start=T0 + 10**5 + n, model="llama")],
}


@pytest.mark.any_database
@pytest.mark.parametrize("case", QUIET)
def test_honest_work_is_not_flagged(project, case):
    store(project, *QUIET[case])
    assert waste(project) == []


def test_the_request_after_a_compaction_is_no_miss(project):
    records = chat((5000, 4096), (5000, 0), (5000, 0), (5000, 0), (5000, 0))
    records[2]["output"] = [{"type": "compaction", "id": "cmp_1", "encrypted_content": "x"}]
    store(project, *records)
    assert waste(project) == []


def test_a_loop_costs_the_requests_that_repeated_and_follows_prices(project):
    store(project, *calling(*["No"] * 6, counts=(1000, 0, 100)))
    set_prices(project, input=2, output=10)
    [(_, _, message, _, item, _, cost, complete)] = waste(project)
    assert (message, item) == ("The same call was made 6 times, with the same result.", "fc_call_0")
    assert (cost, complete) == (5 * Decimal("0.003"), True)


@pytest.mark.any_database
@pytest.mark.parametrize(
    "records",
    [calling(*["No"] * 6, model="unheard-of"), commands(*[("ls", "a"), ("cat a", "b")] * 5)],
    ids=["no price", "no count for each request"],
)
def test_a_cost_that_is_not_known_is_not_zero(project, api, records):
    store(project, *records)
    [group] = api("read").get("/api/v1/findings/groups?rule=loop").json()["data"]
    assert (group["count"], group["cost"]) == (1, {"total": None, "complete": False})


def test_misses_cost_what_hitting_would_have_saved(project):
    set_prices(project, input=2, cached_input="0.5", output=10)
    store(project, *chat((5000, 4096), (6000, 0), (7000, 0), (8000, 0), (9000, 8000)))
    assert [each[-2:] for each in waste(project)] == [(18_000 * Decimal("1.5") / 10**6, True)]


def test_sessions_that_stop_hitting_are_measured_against_earlier_ones_in_any_order(project):
    set_prices(project, input=2, cached_input="0.5", output=10)
    for n in Random(1).sample(range(11), 11):
        store(project, *chat(*(HIT if n < 5 else [(5000, 0)]), name=f"s{n}_", start=T0 + n * 60))
        check_due_sessions()
    found = waste(project)
    assert [each[-2:] for each in found] == [(4000 * Decimal("1.5") / 10**6, True)] * 6
    list(rebuild_project(project))
    assert waste(project) == found
    erase_log_and_tables(project.sessions.order_by("started_at").last(), "Asked to.", by="a test")
    assert waste(project) == found[:-1]


@pytest.mark.parametrize("ends", [True, False])
def test_a_long_task_gives_the_same_in_any_batches_and_after_a_rebuild(project, ends):
    records = calling(*["No"] * 24, ends=ends, counts=(5000, 0, 10))
    records[1]["usage"]["input_tokens_details"]["cached_tokens"] = 4096
    pairs, results = [records[n : n + 2] for n in range(0, len(records), 2)], []
    for batches in ([records], pairs, [*pairs[:3], *pairs[4:], pairs[3]]):
        with transaction.atomic():
            for batch in batches:
                store(project, *batch)
            results.append(waste(project))
            list(rebuild_project(project))
            results.append(waste(project))
            transaction.set_rollback(True)
    assert [each[0] for each in results[0]] == [CACHE, LOOP]
    assert ("24 times" if ends else "at least 7 times") in results[0][1][2]
    assert all(each == results[0] for each in results)


@pytest.mark.any_database
def test_a_batch_reads_no_more_rows_late_in_a_loop_than_early(project, monkeypatch):
    records, read, as_row = calling(*["No"] * 220, counts=(5000, 0, 10)), [], loading.as_row
    monkeypatch.setattr(loading, "as_row", lambda *given: read.append(1) or as_row(*given))
    counts = []
    for start, end in ((0, 220), (222, 420)):
        store(project, *records[start:end])
        read.clear()
        store(project, *records[end : end + 2])
        counts.append(len(read))
    assert 0 < counts[1] <= counts[0] < 60


@pytest.mark.any_database
def test_the_help_desk_has_its_two_stories(project):
    store_help_desk(project, 2, new_prompt=1, loop=2)
    *cold, loop = waste(project)
    assert [each[0] for each in cold] == [CACHE] * 8
    assert "12 times" in loop[2]
    finding = project.findings.filter(rule=CACHE).select_related("session").first()
    stored, book = finding.session, price_book(project.pk)
    full, cached = (book.price(stored.model, m, stored.started_at.date()) for m in (Meter.INPUT, Meter.CACHED_INPUT))
    most = full.times(stored.input_tokens) - cached.times(stored.input_tokens)
    assert most * Decimal("0.9") < finding.total_cost <= most


@pytest.mark.any_database
def test_the_steady_help_desk_has_none(project):
    store_help_desk(project, 2)
    assert waste(project) == []
