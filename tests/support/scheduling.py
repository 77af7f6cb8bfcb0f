"""Which tests need what, and when and in what order the workers take them."""

import gc
import os
import time

import pytest

DATABASE_FIXTURES = {"db", "transactional_db", "install", "server", "gateway"}
SERVER_FIXTURES = {"browser", "inbox", "simulator"}
SECONDS_BEFORE_MIDNIGHT, SECONDS_AFTER_MIDNIGHT = 60, 5
# What can differ from one database to the other. These run on both, and the other tests on SQLite alone.
ON_BOTH_DATABASES = (
    # Locks and races.
    "tests/approvals/core/",
    "tests/approvals/providers/test_sending_again.py",
    "tests/approvals/slack/test_messages.py",
    "tests/dashboard/gateway/test_budgets.py",
    "tests/dashboard/gateway/test_changing_circumstances.py",
    "tests/dashboard/web/test_submissions.py",
    "tests/deployments/test_under_load.py",
    "tests/sessions/changes/test_races.py",
    "tests/dashboard/web/test_small_batches.py",
    "tests/sessions/ingest/test_joining_by_name.py",
    "tests/sessions/outbox/",
    # Plain SQL, triggers, search, sums and money.
    "tests/dashboard/costs/",
    "tests/dashboard/exports/test_contents.py",
    "tests/dashboard/findings/",
    "tests/dashboard/health/",
    "tests/dashboard/test_idle_sweeps.py",
    "tests/dashboard/tools/",
    "tests/sessions/infrastructure/",
    "tests/sessions/log/",
    "tests/sessions/projections/",
    # Erasure, verification and upgrades.
    "tests/dashboard/operations/",
    "tests/dashboard/test_starting.py",
    "tests/releases/",
    # NUL bytes, and numbers that a column cannot hold.
    "tests/dashboard/web/test_hostile_text.py",
    "tests/sessions/ingest/test_non_finite.py",
    # The queries behind the pages and the API.
    "tests/approvals/policy/",
    "tests/approvals/web/",
    "tests/dashboard/web/test_same_filters.py",
    "tests/sessions/access/",
    "tests/sessions/web/test_events_api.py",
    "tests/sessions/web/test_reading.py",
    "tests/sessions/web/test_search_results.py",
    "tests/sessions/web/test_troubled_sessions.py",
    "tests/sessions/web/test_who_may.py",
)
# A worker takes a whole file, so that its tests share their servers. A slow one taken last would hold up the run.
SLOW_FIRST = (
    "tests/browser/",
    "tests/deployments/",
    "tests/dashboard/web/",
    "tests/sessions/connectors/",
    "tests/docs/",
    "tests/approvals/",
    "tests/dashboard/",
    "tests/client/",  # Late, as its server runs until the end.
)


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers():
    """More workers than cores, as many tests mostly wait for another process."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(os.environ.get("PYTEST_XDIST_AUTO_NUM_WORKERS", min(cores + 1, 8)))


def pytest_configure(config):
    if gone := [path for path in ON_BOTH_DATABASES if not (config.rootpath / path).exists()]:
        raise pytest.UsageError(f"ON_BOTH_DATABASES names what is no longer there: {', '.join(gone)}")


def pytest_itemcollected(item):
    fixtures = set(item.fixturenames)
    if item.get_closest_marker("own_database") or item.get_closest_marker("any_database"):
        return
    if fixtures & DATABASE_FIXTURES or item.get_closest_marker("django_db") or hasattr(item.module, "Install"):
        item.add_marker("database")
        if item.nodeid.startswith(ON_BOTH_DATABASES):
            item.add_marker("both_databases")
    elif not fixtures & SERVER_FIXTURES and not item.get_closest_marker("slow"):
        item.add_marker("pure")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """Undo pytest-django's order. It guards against a flushed database, and here each flush is a fresh copy."""
    as_written = {item: number for number, item in enumerate(items)}
    yield

    def place(item):
        rank = next((rank for rank, start in enumerate(SLOW_FIRST) if item.nodeid.startswith(start)), len(SLOW_FIRST))
        return rank, as_written[item]

    items.sort(key=place)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """Wait out midnight in UTC. A test and the server each ask what day it is, and a day's budget starts afresh."""
    if (left := (SECONDS_AFTER_MIDNIGHT - time.time()) % 86_400) < SECONDS_BEFORE_MIDNIGHT + SECONDS_AFTER_MIDNIGHT:
        time.sleep(left)


def pytest_collection_finish():
    gc.freeze()  # What has been imported stays, and need not be searched for cycles again.
