from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

import pytest
from django.db import connection, transaction

from approvals.core.policy_changes import SAVE_POLICY
from dashboard.as_code.applying import apply_configuration
from sessions.access.guard import admins_of, lock_rules
from sessions.access.people import add_member
from sessions.changes.credentials import new_key, new_link
from sessions.changes.deciding import approve, reject
from sessions.changes.people import DEACTIVATE
from sessions.changes.proposing import submit
from sessions.changes.second_admin import turn_on
from sessions.infrastructure import sql
from sessions.infrastructure.errors import Refused
from sessions.projections.costs.book import lock_prices
from tests.sessions.changes.support import logged
from tests.support.programs import eventually

pytestmark = pytest.mark.django_db(transaction=True)


def at_once(*acts):
    """Whether each one was accepted."""
    barrier = Barrier(len(acts))

    def attempt(act):
        try:
            barrier.wait()
            act()
        except Refused:
            return False
        finally:
            connection.close()
        return True

    with ThreadPoolExecutor(len(acts)) as pool:
        return list(pool.map(attempt, acts))


def test_racing_decisions_take_effect_one_at_a_time(project, guarded):
    ann, bob, cat = guarded.ann, guarded.bob, guarded.cat

    key = submit(project, [new_key("bot", ["ask"])[0]], by=ann)
    accepted = at_once(*(partial(approve, key, by=each) for each in (bob, cat, bob, cat)), partial(reject, key, by=cat))
    assert sum(accepted) == 1
    assert project.keys.count() == len(logged(project, "change.applied")) == (not accepted[-1])

    rivals = [submit(project, [SAVE_POLICY.step(source=f"rules: [] # {n}")], by=ann) for n in range(4)]
    assert sum(at_once(*(partial(approve, each, by=bob) for each in rivals))) == 1
    assert project.policies.count() == 2

    removals = {each: submit(project, [DEACTIVATE.step(user=str(each))], by=ann) for each in (bob, cat)}
    assert sum(at_once(*(partial(approve, change, by=leaving) for leaving, change in removals.items()))) == 1
    assert len(admins_of(project)) == 2


def test_turning_it_on_while_admins_are_removed_never_leaves_one(project, team):
    removals = (partial(submit, project, [DEACTIVATE.step(user=name)], by=team.ann) for name in ("bob", "cat"))
    turned_on, *_ = at_once(partial(turn_on, project, by="a test"), *removals)
    assert turned_on == (len(admins_of(project)) >= 2)


def between_two_locks(first, act, second):
    """Have `act` wait for a transaction that holds the first lock, which then takes the second."""
    if not sql.has_row_locks():
        pytest.skip("SQLite has one lock.")
    waits_for_us = "SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        first()
        acting = pool.submit(at_once, act)
        eventually(lambda: sql.fetch(waits_for_us))
        second()
    assert acting.result() == [True]


def test_approving_a_price_while_the_page_sets_one_does_not_deadlock(project, guarded):
    source = "groups: {}\nprices: [{model: m, from: 2026-01-01, input: 1}]"
    apply_configuration(project, source, {}, by="command line")
    approve(change := project.changes.get(), by=guarded.ann)
    approving = partial(approve, change, by=guarded.bob)
    between_two_locks(partial(lock_prices, project.pk), approving, partial(lock_rules, project))
    assert project.rates.count() == 1


def test_resets_of_one_account_in_two_projects_do_not_deadlock(project, other_project, team):
    add_member(other_project, team.rae.user, ["viewer"], by="a test")
    resetting = partial(submit, other_project, [new_link("reset", "rae")[0]], by="command line")
    between_two_locks(partial(lock_rules, project), resetting, partial(lock_rules, other_project))
