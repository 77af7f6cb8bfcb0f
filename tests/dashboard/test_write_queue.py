"""A writer that is waiting for SQLite's lock goes before an import's next batch, however slowly it is scheduled."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count
from threading import Event

import pytest
from django.db import connection

from sessions.access.models import Project
from sessions.ingest.batching import BATCH_SESSIONS
from tests.approvals.support import APPROVE, post
from tests.support.captures import T0, at, command, lines, store_bytes
from tests.support.programs import eventually

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.any_database,
    pytest.mark.skipif(connection.vendor != "sqlite", reason="Only SQLite has one lock for all writers."),
]

IN_ANOTHER_PROCESS = f"""
import sys, threading, django
from django.db import connection

django.setup()
connection.settings_dict["NAME"] = sys.argv[1]
from {__name__} import keep_importing

keep_importing(threading.Event())
"""


def keep_importing(stop):
    project, numbers = Project.objects.get(), count()
    with closing(connection):
        while not stop.is_set():
            sessions = [f"imported_{next(numbers)}" for _ in range(4 * BATCH_SESSIONS)]
            store_bytes(project, lines(*(at(T0, command("cmd_1"), key) for key in sessions)))


@contextmanager
def importing_on_a_thread():
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(keep_importing, stop := Event())
        try:
            yield
        finally:
            stop.set()
        running.result()


@contextmanager
def importing_in_another_process():
    with subprocess.Popen([sys.executable, "-c", IN_ANOTHER_PROCESS, connection.settings_dict["NAME"]]) as process:
        try:
            yield
        finally:
            process.kill()


@pytest.mark.parametrize("importing", [importing_on_a_thread, importing_in_another_process])
def test_a_decision_waits_for_no_more_than_the_batch_that_is_under_way(ask, api, member, importing):
    request, reviewer = ask().json()["id"], api("review", owner=member("reviewer"))
    reviewer.get("/api/v1/approvals")  # A key's first use is a write of its own.
    seen = {}

    def stored():
        return reader.execute("SELECT count(*) FROM agent_sessions_session").fetchone()[0]

    def note(statement):
        """SQLite calls this as each statement starts, so nothing before the first try for the lock is counted."""
        if statement.startswith("BEGIN") and "asking" not in seen:
            seen["asking"] = stored()
            time.sleep(1)  # Time for many batches, if the import were free to pass.
        elif statement == "COMMIT":
            seen.setdefault("writing", stored())

    with closing(connection.get_new_connection(connection.get_connection_params())) as reader, importing():
        eventually(lambda: stored() > BATCH_SESSIONS, seconds=120)
        connection.connection.set_trace_callback(note)
        assert post(reviewer, request, "decisions", APPROVE).json()["status"] == "approved"
        eventually(lambda: stored() > seen["writing"])
    assert seen["writing"] - seen["asking"] <= BATCH_SESSIONS
