"""Migrated, empty databases. One is made in each run, with its price book, and the rest are copies."""

import os
import sqlite3
import subprocess
import sys
import uuid
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
from filelock import FileLock

TEMPLATE = "migrated"
_MIGRATE = """
import django

django.setup()
from dashboard.management.base import migrate
from sessions.projections.costs.published import update_price_book

migrate()
update_price_book()
"""


def copy_sqlite_template(target):
    """It replaces whatever `target` holds, even while other connections have it open."""
    template = _migrated_once("sqlite") / "watchbill.sqlite3"
    with closing(sqlite3.connect(template)) as source, closing(sqlite3.connect(target, timeout=60)) as copy:
        source.backup(copy)


def new_postgresql_database(server, *, migrated=True, name=None):
    """Return its URL. One that has this name already is replaced."""
    if migrated:
        _migrated_once(f"postgresql-{urlsplit(server).port}", server)
    name = name or f"install_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
        connection.execute(f"CREATE DATABASE {name} TEMPLATE {TEMPLATE if migrated else 'template0'}")
    return f"{server.rpartition('/')[0]}/{name}"


def _migrated_once(name, server=None):
    """The first of the run's workers to need the template makes it. Returns its data folder."""
    home = Path(os.environ["WATCHBILL_TEST_FOLDER"], f"template-{name}")
    with FileLock(f"{home}.lock"):
        if not (home / "ready").exists():
            url = new_postgresql_database(server, migrated=False, name=TEMPLATE) if server else ""
            env = {"WATCHBILL_HOME": str(home), "DATABASE_URL": url, "DJANGO_SETTINGS_MODULE": "dashboard.settings"}
            subprocess.run([sys.executable, "-c", _MIGRATE], env=os.environ | env, check=True)
            (home / "ready").touch()
    return home
