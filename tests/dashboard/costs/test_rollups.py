"""The daily rollups give exactly the figures that the tasks give, whatever has changed since they were made."""

from datetime import date
from decimal import Decimal
from itertools import cycle
from random import Random

import pytest
import time_machine
from django.db import transaction

from dashboard.costs import listing
from dashboard.costs.billing.estimates import estimates
from dashboard.costs.breakdowns import known_costs
from dashboard.costs.change.periods import spent_in
from dashboard.costs.spending import spending, total_in
from dashboard.costs.statements.counting import count, figures_so_far
from dashboard.costs.statements.models import calendar_of
from dashboard.costs.statements.months import Month
from dashboard.demo.simulator.recording import Recording
from dashboard.figures.cover import cover_of
from dashboard.figures.largest import largest_tasks
from dashboard.figures.rollups import task_parts
from dashboard.figures.scope import NONE, Scope
from dashboard.findings.choosing import ACKNOWLEDGED, Choice
from dashboard.findings.tallies import rows_of
from dashboard.health.measures import measure
from dashboard.health.session_sums import session_sums
from dashboard.operations.erasure import erase_session
from dashboard.tools.counting import waste_of
from dashboard.tools.failures import groups_in
from dashboard.tools.trends import sparklines
from dashboard.tools.usage import usage_in
from sessions.domain.prices import Meter
from sessions.infrastructure.days import find_zone
from sessions.ingest.storing import record_action
from sessions.models import (
    CallRollup,
    Finding,
    FindingRollup,
    LabelRollup,
    Rate,
    RollupZone,
    SplitSession,
    StaleMark,
    TaskRollup,
)
from sessions.projections.costs.book import price_book
from sessions.projections.costs.repricing import Repricing, add_rates, reprice_due_sessions
from sessions.projections.daily import labels, rolling
from sessions.projections.daily.models import RANKED
from sessions.projections.daily.rolling import roll_up_stale_days
from tests.dashboard.costs.statements.support import charge
from tests.support.agents import AGENT, RESEARCH
from tests.support.captures import T0, at, command, event, lines, session, store, store_bytes, turn, usage
from tests.support.specimens import specimen

DAY = 86_400


@pytest.fixture
def later():
    """So that the months of the tests' tasks are over."""
    with time_machine.travel(T0 + 90 * DAY) as clock:
        yield clock


def raise_finding(project, session_id, key):
    record_action(project, session_id, Finding.raising("made_up", key, "warning", "Look."), by="a test")


def everything(project, **filters):
    return Scope(project, None, None, project.zone, filters)


def figures(scope):
    return {
        "days": spending(scope, "day", then="agent"),
        "teams": spending(scope, "metadata.team"),
        "costs": list(known_costs(scope)),
        "health": {key: (each.verdicts, list(each.milliseconds)) for key, each in measure(scope, "model").items()},
        "tools": [(each.name, each.endings, list(each.durations), each.cost) for each in usage_in(scope)],
        "bought": spent_in(scope),
        "failures": list(groups_in(scope)),
        "findings": rows_of(Choice(scope)),
    }


def rarer_figures(scope):
    groups = groups_in(scope)
    return {
        "fees": spending(scope, "tool", then="day"),
        "teams": spending(scope, "model", then="metadata.team"),
        "sessions": {name: float(f"{total:.9g}") for name, total in session_sums(scope).items()},
        "largest": [list(largest_tasks(scope, column, 3)[:3]) for column in RANKED],
        "waste": waste_of(scope, groups.ids),
        "trends": sparklines(scope, groups.ids),
        "orders": [each.ids for each in (groups.new_or_back(), groups.newest_first(), groups.last_seen_first())],
        "acknowledged": rows_of(Choice(scope, ACKNOWLEDGED)),
        "bill": estimates(scope, price_book(scope.project.pk), set()),
    }


def assert_same_as_the_tasks(scope, figures=figures):
    with transaction.atomic():
        RollupZone.objects.all().delete()
        expected = figures(scope)
        transaction.set_rollback(True)
    assert figures(scope) == expected


def store_task(project, number, start, tokens=10**6, **setup):
    id = f"sess_{number}"
    call = at(start, command("cmd", exit_code=number % 2, duration_ms=number), id)
    return store(project, session(id, **setup), turn(start=start, session_id=id, usage=usage(tokens)), call)


