from decimal import Decimal

import pytest

from sessions.projections.locking import rebuild_project
from tests.support.captures import T0, hosted, session, store, turn

BEFORE_BILLING_BY_THE_MINUTE = 1_777_600_000  # 1 May 2026


def minutes(project):
    return list(project.tasks.order_by("dated_at", "key").values_list("container_minutes", flat=True))


@pytest.mark.parametrize(
    ("spans", "billed"),
    [
        ([(0, 0)], [5]),
        ([(0, 301)], [6]),
        ([(0, 10), (1000, 10), (2000, 400)], [5, 0, 2]),
        ([(0, 600), (300, 600)], [10, 5]),
        ([(0, 600), (100, 60), (500, 160)], [10, 0, 1]),
    ],
)
@pytest.mark.parametrize("order", [list, reversed])
def test_each_task_pays_for_the_minutes_that_it_adds(project, spans, billed, order):
    for record in order([session(environment=hosted()), *(turn(f"turn_{a}", T0 + a, b) for a, b in spans)]):
        stored = store(project, record)
    assert minutes(project) == billed
    assert stored.container_cost == sum(billed) * Decimal("0.006")


def test_sessions_that_share_an_environment_pay_one_minimum_even_after_a_rebuild(project):
    store(project, session("sess_2", environment=hosted()), turn("turn_2", T0 + 900, 60, session_id="sess_2"))
    store(project, session(environment=hosted()), turn(seconds=270))
    assert dict(project.sessions.values_list("key", "container_minutes")) == {"sess_1": 5, "sess_2": 1}
    list(rebuild_project(project))
    assert minutes(project) == [5, 1]


def test_an_environment_is_not_shared_across_projects(project, other_project):
    for each in (project, other_project):
        store(each, session(environment=hosted()), turn())
    assert minutes(project) == minutes(other_project) == [5]


def test_early_sessions_are_billed_in_twenty_minute_blocks(project):
    stored = store(project, session(environment=hosted()), turn(start=BEFORE_BILLING_BY_THE_MINUTE, seconds=1260))
    assert (stored.container_minutes, stored.container_cost) == (40, Decimal("0.24"))


@pytest.mark.parametrize(("size", "usd"), [("small", "0.0075"), ("large", "0.12"), (None, "0.03")])
def test_a_container_is_charged_by_size_and_an_unreported_size_is_assumed_medium(project, size, usd):
    task = store(project, session(environment=hosted(size=size)), turn()).tasks.get()
    assert task.container_cost == Decimal(usd)
    assert any("assumed" in note for note in task.cost_notes) == (size is None)


def test_a_self_hosted_environment_costs_nothing(project):
    assert store(project, session(environment={"type": "self_hosted", "id": "env_1"}), turn()).container_cost == 0


def test_high_charges_the_minimum_for_every_task(project):
    stored = store(project, session(environment=hosted()), turn(), turn("turn_2", T0 + 60))
    assert (stored.total_cost, stored.high_cost) == (Decimal("0.03"), Decimal("0.06"))
