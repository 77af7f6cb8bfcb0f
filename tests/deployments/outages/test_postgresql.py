import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.deployments.outages.support import capture, health, refusal, suspended
from tests.support.databases import new_postgresql_database
from tests.support.programs import eventually, postgresql

pytestmark = [pytest.mark.own_database, pytest.mark.slow]
AWAY = (503, "unavailable", "5")


@pytest.fixture(scope="module")
def database():
    with postgresql() as server:
        yield server


@pytest.fixture
def writer(install, database):
    install.env["DATABASE_URL"] = new_postgresql_database(database)
    install.add_user("rita", "viewer")
    writer = install.api("ingest,read")
    install.serve()
    writer.post("/events", content=capture("before")).raise_for_status()
    return writer


def assert_nothing_was_lost(install, writer):
    eventually(lambda: health(install).status_code == 200)
    writer.post("/events", content=capture("during")).raise_for_status()
    assert writer.get("/sessions/sess_1").json()["item_count"] == 2
    install.run("verify")


def test_everything_says_that_postgresql_is_down_and_resumes_when_it_returns(install, database, writer):
    browser = install.signed_in("rita")
    with database.stopped():
        assert refusal(writer.post("/events", content=capture("during"))) == refusal(health(install)) == AWAY
        for page in map(browser.get, ("/p/default/", "/accounts/login/", "/")):
            assert (page.status_code, page.headers["Retry-After"]) == (503, "5")
            assert "The database cannot be reached" in page.text
        assert browser.get("/static/css/theme.css").status_code == 200
        [said] = install.run("verify", check=False).stderr.splitlines()
        assert said.startswith("The database cannot be used")
        assert "refused" in said
    assert_nothing_was_lost(install, writer)
    assert browser.get("/p/default/").status_code == 200


def test_a_stalled_postgresql_is_given_up_on_but_a_query_that_waits_for_a_lock_is_not(install, database, writer):
    with ThreadPoolExecutor() as threads, install.stalled():
        waiting = threads.submit(writer.post, "/events", content=capture("during"))
        eventually(lambda: install.sql("SELECT count(*) FROM pg_locks WHERE NOT granted"))
        time.sleep(1.5)  # Long enough for the server to ask whether PostgreSQL is there.
        assert not waiting.done()
        with psycopg.connect(database) as connection:
            postmaster = "SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)::int"
            processes = connection.execute(f"{postmaster} UNION SELECT pid FROM pg_stat_activity").fetchall()
        with suspended(*(process for (process,) in processes)):
            assert refusal(waiting.result()) == refusal(writer.get("/sessions")) == refusal(health(install)) == AWAY
    assert_nothing_was_lost(install, writer)
