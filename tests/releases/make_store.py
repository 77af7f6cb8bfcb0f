"""Make the files that stand for a release: a backup, a PostgreSQL dump, a bundle and the API's replies.

Run it with the Python of that release's checkout, from that checkout. The sessions are simulated, and the keys protect
nothing.

usage: python PATH/make_store.py FOLDER
"""

import gzip
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import django

CALL_ID = "call_Vq3mXr8ZkT1bNw6LhJd04sYe"


def fill():
    from approvals.core import releasing, voting
    from approvals.core.asking import ask
    from approvals.policy.rules import Call
    from dashboard.demo import history, other_runtimes
    from dashboard.management.base import prepare_database
    from sessions.access.keys import create_key
    from sessions.access.models import Project, Role
    from sessions.access.people import add_member, create_user

    prepare_database()
    project = Project.objects.get()
    visitor = add_member(project, create_user("demo", password=None), Role.values, by="a test")
    others = other_runtimes.envelopes_over
    history.DAYS, other_runtimes.envelopes_over = 4, lambda _, now: others(6, now)
    history.add_history(project, visitor)

    for name in ("ticket-1", "ticket-2"):
        ask(project, name, CALL_ID, Call("archive", {"order": 1}), by="a test")
    ask(project, "ticket-1", "call_0", Call("archive", '{"order": 2}'), by="a test")
    secret = {"order": 3, "key": "sk-proj-hunter2hunter2Xq81LmZ0aB3cD4eF5gH6"}
    edited, _ = ask(project, "ticket-2", "call_0", Call("archive", secret), by="a test")
    editor = add_member(project, create_user("editor", password=None), [Role.REVIEWER], by="a test")
    voting.edit(edited, secret | {"order": 4}, by=editor, revision=0)
    voting.decide(edited, by=visitor, approve=True, revision=1)
    releasing.claim(edited, by="a test")
    erased = project.approval_requests.filter(status="succeeded").earliest("created_at").session_id
    return create_key(project, "test", ["read", "ask", "ingest"], owner=None, by="a test"), erased


def watchbill(*arguments):
    subprocess.run([Path(sys.executable).with_name("watchbill"), *arguments], check=True, stdout=subprocess.DEVNULL)


def main(folder):
    sys.path.insert(0, ".")
    from tests.support.programs import postgresql, program

    with multiprocessing.get_context("spawn").Pool(
        1, django.setup
    ) as pool:  # `move` refuses while any process has the database open.
        key, erased = pool.apply(fill)
    watchbill("erase", erased, "--reason", "The customer asked.")
    watchbill("report", "--format", "bundle", "--out", folder / "bundle.zip")
    watchbill("checkpoint")
    at = datetime.now(UTC).isoformat()
    replies = subprocess.check_output([sys.executable, Path(__file__).with_name("replies.py"), key, at])
    recorded = {"key": key, "at": at, "replies": json.loads(replies)}
    (folder / "replies.json.gz").write_bytes(gzip.compress(json.dumps(recorded).encode()))
    watchbill("backup", folder / "backup.zip")
    with postgresql() as os.environ["DATABASE_URL"]:
        watchbill("move")
        dump = subprocess.check_output([program("pg_dump"), "--no-owner", "--inserts", os.environ["DATABASE_URL"]])
    statements = (
        line for line in dump.splitlines(keepends=True) if not line.startswith((b"\\restrict", b"\\unrestrict"))
    )
    (folder / "postgresql.sql.gz").write_bytes(gzip.compress(b"".join(statements)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"WATCHBILL_HOME": home, "DJANGO_SETTINGS_MODULE": "dashboard.settings"}
        main(Path(sys.argv[1]))
