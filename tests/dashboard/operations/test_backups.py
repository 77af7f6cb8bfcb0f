"""Backups are of the embedded store, whichever database the other tests use."""

import subprocess
import sys
import zipfile
from contextlib import suppress

import httpx2
import pytest

from tests.approvals.support import APPROVE
from tests.support.captures import lines, session, turn
from tests.support.install import Install
from tests.support.programs import eventually

pytestmark = [pytest.mark.own_database, pytest.mark.slow]


@pytest.fixture
def embedded(tmp_path, monkeypatch):
    monkeypatch.delenv("DATABASE_URL", raising=False)
    installs = []

    def make(name, **options):
        (tmp_path / name).mkdir()
        installs.append(Install(tmp_path / name, **options))
        return installs[-1]

    yield make
    for each in installs:
        each.stop()


def test_a_backup_of_a_running_install_restores_into_another_and_releases_nothing_again(embedded, tmp_path):
    first, second, backup = embedded("first"), embedded("second"), tmp_path / "backup.zip"
    first.add_user("reviewer", "reviewer")
    application, reviewer = first.api("ask,ingest,read"), first.api("review", "--user", "reviewer")
    first.serve()
    application.post("/events", content=lines(session(), turn()))
    question = {"session_id": "sess_1", "call_id": "call_1", "tool": "pay", "arguments": {}}
    approval = f"/approvals/{application.post('/approvals', json=question).json()['id']}"
    reviewer.post(f"{approval}/decisions", json=APPROVE)
    (tmp_path / "before").write_text(first.run("checkpoint").stdout)
    first.run("backup", backup)
    assert application.post(f"{approval}/claim").status_code == 200
    (tmp_path / "after").write_text(first.run("checkpoint").stdout)

    server = second.serve()
    (tmp_path / "cut.zip").write_bytes(backup.read_bytes()[:-200])
    assert "damaged" in second.run("restore", tmp_path / "cut.zip", check=False).stderr
    second.run("restore", backup)
    eventually(lambda: "Starting again" in server.log.read_text())
    application.base_url = f"{second.url}/api/v1"

    def asked_again():
        with suppress(httpx2.TransportError):
            return application.post("/approvals", json=question).json()

    assert eventually(asked_again, seconds=60)["status"] == "withdrawn"
    assert application.post(f"{approval}/claim").status_code == 409
    assert application.get("/sessions/sess_1").json()["verdict"] == "completed"
    second.run("verify", "--checkpoint", tmp_path / "before")
    assert "A new epoch" in second.run("verify", "--checkpoint", tmp_path / "after", check=False).stderr
    assert backup.stat().st_mode & 0o077 == 0


def test_an_upgrade_backs_up_before_it_migrates(embedded):
    install = embedded("old", cold=True)
    install.run("migrate", "agent_sessions", "0002")
    assert "saved first" in install.run("verify").stderr
    [saved] = (install.folder / "home" / "backups").iterdir()
    assert {"watchbill.sqlite3", "keys/secret-key"} <= set(zipfile.ZipFile(saved).namelist())


@pytest.fixture
def backup(embedded, tmp_path):
    (source := embedded("source")).run("ingest", "-", stdin=lines(session(), turn()).decode())
    (tmp_path / "kept").write_text(source.run("checkpoint").stdout)
    source.run("backup", tmp_path / "backup.zip")
    return tmp_path / "backup.zip"


DIE_AFTER_THE_DATABASE = """
import os, sys
from dashboard.cli import main
sys.addaudithook(lambda event, about: event == "os.rename" and str(about[1]).endswith("home/keys") and os._exit(9))
main()
"""


def test_the_next_command_finishes_a_restore_that_was_killed(embedded, backup, tmp_path):
    (install := embedded("killed")).run("checkpoint")
    command = [sys.executable, "-c", DIE_AFTER_THE_DATABASE, "restore", backup]
    assert subprocess.run(command, env=install.env).returncode == 9
    install.run("verify", "--checkpoint", tmp_path / "kept")
    install.run("verify")


def test_a_damaged_database_is_put_aside_and_restored_over(embedded, backup, tmp_path):
    home = (install := embedded("damaged")).folder / "home"
    (home / "watchbill.sqlite3").write_text("Not a database. " * 500)
    install.run("restore", backup)
    install.run("verify", "--checkpoint", tmp_path / "kept")
    assert next(home.glob("backups/damaged-*/watchbill.sqlite3")).read_text().startswith("Not")


def test_a_database_that_was_replaced_whole_fails_verification(embedded):
    (install := embedded("replaced")).run("checkpoint")
    for path in install.folder.glob("home/watchbill.sqlite3*"):
        path.unlink()
    assert "is missing from the database" in install.run("verify", check=False).stderr


RESTORE_DURING_THE_CHECK = """
import subprocess, sys
from dashboard.cli import main
backups = [sys.argv.pop()]
def restore_once(event, about):
    # By now the check has read how long the log is, and has yet to compare the checkpoints.
    if event == "open" and str(about[0]).endswith("verifier-keys") and backups:
        subprocess.run([sys.executable, "-c", "from dashboard.cli import main; main()", "restore", backups.pop()])
sys.addaudithook(restore_once)
main()
"""


def test_verify_checks_again_when_a_backup_is_restored_under_it(embedded, backup):
    (install := embedded("busy")).run("checkpoint")
    command = [sys.executable, "-c", RESTORE_DURING_THE_CHECK, "verify", backup]
    done = subprocess.run(command, env=install.env, capture_output=True, text=True)
    assert (done.returncode, "restored meanwhile" in done.stderr) == (0, True), done.stderr
    assert "is intact" in done.stdout
