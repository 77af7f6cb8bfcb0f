"""Waiting for a decision, through the ASGI application that the server runs."""

import asyncio
import threading
from datetime import timedelta

import httpx2
import pytest
from channels.db import database_sync_to_async
from channels.layers import get_channel_layer
from django.db import OperationalError
from django.db.backends.signals import connection_created
from django.utils import timezone

from approvals.core import waiting
from approvals.models import ApprovalRequest
from dashboard.asgi import pages
from dashboard.web.long_poll import KEY_THREADS, LongPoll
from sessions.access.keys import create_key
from sessions.infrastructure import live
from tests.approvals.support import APPROVE, DENY, post, together
from tests.support.programs import redis

pytestmark = pytest.mark.django_db(transaction=True)
in_thread = database_sync_to_async(lambda call: call(), thread_sensitive=False)


class Caller:
    """An application that waits for decisions. `reads` has the ids in each of the server's queries for them."""

    def __init__(self, key):
        self.key, self.reads, self.server = key, [], LongPoll(pages)

    def run(self, scenario, *, pushed=True):
        async def serve():
            live.server_loop = asyncio.get_running_loop() if pushed else None
            async with asyncio.timeout(30):  # Less than any wait that a test expects to be cut short.
                return await scenario()

        try:
            return together(lambda: asyncio.run(serve()))[0]  # Playwright may have a loop on this thread.
        finally:
            live.server_loop = None

    async def get(self, approval, key=None, **query):
        headers = {"Authorization": f"Bearer {key or self.key}"}
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(self.server), headers=headers) as client:
            return await client.get(f"http://localhost/api/v1/approvals/{approval}", params={"wait": 60} | query)

    async def start(self, *approvals, **query):
        """Return a task for each, once all are waiting and have been read."""
        tasks = [asyncio.create_task(self.get(each, **query)) for each in approvals]
        await until(lambda: self.waiting == len(approvals) and set(approvals) <= set().union(*self.reads))
        await asyncio.sleep(0.2)
        return tasks

    @property
    def waiting(self):
        return sum(map(len, self.server._waiters._waiters.values()))


async def until(check):
    while not check():
        await asyncio.sleep(0.01)


@pytest.fixture
def caller(project, monkeypatch, settings):
    def noted(request_ids, read=waiting._read):
        found = read(request_ids)
        caller.reads.append(request_ids)
        return found

    settings.CHANNEL_LAYERS = dict(settings.CHANNEL_LAYERS)  # A new layer, for the new loop.
    monkeypatch.setattr(waiting, "POLL_SECONDS", 3600)
    monkeypatch.setattr(waiting, "REJOIN_SECONDS", 3600)
    monkeypatch.setattr(waiting, "_read", noted)
    caller = Caller(create_key(project, "test", ["ask"], by="a test"))
    return caller


def test_waiting_returns_the_decision_or_else_pending(caller, approval, reviewer):
    async def scenario():
        assert (await caller.get(approval, wait=0.1)).json()["status"] == "pending"
        [waited] = await caller.start(approval)
        await in_thread(lambda: post(reviewer, approval, "decisions", DENY))
        assert (await waited).json()["status"] == "denied"
        assert (await caller.get(approval)).json()["status"] == "denied"

    caller.run(scenario)


def test_a_caller_can_wait_through_another_status(caller, approval, application, reviewer):
    async def scenario():
        [waited] = await caller.start(approval, **{"while": "claimed"})
        await in_thread(lambda: post(application, approval, "result", {"success": True}))
        return await waited

    post(reviewer, approval, "decisions", APPROVE)
    post(application, approval, "claim")
    assert caller.run(scenario).json()["status"] == "succeeded"


def test_a_wait_ends_at_the_deadline_with_no_sweep(caller, approval):
    ApprovalRequest.objects.update(deadline=timezone.now() + timedelta(seconds=0.5))
    assert caller.run(lambda: caller.get(approval)).json()["status"] == "expired"


def test_a_decision_is_pushed_through_redis(caller, approval, reviewer, settings):
    async def scenario():
        [waited] = await caller.start(approval)
        await in_thread(lambda: post(reviewer, approval, "decisions", APPROVE))
        return await waited

    with redis() as address:
        settings.REDIS_URL = str(address)
        layer = {"BACKEND": "channels_redis.core.RedisChannelLayer", "CONFIG": {"hosts": [str(address)]}}
        settings.CHANNEL_LAYERS = {"default": layer}
        assert caller.run(scenario, pushed=False).json()["status"] == "approved"


