from collections import deque

import pytest
from django.db.utils import ConnectionHandler

from dashboard.config.pooled_sqlite.base import DatabaseWrapper


@pytest.fixture
def connect(tmp_path, monkeypatch, django_db_blocker):
    monkeypatch.setattr(DatabaseWrapper, "idle", deque())
    about = {"ENGINE": "dashboard.config.pooled_sqlite", "NAME": tmp_path / "store"}
    about["OPTIONS"] = {"init_command": "PRAGMA journal_mode=WAL; CREATE TABLE IF NOT EXISTS t (n)"}
    with django_db_blocker.unblock():
        yield lambda: ConnectionHandler({"default": about})["default"]


def test_a_connection_is_used_again_without_the_last_requests_snapshot(connect):
    first, writer = connect(), connect()
    writer.cursor().execute("INSERT INTO t VALUES (1), (2), (3)")
    half_read, raw = first.cursor(), first.connection
    half_read.execute("SELECT n FROM t").fetchone()
    first.close()
    writer.cursor().execute("INSERT INTO t VALUES (4)")
    second = connect()
    assert second.cursor().execute("SELECT count(*) FROM t").fetchone() == (4,)
    assert second.connection is raw


def test_a_connection_left_in_a_transaction_is_closed(connect):
    first = connect()
    first.cursor().execute("BEGIN")
    first.cursor().execute("INSERT INTO t VALUES (1)")
    first.close()
    assert connect().cursor().execute("SELECT count(*) FROM t").fetchone() == (0,)
