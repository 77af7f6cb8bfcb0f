import gzip
import json
from io import BufferedReader, BytesIO
from types import SimpleNamespace

import pytest
from django.core.management import call_command
from django.db import connection

from benchmarks import workload
from sessions.log.models import Segment
from tests.support.captures import command, lines, session, turn
from tests.support.log_guards import unguarded_log


def test_a_folder_is_stored_past_a_bad_line_then_verified_and_rebuilt(install):
    folder = install.folder / "captures"
    folder.mkdir()
    (folder / "a.jsonl").write_bytes(lines(command("c1")) + b"oops\n")
    (folder / "b.jsonl.gz").write_bytes(gzip.compress(lines(session(), turn())))
    done = install.run("ingest", "captures", "--json", check=False)
    report = json.loads(done.stdout)
    assert (done.returncode, report["stored"], report["sessions"]) == (1, 3, ["sess_1"])
    assert "a.jsonl, line 2: " in done.stderr

    piped = install.run("ingest", "-", "--session", "sess_1", stdin=lines(command("c1"), command("c2")).decode())
    assert piped.stdout == "Stored 1 record in 1 session; 1 already stored, 0 refused.\n"
    assert install.run("rebuild").stdout == "Rebuilt 1 session in default.\n"
    assert "is intact" in install.run("verify").stdout


def test_a_missing_file_is_named_in_a_sentence(project, capsys):
    with pytest.raises(SystemExit, match="1"):
        call_command("ingest", "nowhere.jsonl")
    assert capsys.readouterr().err == "There is no file or folder named nowhere.jsonl.\n"


def test_interrupting_a_piped_stream_keeps_what_had_come(project, monkeypatch):
    class Interrupted(BytesIO):
        def readinto(self, buffer):
            if count := super().readinto(buffer):
                return count
            raise KeyboardInterrupt

    monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=BufferedReader(Interrupted(lines(session(), turn())))))
    with pytest.raises(SystemExit, match="1"):
        call_command("ingest", "-")
    assert project.sessions.get().task_count == 1


@pytest.mark.parametrize("name", ["verify", "rebuild"])
def test_a_changed_log_stops_the_command_and_the_fault_is_named(project, capsys, name):
    connection.check_constraints()
    with unguarded_log():
        Segment.objects.update(actor="someone else")
        connection.check_constraints()
    with pytest.raises(SystemExit, match="1"):
        call_command(name)
    assert "segment 0 does not match its hash" in capsys.readouterr().err


def test_a_large_import_is_projected_by_workers_before_the_command_returns(install, tmp_path):
    with (capture := tmp_path / "capture.jsonl").open("wb") as file:
        file.writelines(workload.lines(50))
    assert "Stored 12,500 records in 50 sessions" in install.run("ingest", capture).stdout
    assert install.sql("SELECT COUNT(*) FROM agent_sessions_stream WHERE unprojected_from IS NOT NULL") == 0
    totals = "SELECT SUM(total_cost) || ' ' || SUM(item_count) FROM agent_sessions_session WHERE task_count = 3"
    imported = install.sql(totals)
    install.run("rebuild")
    assert imported is not None
    assert install.sql(totals) == imported
