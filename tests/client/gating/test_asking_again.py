"""How the client renews a wait, against scripted replies."""

from types import SimpleNamespace

import httpx2
import pytest

from watchbill_client._approvals import Approvals
from watchbill_client._runtime import Threads, run_sync
from watchbill_client._server import Unavailable

PENDING = {"id": "apr_1", "status": "pending"}
UNCHANGED = httpx2.Response(204, headers={"Watchbill-Wait": "unchanged"})


def answered_with(*replies, patience=0):
    def request(method, path, **options):
        sent.append(options)
        return replies[len(sent) - 1]

    sent, recorder = [], SimpleNamespace(closed=False, server=SimpleNamespace(request=request))
    return Approvals(recorder, patience, Threads()), sent


def test_a_204_leaves_the_request_as_it_was():
    approvals, sent = answered_with(UNCHANGED)
    assert run_sync(approvals.read(PENDING, 55)) == PENDING
    assert (sent[0]["params"]["quiet"], sent[0]["timeout"].read) == ("true", 65)


def test_a_204_never_wins_a_claim():
    with pytest.raises(Unavailable):
        run_sync(answered_with(UNCHANGED)[0].claim(PENDING | {"status": "approved"}, "key"))


def test_a_204_from_a_proxy_is_an_outage():
    with pytest.raises(Unavailable):
        run_sync(answered_with(httpx2.Response(204))[0].read(PENDING, 55))


def test_a_wait_that_a_proxy_cuts_off_is_repeated_shorter():
    approvals, sent = answered_with(httpx2.Response(504), UNCHANGED, patience=5)
    assert run_sync(approvals.read(PENDING, 55)) == PENDING
    assert [each["params"]["wait"] for each in sent] == ["55.00", "20.00"]
