"""Senders that post at the same time, through the ASGI application that the server runs."""

import asyncio
import gzip

import httpx2
import pytest
from django.db import OperationalError

from dashboard.asgi import pages
from dashboard.config import group_commit
from dashboard.config.outages import AnswerOutages
from dashboard.web.small_batches import SmallBatches
from sessions.access.keys import create_key
from sessions.ingest import importing
from sessions.ingest.storing import ingest
from tests.approvals.support import together
from tests.support.captures import lines, message, session, turn
from tests.support.responses import response, said

pytestmark = pytest.mark.django_db(transaction=True)


class Senders:
    """`transactions` has the sessions in each. One that has the session `bad` raises `fault`."""

    def __init__(self, key):
        self.key, self.transactions, self.fault = key, [], KeyError()

    def ingest(self, project, batch, origin, **options):
        self.transactions.append(list(batch))
        if "bad" in batch:
            raise self.fault
        return ingest(project, batch, origin, **options)

    def post(self, *bodies, url="http://localhost", key=None, then=None):
        """All at once. The server stops when they are answered, or after `then`."""

        async def post_all():
            server = SmallBatches(pages)
            transport = httpx2.ASGITransport(AnswerOutages(server), raise_app_exceptions=False)
            headers = {"Authorization": f"Bearer {key or self.key}"}
            async with httpx2.AsyncClient(transport=transport, headers=headers) as client:
                replies = await asyncio.gather(*(client.post(f"{url}/api/v1/events", content=each) for each in bodies))
            if then:
                await then(server)
            return replies

        return together(lambda: asyncio.run(post_all()))[0]  # Playwright may have a loop on this thread.


@pytest.fixture
def senders(project, monkeypatch):
    senders = Senders(create_key(project, "test", ["ingest"], by="a test"))
    monkeypatch.setattr(importing, "ingest", senders.ingest)
    monkeypatch.setattr(group_commit, "PROJECTION_SECONDS", 3600)
    return senders


def run(key):
    return lines(session(key), turn(session_id=key))


def behind(project):
    return project.streams.exclude(unprojected_from=None).count()


def test_they_share_a_transaction_and_each_hears_of_its_own_records(senders):
    replies = senders.post(lines(session("a")), run("b"), lines(session("c"), session("c")) + b"oops", run("b"))
    assert senders.transactions == [["a", "b", "c"], ["b"]]
    reports = [each.json() for each in replies]
    assert [(*each["sessions"], each["stored"], each["duplicates"], len(each["refused"])) for each in reports] == [
        ("a", 1, 0, 0),
        ("b", 2, 0, 0),
        ("c", 1, 1, 1),
        ("b", 0, 2, 0),
    ]


def test_a_response_is_logged_after_the_one_that_it_continues_as_on_the_route(senders):
    senders.post(lines(response("b", said("Two"), previous="a"), response("a", said("One"))))
    assert senders.transactions == [["resp_a", "resp_b"]]


def test_a_sender_that_is_alone_is_projected_before_its_reply(senders, project):
    senders.post(run("a"))
    assert (behind(project), project.sessions.get().task_count) == (0, 1)


def test_the_others_are_projected_shortly_after(senders, project, monkeypatch):
    monkeypatch.setattr(group_commit, "PROJECTION_SECONDS", 0)
    senders.post(run("a"), run("b"), then=lambda server: server._backlog._projecting)
    assert (behind(project), project.tasks.count()) == (0, 2)


def test_whoever_reads_before_then_finds_them(senders, project, api, viewer):
    senders.post(run("a"), run("b"))
    assert behind(project) == 2
    assert [each["verdict"] for each in api("read").get("/api/v1/sessions").json()["data"]] == ["completed"] * 2
    senders.post(run("c"), run("d"))
    assert behind(project) == 2
    assert viewer.get("/p/default/sessions/").status_code == 200
    assert (behind(project), project.tasks.count()) == (0, 4)


def test_an_item_finds_a_turn_that_is_not_projected_yet(senders, project):
    senders.post(run("a"), lines(session("b")))
    [reply] = senders.post(lines(message("msg_1", "Done.")))
    assert (reply.json()["sessions"], reply.json()["refused"]) == (["a"], [])


def test_one_batchs_fault_fails_no_other(senders, project):
    replies = senders.post(*map(run, ("a", "bad", "c")))
    assert [each.status_code for each in replies] == [200, 500, 200]
    assert {each.key for each in project.sessions.all()} == {"a", "c"}


def test_none_is_acknowledged_if_the_database_fails(senders):
    senders.fault = OperationalError()
    replies = senders.post(*map(run, ("a", "bad", "c")))
    assert [(each.status_code, each.json()["code"]) for each in replies] == [(503, "unavailable")] * 3
    assert senders.transactions == [["a", "bad", "c"]]


def test_the_route_answers_all_that_is_unusual(senders, project, settings):
    reader = create_key(project, "reader", ["read"], by="a test")
    assert [senders.post(run("a"), key=key)[0].status_code for key in ("wb_unknown", reader)] == [401, 403]
    assert senders.post(run("a"), url="http://elsewhere.example")[0].status_code == 400
    assert senders.post(b"oops")[0].json()["detail"].startswith("Line 1: Expected a JSON object")
    assert not project.sessions.exists()
    assert senders.post(gzip.compress(run("a")))[0].json()["stored"] == 2
