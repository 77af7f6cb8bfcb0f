"""Senders that queue behind one transaction."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError, connection

from sessions.ingest import group_commit
from sessions.ingest.storing import ingest
from tests.support.captures import lines, session, store_bytes, turn
from tests.support.programs import eventually

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def queue_up(project, monkeypatch):
    """Send captures in order while the first is held up. Gives their futures, and each transaction's sessions."""

    def send(capture):
        try:
            return store_bytes(project, capture)
        finally:
            connection.close()

    def queue_up(*captures, fault=None):
        go, transactions, futures = threading.Event(), [], []

        def held_up(project, batch, origin):
            go.wait(30)
            transactions.append(list(batch))
            if "bad" in batch:
                raise fault
            return ingest(project, batch, origin)

        monkeypatch.setattr(group_commit, "ingest", held_up)
        with ThreadPoolExecutor(len(captures)) as senders:
            for capture in captures:
                futures.append(senders.submit(send, capture))
                eventually(lambda: sum(map(len, list(group_commit._lines.values()))) == len(futures))
            go.set()
        assert not group_commit._lines
        return futures, transactions

    return queue_up


def test_they_share_the_next_and_each_hears_of_its_own_records(queue_up):
    two = lines(session("b"), turn(session_id="b"))
    futures, transactions = queue_up(lines(session("a")), two, lines(session("c"), session("c")), two)
    reports = [each.result() for each in futures]
    assert transactions == [["a"], ["b", "c"], ["b"]]
    assert [(*each.sessions, each.stored, each.duplicates) for each in reports] == [
        ("a", 1, 0),
        ("b", 2, 0),
        ("c", 1, 1),
        ("b", 0, 2),
    ]


def test_one_batchs_fault_fails_no_other(queue_up, project):
    futures, _ = queue_up(*(lines(session(key)) for key in ("a", "bad", "c")), fault=KeyError())
    assert [type(each.exception()) for each in futures] == [type(None), KeyError, type(None)]
    assert {each.key for each in project.sessions.all()} == {"a", "c"}


def test_none_is_acknowledged_if_the_database_fails(queue_up):
    futures, transactions = queue_up(*(lines(session(key)) for key in ("a", "bad", "c")), fault=OperationalError())
    assert [type(each.exception()) for each in futures[1:]] == [OperationalError] * 2
    assert transactions == [["a"], ["bad", "c"]]
