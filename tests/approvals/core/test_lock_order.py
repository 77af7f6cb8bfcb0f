"""Work that waits for an erasure must hold nothing that the erasure goes on to need."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from django.db import connection, transaction

from approvals.core.asking import ask
from approvals.policy.rules import Call
from dashboard.operations.erasure import erase_session
from sessions.access.people import add_member, create_user
from sessions.access.second_factor import require_second_factor
from sessions.changes.identity import REQUIRE_SECOND_FACTOR
from sessions.changes.proposing import submit
from sessions.changes.second_admin import TURN_OFF, turn_on
from sessions.infrastructure import sql
from sessions.infrastructure.errors import Conflict
from sessions.projections.locking import lock_session
from tests.approvals.support import CALL_ID, policy
from tests.support.captures import store
from tests.support.programs import eventually
from tests.support.responses import call, response

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has one lock."),
]
PAY = Call("pay", {"amount": 1})
LIMIT = "tool: pay, action: review, limit: {over: 5, within: 1h}"


def start_and_let_block(pool, act):
    def count_blocked():
        sql.fetch("SELECT pg_stat_clear_snapshot()")
        blocked = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        return len(sql.fetch(blocked))

    def run():
        try:
            return act()
        finally:
            connection.close()

    before, started = count_blocked(), pool.submit(run)
    eventually(lambda: count_blocked() > before)
    return started


@pytest.mark.parametrize(
    "change",
    [
        lambda project: turn_on(project, by="a test"),
        lambda project: require_second_factor(project, True, by="a test"),
        lambda project: submit(project, [REQUIRE_SECOND_FACTOR.step(required=True)], by="a test"),
        lambda project: submit(project, [TURN_OFF.step()], by="a test"),
    ],
    ids=["second admin on", "second factor", "second factor as a change", "second admin off"],
)
def test_a_settings_change_an_ask_and_an_erasure_do_not_deadlock(project, change, request):
    policy(project, LIMIT)
    for name in ("ann", "bob"):
        add_member(project, create_user(name, None), ["admin"], by="a test")
    if "off" in request.node.callspec.id:
        turn_on(project, by="a test")
    session = store(project, response("a"))

    with ThreadPoolExecutor(2) as pool, transaction.atomic():
        lock_session(project, session.key)
        asking = start_and_let_block(pool, partial(ask, project, session.key, CALL_ID, PAY, by="an agent"))
        changing = start_and_let_block(pool, partial(change, project))
        erase_session(session, "Asked to", by="a test")

    assert changing.exception() is None
    assert isinstance(asking.exception(), Conflict)


def test_an_erasure_and_an_ask_under_another_name_do_not_deadlock(project):
    policy(project, LIMIT)
    session = store(project, response("a", call(CALL_ID)))
    ask(project, "ticket", CALL_ID, PAY, by="an agent")

    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        lock_session(project, "ticket")
        erasing = start_and_let_block(pool, partial(erase_session, session, "Asked to", by="a test"))
        assert ask(project, "ticket", "call_0", PAY, by="an agent")[1]

    assert erasing.exception() is None
