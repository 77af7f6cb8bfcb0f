"""Which tests need what, and the order in which the workers take them."""

import gc
import os

import pytest

DATABASE_FIXTURES = {"db", "transactional_db", "install", "server", "gateway"}
SERVER_FIXTURES = {"browser", "inbox", "simulator"}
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


def pytest_itemcollected(item):
    fixtures = set(item.fixturenames)
    if item.get_closest_marker("own_database") or item.get_closest_marker("any_database"):
        return
    if fixtures & DATABASE_FIXTURES or item.get_closest_marker("django_db") or hasattr(item.module, "Install"):
        item.add_marker("database")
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


def pytest_collection_finish():
    gc.freeze()  # What has been imported stays, and need not be searched for cycles again.
