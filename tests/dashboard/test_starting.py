"""What keeps a command, and a first start, quick."""

import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.install import Install
from tests.support.programs import program

HEAVY = """
    aiohttp apprise cattrs celery celpy django.contrib.admin django.test fido2 fpdf genai_prices httpx2 kombu
    markdown_it ninja openai opentelemetry plotly prometheus_client pydantic redis requests slack_sdk tqdm uvicorn
    dashboard.web.urls
"""
RUN_AND_LIST_MODULES = "import sys; from dashboard.cli import main; main(); print(*sys.modules)"


@pytest.mark.any_database
def test_a_small_command_imports_no_heavy_package(install):
    command = [sys.executable, "-c", RUN_AND_LIST_MODULES, "key", "add", "test", "--scope", "read"]
    key, *modules = subprocess.run(command, env=install.env, capture_output=True, text=True, check=True).stdout.split()
    assert key.startswith("wb_")
    assert "sessions.access.keys" in modules
    assert set(HEAVY.split()) & set(modules) == set()


@pytest.mark.slow
def test_a_new_database_is_just_what_the_migrations_make(tmp_path_factory):
    new, migrated = (Install(tmp_path_factory.mktemp("schema"), cold=True) for _ in range(2))
    assert new.run("key", "add", "test", "--scope", "read").stderr == ""
    migrated.run("migrate", "--skip-checks")
    assert any("segment_not_deleted" in each for each in schema_of(new))
    assert schema_of(new) == schema_of(migrated)
    count = "SELECT count(DISTINCT app || name) FROM django_migrations"
    assert new.sql(count) == migrated.sql(count)


def schema_of(install):
    if url := install.env.get("DATABASE_URL"):
        dump = subprocess.run([program("pg_dump"), "--schema-only", url], capture_output=True, text=True, check=True)
        return [line for line in dump.stdout.splitlines() if not line.startswith("\\")]  # Those hold a random token.
    with closing(sqlite3.connect(install.folder / "home/watchbill.sqlite3")) as database:
        statements = database.execute("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")
        return sorted(re.sub(r"\s+", " ", sql) for (sql,) in statements)


LIST_WHAT_PAGES_REGISTER = """
import gc, weakref, django
from django.dispatch import Signal
from django.urls import reverse

django.setup()
from sessions.changes import kinds
from sessions.outbox import sending

def registered():
    signals = [each for each in gc.get_objects() if type(each) in (Signal, *Signal.__subclasses__())]
    receivers = [each for signal in signals for _, each, *_ in signal.receivers]
    receivers = [each() if isinstance(each, weakref.ref) else each for each in receivers]
    ours = [each for each in receivers if each.__module__.startswith(("approvals", "dashboard", "sessions"))]
    return {*kinds.KINDS, *sending.KINDS, *ours}

before = registered()
reverse("home")
import approvals.tasks, dashboard.asgi, dashboard.tasks, sessions.tasks
print(len(before) > 0, *registered() - before)
"""


@pytest.mark.slow
@pytest.mark.any_database
def test_a_command_or_worker_has_every_kind_and_receiver_without_loading_the_pages():
    done = subprocess.run([sys.executable, "-c", LIST_WHAT_PAGES_REGISTER], capture_output=True, text=True)
    assert done.stdout == "True\n", done.stderr
