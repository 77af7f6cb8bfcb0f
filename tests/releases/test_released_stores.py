"""What each release stored opens whole, verifies and gives the same replies. `make_store.py` makes the files."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import psycopg
import pytest

from tests.support.databases import new_postgresql_database
from tests.support.install import Install
from tests.support.programs import eventually

RELEASES = sorted(Path(__file__).parent.glob("version_*"))
pytestmark = [pytest.mark.parametrize("release", RELEASES, ids=[each.name for each in RELEASES]), pytest.mark.slow]
# The first release did not index these.
HOLDING_A_TOOLS_NAME = {
    "sqlite": """SELECT count(*) FROM passage_index WHERE passage_index MATCH '"issue refund"'""",
    "postgresql": "SELECT count(*) FROM passage_index WHERE words @@ phraseto_tsquery('simple', 'issue refund')",
}


def as_far_as(now, then):
    """A reply may have gained fields since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: as_far_as(now[name], then[name]) for name in then if name in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_far_as, now, then))
    return now


def assert_same_replies(install, release):
    recorded = json.loads(gzip.decompress((release / "replies.json.gz").read_bytes()))
    command = [sys.executable, Path(__file__).with_name("replies.py"), recorded["key"], recorded["at"]]
    replies = json.loads(subprocess.check_output(command, env=install.env))
    for path, reply in recorded["replies"].items():
        assert as_far_as(replies.get(path), reply) == reply, path


def unpacked(folder, release):
    """An install with the release's database, which is upgraded by the first command."""
    install = Install(folder)
    with ZipFile(release / "backup.zip") as backup:
        backup.extractall(folder / "home")
    if server := os.environ.get("DATABASE_URL"):
        install.env["DATABASE_URL"] = new_postgresql_database(server, migrated=False)
        with psycopg.connect(install.env["DATABASE_URL"]) as connection:
            connection.execute(gzip.decompress((release / "postgresql.sql.gz").read_bytes()))
    return install


@pytest.mark.database
def test_its_database_is_upgraded_verifies_and_gives_the_same_replies_before_and_after_a_rebuild(tmp_path, release):
    install = unpacked(tmp_path, release)
    install.run("verify")
    assert_same_replies(install, release)
    assert install.sql(HOLDING_A_TOOLS_NAME["postgresql" if "DATABASE_URL" in install.env else "sqlite"])
    install.run("rebuild")
    install.run("verify")
    assert_same_replies(install, release)


@pytest.mark.own_database
def test_its_backup_restores_and_its_bundle_verifies(tmp_path, release, monkeypatch):
    monkeypatch.delenv("DATABASE_URL", raising=False)
    install = Install(tmp_path)
    install.run("restore", release / "backup.zip")
    install.run("verify")
    (tmp_path / "key").write_text(install.run("checkpoint", "--public-key").stdout)
    install.run("verify", release / "bundle.zip", "--public-key", tmp_path / "key")


@pytest.mark.own_database
def test_an_upgrade_that_is_killed_is_finished_by_the_next_command(tmp_path, release, monkeypatch):
    monkeypatch.delenv("DATABASE_URL", raising=False)
    install = Install(tmp_path)
    with ZipFile(release / "backup.zip") as backup:
        backup.extractall(tmp_path / "home")
    upgrade = install.start("verify")
    eventually(lambda: "Reading the log" in upgrade.log.read_text(), seconds=60)
    install.stop()
    assert install.sql("SELECT COUNT(*) FROM agent_sessions_stream WHERE unprojected_from = 0")
    install.run("verify")
    assert_same_replies(install, release)