def test_one_shared_poll_finds_a_decision_that_was_not_pushed(caller, ask, reviewer, monkeypatch):
    async def scenario():
        first, *others = await caller.start(*approvals)
        caller.reads.clear()
        await in_thread(lambda: post(reviewer, approvals[0], "decisions", APPROVE))
        assert (await first).json()["status"] == "approved"
        assert caller.reads[0] == set(approvals)
        assert not any(each.done() for each in others)

    monkeypatch.setattr(waiting, "POLL_SECONDS", 0.1)
    approvals = [ask(f"call_{n}").json()["id"] for n in range(3)]
    caller.run(scenario, pushed=False)


def test_a_wait_outlasts_an_outage_of_the_database_and_of_pushes(caller, approval, reviewer, monkeypatch, caplog):
    def fail(*_, **__):
        raise OperationalError

    async def scenario():
        [waited] = await caller.start(approval)
        with monkeypatch.context() as patch:
            patch.setattr(ApprovalRequest.objects, "filter", fail)
            await until(lambda: "could not be read" in caplog.text)
        assert not waited.done()
        await in_thread(lambda: post(reviewer, approval, "decisions", DENY))
        return await waited

    monkeypatch.setattr(waiting, "POLL_SECONDS", 0.1)
    monkeypatch.setattr(get_channel_layer(), "group_add", fail)
    assert caller.run(scenario).json()["status"] == "denied"


def test_waiting_callers_hold_no_thread_and_no_connection_and_leave_nothing_behind(caller, approval):
    opened = set()

    def note(connection, **_):
        opened.add(connection)

    async def scenario():
        before = set(threading.enumerate())
        callers = await caller.start(*[approval] * 100)
        assert len(set(threading.enumerate()) - before) <= KEY_THREADS + 1
        assert opened
        assert not [each for each in opened if each.connection]
        for each in callers:
            each.cancel()
        await until(lambda: not caller.waiting)

    connection_created.connect(note)
    caller.run(scenario)


def test_a_caller_who_hangs_up_stops_waiting(caller, approval):
    async def receive():
        await until(lambda: caller.waiting)
        return {"type": "http.disconnect"}

    scope = {"method": "GET", "path": f"/api/v1/approvals/{approval}", "query_string": b"wait=60"}
    scope["headers"] = [(b"authorization", f"Bearer {caller.key}".encode())]
    caller.run(lambda: caller.server(scope, receive, pytest.fail))
    assert not caller.waiting


def test_a_request_that_will_be_refused_does_not_wait(caller, approval, project, other_project):
    unscoped, foreign = create_key(project, "a", ["ingest"], by="me"), create_key(other_project, "b", ["ask"], by="me")

    async def scenario():
        replies = [await caller.get(approval, key) for key in ("wb_wrong", unscoped, foreign)]
        replies += [await caller.get("apr_missing"), await caller.get(approval, **{"while": "asleep"})]
        return replies + [await caller.get(approval, wait=wait) for wait in ("soon", "nan", -1)]

    assert [each.status_code for each in caller.run(scenario)] == [401, 403, 404, 404, 422, 422, 200, 200]


def test_a_key_that_is_revoked_during_the_wait_is_not_given_the_decision(caller, approval, project, reviewer):
    async def scenario():
        [waited] = await caller.start(approval)
        await in_thread(lambda: project.keys.filter(owner=None).update(revoked_at=timezone.now()))
        await in_thread(lambda: post(reviewer, approval, "decisions", APPROVE))
        return await waited

    assert caller.run(scenario).status_code == 401


def test_a_quiet_wait_that_runs_out_gets_204_and_one_that_is_decided_gets_the_decision(caller, approval, reviewer):
    async def scenario():
        reply = await caller.get(approval, wait=1, quiet="true")
        assert (reply.status_code, reply.content, reply.headers["Watchbill-Wait"]) == (204, b"", "unchanged")
        [waited] = await caller.start(approval, quiet="true")
        await in_thread(lambda: post(reviewer, approval, "decisions", DENY))
        assert (await waited).json()["status"] == "denied"
        assert (await caller.get(approval, wait=1e-6, quiet="true")).json()["status"] == "denied"

    caller.run(scenario)


@pytest.mark.parametrize("wait", [1e-6, 60])
def test_a_quiet_wait_is_refused_like_any_other(caller, approval, project, other_project, wait):
    unscoped, foreign = create_key(project, "a", ["ingest"], by="me"), create_key(other_project, "b", ["ask"], by="me")
    asked = [(approval, "wb_wrong"), (approval, unscoped), (approval, foreign), ("apr_missing", foreign)]

    async def scenario():
        return await asyncio.gather(*(caller.get(*each, wait=wait, quiet="true") for each in asked))

    assert [each.status_code for each in caller.run(scenario)] == [401, 403, 404, 404]


def test_a_key_that_is_revoked_during_a_quiet_wait_gets_401(caller, approval, project):
    async def scenario():
        [waited] = await caller.start(approval, wait=2, quiet="true")
        await in_thread(lambda: project.keys.update(revoked_at=timezone.now()))
        return await waited

    assert caller.run(scenario).status_code == 401