@pytest.mark.parametrize("runtime", ["agents_api", "responses", "agents_sdk"])
def test_records_that_arrive_in_pieces(project, runtime):
    records = specimen(runtime)
    pieces = [records[start : start + len(records) // 6] for start in range(0, len(records), len(records) // 6)]
    Random(1).shuffle(pieces)
    for piece in pieces:
        store_bytes(project, lines(*piece))
        assert_same_as_the_tasks(everything(project))
        roll_up_stale_days()
    assert TaskRollup.objects.exists()
    assert CallRollup.objects.exists()
    assert [part.model for part in task_parts(everything(project))] == [TaskRollup]
    assert_same_as_the_tasks(everything(project))


def reprice(project):
    rate = Rate(project=project, subject="gpt-6-astra", tier="default", meter=Meter.INPUT, usd=Decimal(7), per=10**6)
    rate.starts_on = date(2026, 1, 1)
    add_rates(project, [rate], Repricing(), by="a test")
    reprice_due_sessions()


@pytest.mark.parametrize(
    "change",
    [
        lambda project: store(project, session(name="renamed")),
        lambda project: store(project, turn(start=T0 - 14 * DAY, usage=usage(10**6))),
        lambda project: store(project, at(T0, command("cmd", exit_code=1))),
        lambda project: store(project, at(T0, command("another"))),
        lambda project: store(project, session(metadata={"team": "support"})),
        lambda project: raise_finding(project, "sess_1", "late"),
        reprice,
    ],
    ids=[
        "an agent is renamed",
        "a task is older",
        "a call ends",
        "a call is added",
        "metadata is set",
        "a finding is raised",
        "a price is set",
    ],
)
def test_a_change_to_a_day_that_was_rolled_up(project, change):
    running = at(T0, command("cmd", status="in_progress", exit_code=None))
    store(project, session(), turn(status="in_progress", seconds=None, usage=usage(10**6)), running)
    roll_up_stale_days()
    before = figures(everything(project))
    change(project)
    after = figures(everything(project))
    assert after != before
    roll_up_stale_days()
    assert not StaleMark.objects.exists()
    assert figures(everything(project)) == after
    assert_same_as_the_tasks(everything(project))


def test_an_agent_that_is_named_late_gets_the_earlier_failures(project):
    store_task(project, 1, T0, name="first")
    store(project, session("sess_1", name="second"))
    assert [len(groups_in(everything(project, agent=name))) for name in ("first", "second")] == [0, 1]


def test_keys_of_metadata_that_are_cut_to_the_same_name_do_not_count_a_task_twice(project):
    store_task(project, 1, T0, metadata={"k" * 400 + end: end for end in "ab"})
    [row] = spending(everything(project), "metadata." + "k" * 400)
    assert (row.tasks, bool(row.key)) == (1, True)


def test_filters_and_zones_with_many_stale_days_between_fresh_ones(project):
    project.reporting_zone = "Asia/Kathmandu"
    project.save()
    for number in range(12):
        setup = {"name": "ab "[number % 3].strip(), "model": ["gpt-6-astra", "unpriced"][number % 2]}
        store_task(project, number, T0 + number * DAY + number * 7_000, **setup)
    roll_up_stale_days()
    for number in (0, 2, 5, 8, 11):
        store_task(project, 100 + number, T0 + number * DAY + number * 7_000)
    chosen = [{}, {"agent": "a"}, {"agent": NONE}, {"model": "unpriced"}, {"verdict": "completed,failed"}]
    for filters in chosen:
        assert_same_as_the_tasks(everything(project, **filters))
    assert len(task_parts(everything(project))) == 4
    assert_same_as_the_tasks(Scope(project, date(2026, 11, 5), date(2026, 11, 9), project.zone))
    assert_same_as_the_tasks(Scope(project, date(2026, 11, 5), date(2026, 11, 9), find_zone("America/Adak")))

    project.reporting_zone = "America/Adak"
    project.save()
    assert_same_as_the_tasks(everything(project))
    roll_up_stale_days()
    assert [part.model for part in task_parts(everything(project))] == [TaskRollup]
    assert_same_as_the_tasks(everything(project))


def store_task_of_several_models(project):
    recording = Recording(AGENT, {}, T0, Random(1))
    recording.play(RESEARCH)
    recording.read_saved_objects(), recording.read_traces()
    store(project, *recording.envelopes)
    return project.tasks.get(cost_by_model__isnull=False)


def test_a_model_also_chooses_the_tasks_whose_subagents_used_it(project):
    task = store_task_of_several_models(project)
    roll_up_stale_days()
    scope = everything(project, model=next(name for name in task.cost_by_model if name != task.model))
    assert total_in(scope).total_cost >= task.total_cost > 0
    assert_same_as_the_tasks(scope)


def test_a_model_chooses_the_findings_of_the_tasks_that_it_chooses(project, later):
    """The model of an evaluation has charges, but is not among those that the task's own row names."""
    task = store_task_of_several_models(project)
    key = task.session.key
    raise_finding(project, key, "on a later day")
    roll_up_stale_days()
    evaluation = {"id": "e", "outcome_id": "o", "turn_id": task.key, "status": "completed", "verdict": "pass"}
    configured = {"id": key, "object": "agent.session", "outcome": {"id": "o", "model": "judge"}}
    store(project, configured, event("outcome.evaluation.completed", key, evaluation=evaluation | {"usage": usage(9)}))
    scope = everything(project, model="judge")
    assert list(scope.tasks()) == [task]
    assert "made_up" in [row.rule for row in rows_of(Choice(scope))]
    roll_up_stale_days()
    assert_same_as_the_tasks(scope)


def test_pages_with_rollups_take_the_ends_of_the_calendar(project, viewer):
    store_task(project, 1, T0)
    roll_up_stale_days()
    queries = cycle(
        [
            "from=0001-01-01&to=9999-12-31&since=1970-01-01",
            "from=9999-12-31&before=8999-12-31T23:59-14:00",
            "to=0001-01-01",
        ]
    )
    for page, query in zip(
        ["", "compare/", "tools/failures/", "tasks/", "tools/failures/", "costs/", "findings/"], queries, strict=False
    ):
        assert viewer.get(f"/p/default/{page}?{query}").status_code == 200


@pytest.mark.parametrize(
    "page", ["tasks/?sort=duration&", "costs/tasks/?", "costs/?", "tools/failures/?", "findings/?"]
)
def test_pages_with_rollups_take_a_filter_that_chooses_nothing(project, viewer, page):
    store_task(project, 1, T0)
    roll_up_stale_days()
    assert viewer.get(f"/p/default/{page}agent=nobody").status_code == 200


def test_a_day_that_costs_more_than_a_column_holds(project):
    for number in range(3):
        store_task(project, 2 * number, T0)
    project.tasks.update(total_cost=Decimal(8_000_000))
    roll_up_stale_days()
    assert total_in(everything(project)).total_cost == 24_000_000


def overtake(monkeypatch, name, meanwhile):
    """It happens once, after that step of rolling has read its rows."""
    read = getattr(rolling, name)

    def read_and_be_overtaken(*arguments):
        rows = read(*arguments)
        monkeypatch.undo()
        meanwhile()
        return rows

    monkeypatch.setattr(rolling, name, read_and_be_overtaken)


def test_a_change_while_a_day_is_being_added_up_is_not_lost(project, monkeypatch):
    store_task(project, 1, T0)
    overtake(monkeypatch, "rollups_of_day", lambda: store_task(project, 2, T0))
    roll_up_stale_days()
    assert total_in(everything(project)).tasks == 2


@pytest.mark.parametrize("step", ["rollups_of_day", "lacking_keys"], ids=["a day", "a month"])
def test_a_slow_worker_does_not_replace_newer_rollups(project, monkeypatch, later, step):
    store_task(project, 1, T0)
    overtake(monkeypatch, step, lambda: (store_task(project, 2, T0), roll_up_stale_days()))
    roll_up_stale_days()
    assert total_in(everything(project)).tasks == 2


def test_a_month_is_read_only_while_it_has_all_of_its_days(project, monkeypatch, later):
    for number in range(3):
        store_task(project, number, T0 + number * DAY)
    roll_up_stale_days()
    assert len(cover_of(everything(project)).periods) == 1
    store_task(project, 3, T0)
    assert total_in(everything(project)).tasks == 4
    monkeypatch.setattr(rolling, "_roll_up_month", lambda month: None)
    roll_up_stale_days()
    assert (len(cover_of(everything(project)).periods), total_in(everything(project)).tasks) == (3, 4)


def test_a_key_with_a_value_for_each_session_is_read_from_the_tasks(project, monkeypatch, later):
    monkeypatch.setattr(labels, "MAX_VALUES", 2)
    for number in range(4):
        store_task(project, number, T0 + DAY * (number == 3), metadata={"ticket": str(number)})
    roll_up_stale_days()
    assert {*LabelRollup.objects.values_list("value", flat=True)} == {None, "3"}
    assert [row.key for row in spending(everything(project), "metadata.ticket")] == list("0123")


def test_sessions_that_run_over_days_months_and_models(project, later):
    random = Random(2)

    def add_task(key, number):
        start = T0 + random.choice([-3, 0, 0, 1, 20, 28, 29]) * DAY + random.choice([0, 50_395])
        setup = session(
            key,
            model=random.choice(["gpt-6-astra", "unpriced"]),
            name="ab"[int(key) % 2],
            metadata={"team": key} if key < "3" else {},
        )
        counts = random.choice([None, usage(random.randrange(400_000))])
        task = turn(f"t{number}", start, number + 1, random.choice(["completed", "failed"]), key, usage=counts)
        calls = [command(f"c{number}{n}", output=random.choice("xy"), exit_code=1, turn_id=f"t{number}") for n in "12"]
        store(project, at(start, setup, key), task, *(at(start, call, key) for call in calls[: random.randrange(3)]))
        later.move_to(start)
        raise_finding(project, key, f"f{number}")
        if number % 4 == 0:
            charge(project, key, number + 1)
            action = {"type": "finding.acknowledged", "rule": "made_up", "key": f"f{number}", "note": "Seen"}
            record_action(project, key, action, by="a test")
        later.move_to(T0 + 90 * DAY)

    for number in range(16):
        add_task(str(number % 6), number)
    roll_up_stale_days()
    add_task("1", 16)
    autumn = Scope(project, date(2026, 10, 1), date(2026, 12, 1), project.zone)
    assert_same_as_the_tasks(autumn, lambda scope: figures(scope) | rarer_figures(scope))
    roll_up_stale_days()
    assert SplitSession.objects.exists()
    assert FindingRollup.objects.exclude(follows=None).exists()
    for scope in (
        autumn.where("verdict", "failed"),
        autumn.where("since", "2026-11-03T12:00").where("before", "2026-12-01"),
        autumn.during(date(2026, 11, 1), date(2026, 12, 31)).where("model", "unpriced").where("agent", "b"),
    ):
        assert cover_of(scope).periods
        assert_same_as_the_tasks(scope, lambda scope: figures(scope) | rarer_figures(scope))
    november = Month(2026, 11), calendar_of(project).period_of(Month(2026, 11))
    assert figures_so_far(project, *november) == count(project, november[1]).figures


def test_an_erasure_takes_the_calls_out_at_once(project):
    erased = store_task(project, 1, T0)
    roll_up_stale_days()
    assert CallRollup.objects.exists()
    erase_session(erased, "Asked for", by="a test")
    assert not CallRollup.objects.exists()
    assert_same_as_the_tasks(everything(project))


@pytest.mark.parametrize(
    ("query", "many"), [("costs?group=task", 9), ("health?group=session", 9), ("costs?group=session", 1)]
)
def test_rows_of_tasks_and_sessions_are_the_same_a_page_at_a_time(project, api, monkeypatch, query, many):
    monkeypatch.setattr(listing, "_MANY_TASKS", many)
    for key in ("b", "C", "a"):
        store(project, session(key), *(turn(name, session_id=key, usage=usage(ord(key))) for name in ("t1", "T2")))
    client, rows, cursor = api("read"), [], ""
    while cursor is not None:
        page = client.get(f"/api/v1/{query}&limit=2&cursor={cursor}").json()
        rows, cursor = rows + page["data"], page["next"]
    expected = spending(everything(project), query.partition("=")[2])
    assert [(row["key"], row.get("session_id"), Decimal(row["cost"]["total"])) for row in rows] == [
        (row.key, row.session_id, row.total_cost) for row in expected
    ]
