"""Asking and claiming take as much work after a long history as after a short one."""

from functools import partial

import pytest
from django.db import connection

from approvals.core import gateway_calls, releasing
from approvals.core.asking import ask
from approvals.models import Tally
from approvals.policy.rules import Call
from tests.approvals.support import CALL_ID, policy
from tests.support.history import copies

HISTORY = 500


@pytest.mark.skipif(connection.vendor != "sqlite", reason="It counts the steps of SQLite's virtual machine.")
@pytest.mark.parametrize("call_id", ["call_0", CALL_ID])
def test_a_call_under_a_limit_reads_nothing_of_other_customers(project, call_id):
    policy(
        project, "tool: pay, limit: {per: args.customer, within: 1d, over: 5}, action: deny", "tool: pay, action: allow"
    )

    def pay(customer):
        steps, ids = [], (f"sess_{customer}", f"{call_id}{customer}")
        connection.connection.set_progress_handler(partial(steps.append, 1), 1)
        try:
            request, _ = ask(project, *ids, Call("pay", {"customer": customer}), by="app")
            releasing.claim(request, by="app")
            assert gateway_calls.request_for(project, *ids) == request
        finally:
            connection.connection.set_progress_handler(None, 1)
        return request, len(steps)

    pay("a")
    request, before = pay("b")
    request.released_at = request.created_at = request.created_at - request.use_within
    copies(request, range(HISTORY), id=str, session_id=str, call_id=str)
    copies(Tally.objects.get(call=request.id), range(HISTORY), call=str, key=str)
    assert pay("c")[1] < before + HISTORY
