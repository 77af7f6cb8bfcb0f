import errno
import hashlib
import io
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone

from dashboard.exports import building, jobs
from dashboard.exports.jobs import MAX_ATTEMPTS, make_waiting_reports
from dashboard.exports.models import reports_folder
from dashboard.exports.storage import delete_report, erase_reports_of
from tests.dashboard.exports.support import a_session, logged, made, queued
from tests.support.programs import eventually

PAGE = "/p/default/reports/"
pytestmark = pytest.mark.filterwarnings("ignore:StreamingHttpResponse must consume")


@pytest.fixture(autouse=True)
def _one_session(project):
    a_session(project)


@pytest.fixture
def auditor(member, signed_in):
    return signed_in(member("auditor"))


@pytest.fixture
def once_written(monkeypatch):
    """once_written(act) acts when an HTML report has been written but is not yet delivered."""

    def arrange(act, write=building.write_html):
        monkeypatch.setattr(building, "write_html", lambda *arguments: (write(*arguments), act()))

    return arrange


def disk_full():
    raise OSError(errno.ENOSPC, "No space left on device")


def command(*arguments):
    out, err = io.StringIO(), io.StringIO()
    try:
        call_command("report", *map(str, arguments), stdout=out, stderr=err)
    except SystemExit as stop:
        return stop.code, err.getvalue()
    return 0, out.getvalue()


def test_an_auditor_makes_downloads_and_deletes_a_report_and_each_is_logged(project, auditor):
    assert "Waiting to start" in auditor.post(PAGE, {"format": "html", "from": "", "agent": ""}, follow=True).text
    make_waiting_reports()
    report = project.reports.get()
    assert report.sha256 in auditor.get(PAGE).text
    reply = auditor.get(f"{PAGE}{report.id}/download/")
    assert reply["Content-Disposition"].startswith("attachment")
    digest = hashlib.sha256(b"".join(reply)).hexdigest()
    auditor.post(f"{PAGE}{report.id}/delete/")
    for step in ("made", "downloaded", "deleted"):
        assert [(act["sha256"], act["by"]) for act in logged(project, f"report.{step}")] == [(digest, "user:auditor")]
    assert list(reports_folder().iterdir()) == []


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"from": "3/11/2026"}, "YYYY-MM-DD"),
        ({"from": "2026-11-02", "to": "2026-11-01"}, "ends before it starts"),
        ({"session_id": "sess_\0"}, "has no session"),
        ({"agnet": "billing"}, "is not a filter"),
        ({"agent": ["a", "b"]}, "takes one value"),
        ({"verdict": "fine"}, "verdict"),
    ],
)
def test_a_scope_that_cannot_be_read_is_refused_and_not_widened(project, auditor, api, fields, problem):
    assert problem in auditor.post(PAGE, {"format": "csv"} | fields).context["problem"]
    reply = api("read").post("/api/v1/reports", fields, content_type="application/json")
    assert reply.status_code == 400
    assert problem in reply.json()["detail"]
    assert not project.reports.exists()


def test_the_api_starts_a_report_and_serves_it_once_it_is_done(api):
    client = api("read")
    wanted = {"format": "csv", "from": "2026-11-01", "verdict": ["completed", "failed"], "min_cost": 0.001}
    address = "/api/v1/reports/" + client.post("/api/v1/reports", wanted, content_type="application/json").json()["id"]
    assert client.get(f"{address}/download").status_code == 409
    make_waiting_reports()
    report = client.get(address).json()
    assert (report["status"], report["counts"]["sessions"]) == ("done", 1)
    assert hashlib.sha256(b"".join(client.get(report["download_url"]))).hexdigest() == report["sha256"]


def test_the_command_writes_a_logged_file_and_keeps_no_copy(project, tmp_path):
    status, said = command("--format", "html", "--out", tmp_path / "r.html", "--session", "sess_1")
    digest = hashlib.sha256((tmp_path / "r.html").read_bytes()).hexdigest()
    assert (status, logged(project, "report.made")[0]["sha256"]) == (0, digest)
    assert digest in said
    assert (list(reports_folder().iterdir()), project.reports.count()) == ([], 0)


def test_the_command_does_not_make_a_mistyped_project(tmp_path):
    reply = command("--format", "csv", "--out", tmp_path / "r.zip", "--project", "defualt")
    assert reply == (1, "There is no project named defualt.\n")


def test_a_command_that_fails_leaves_an_earlier_file_alone(tmp_path, once_written):
    once_written(disk_full)
    (out := tmp_path / "r.html").write_text("earlier")
    assert command("--format", "html", "--out", out) == (1, "The disk is full. Make room, then run this again.\n")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


def test_a_failed_report_says_so_and_leaves_no_file(project, auditor, once_written):
    once_written(disk_full)
    queued(project)
    make_waiting_reports()
    assert "No space left on device" in auditor.get(PAGE).text
    assert (len(logged(project, "report.failed")), logged(project, "report.made")) == (1, [])
    assert list(reports_folder().iterdir()) == []


@pytest.mark.parametrize(("attempt", "status"), [(1, "done"), (MAX_ATTEMPTS, "failed")])
def test_a_report_whose_worker_died_is_taken_up_again_but_not_for_ever(project, attempt, status):
    report = queued(project)
    (report.work_folder / str(attempt)).mkdir(parents=True)
    project.reports.update(status="running", attempt=attempt, touched_at=timezone.now() - timedelta(hours=1))
    make_waiting_reports()
    assert project.reports.get().status == status
    assert not report.work_folder.exists()


@pytest.mark.django_db(transaction=True)
def test_a_long_step_keeps_its_claim(project, once_written, monkeypatch):
    def a_long_step():
        started = timezone.now()
        eventually(lambda: project.reports.get().touched_at > started)

    monkeypatch.setattr(jobs, "ABANDONED_AFTER", timedelta(seconds=1))
    once_written(a_long_step)
    made(project)


def test_forgetting_a_session_deletes_only_the_reports_that_cover_it(project, other_project, auditor):
    a_session(project, "sess_2")
    a_session(other_project)
    covering, others = made(project), [made(project, query="session_id=sess_2"), made(other_project)]
    erase_reports_of(project, "sess_1")
    assert set(reports_folder().iterdir()) == {each.path for each in others}
    assert project.reports.get(status="erased") == covering
    assert "was erased" in auditor.get(f"{PAGE}{covering.id}/download/", follow=True).text


def test_forgetting_a_session_stops_a_report_that_is_being_made(project, once_written):
    once_written(lambda: erase_reports_of(project, "sess_1"))
    queued(project)
    make_waiting_reports()
    assert project.reports.get().status == "erased"
    assert (logged(project, "report.made"), logged(project, "report.failed")) == ([], [])
    assert list(reports_folder().iterdir()) == []


def test_forgetting_a_session_stops_the_command(project, once_written, tmp_path):
    once_written(lambda: erase_reports_of(project, "sess_1"))
    status, said = command("--format", "html", "--out", tmp_path / "r.html")
    assert (status, list(tmp_path.iterdir())) == (1, [])
    assert "erased" in said


def test_deleting_a_report_that_is_being_made_stops_it(project, once_written):
    report = queued(project)
    once_written(lambda: delete_report(report, by="a test"))
    make_waiting_reports()
    assert (list(reports_folder().iterdir()), project.reports.count()) == ([], 0)
