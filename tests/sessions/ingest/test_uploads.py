import gzip
import os
import socket
from contextlib import closing, suppress
from datetime import timedelta
from io import BufferedReader, BytesIO
from pathlib import Path
from random import Random

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone
from django.utils.html import strip_tags

from sessions.domain.records import Channel, Origin
from sessions.infrastructure.encrypted_files import encrypted_spool
from sessions.ingest import importing
from sessions.tasks import import_uploads
from tests.support.captures import command, lines, session, turn
from tests.support.programs import eventually, redis

IMPORT = "/p/default/import/"
CAPTURE = lines(session(), turn()) + b"{broken\n"
SECRET = "sk-proj-" + "Zq7Lm2Xv9Rt4" * 4
WITH_SECRETS = lines(*[session(metadata={"note": f"{SECRET} and more"})] * 3000)
needs_proc = pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="It reads Linux's /proc")


def unnamed_files(pid):
    """The content of each file that the process has open and that is in no folder."""
    found = []
    for each in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            if each.is_file() and not each.stat().st_nlink:
                found.append(each.read_bytes())
    return found


@pytest.fixture
def operator(member, signed_in):
    return signed_in(member("operator"))


def test_an_upload_is_taken_up_again_only_once_its_worker_has_gone_quiet(project, operator):
    operator.post(IMPORT, {"captures": SimpleUploadedFile("capture.jsonl", CAPTURE)})
    project.uploads.update(status="running")
    import_uploads()
    assert not project.sessions.exists()
    project.uploads.update(touched_at=timezone.now() - timedelta(minutes=3))
    import_uploads()
    page = operator.get(IMPORT).text
    assert "Stored 2 records in 1 session" in page
    assert "Line 3." in page
    assert not any(path.exists() for _, path in project.uploads.get().files)


def drop(operator, files):
    operator.post(IMPORT, {"captures": [SimpleUploadedFile(*each) for each in files.items()]})
    import_uploads()
    return " ".join(strip_tags(operator.get(IMPORT).text).split())


def test_a_drop_of_many_files_has_one_summary_with_its_failures_first(project, operator):
    good = {f"{n}.jsonl": lines(session(), turn()) for n in range(101)}
    page = drop(operator, {"noise.log": b"noise\n" * 1500} | good | {"cut.jsonl": CAPTURE, "empty.json": b""})
    parts = ["3 of the 104 files", "In all, 1,500", "cut.jsonl, line 3.", "empty.json holds no", "Stored 2 records"]
    assert sorted(parts, key=page.index) == parts
    assert not any(path.exists() for _, path in project.uploads.get().files)


@pytest.mark.parametrize("step", [1, -1])
def test_the_files_of_a_drop_are_one_import_in_any_order(project, operator, step):
    files = [("items.json", command("exec_1", exit_code=1)), ("turns.json", turn())]
    drop(operator, {name: lines({"object": "list", "data": [each]}) for name, each in files[::step]})
    assert project.sessions.get().verdict == "completed_with_errors"


@pytest.mark.parametrize(("start", "said"), [(b"\x89PNG\r\n", "an image"), (b"PK\x03\x04", "a zip archive")])
def test_a_file_of_another_kind_gets_one_sentence(project, operator, start, said):
    assert said in drop(operator, {"file": start + Random(1).randbytes(100_000)})
    assert [each["count"] for each in project.uploads.get().report["failures"]] == [1]


def test_items_that_are_refused_for_one_reason_get_one_sentence(operator):
    items = lines({"object": "list", "data": [command("exec_1"), command("exec_2")]})
    assert drop(operator, {"items.json": items}).count("is not stored") == 1


def test_the_summary_that_an_earlier_release_kept_is_shown(project, operator):
    report = {"stored": 2, "refused": [{"line": 3, "reason": "Cut off."}], "sessions": ["sess_1"], "session_count": 1}
    project.uploads.create(file_name="old.jsonl", size=1, status="done", report=report)
    assert "Line 3.</strong> Cut off." in operator.get(IMPORT).text


def test_with_redis_an_upload_waits_for_a_worker(install):
    install.add_user("operator", "operator")
    with redis() as install.env["REDIS_URL"]:
        install.serve()
        with closing(install.signed_in("operator")) as browser:
            browser.post(IMPORT, files={"captures": ("capture.jsonl", CAPTURE)})
            assert "Queued" in browser.get(IMPORT).text
            install.start("worker")
            eventually(lambda: "Stored 2 records" in browser.get(IMPORT).text, seconds=60)


def test_an_upload_that_an_earlier_release_queued_unencrypted_is_imported(project, operator):
    operator.post(IMPORT, {"captures": SimpleUploadedFile("capture.jsonl", CAPTURE)})
    project.uploads.update(status="queued")
    [(_, path)] = project.uploads.get().files
    path.write_bytes(CAPTURE)
    import_uploads()
    assert "Stored 2 records in 1 session" in operator.get(IMPORT).text
    assert not path.exists()


def test_a_gzipped_upload_is_imported_and_measured_as_it_came(project, operator):
    operator.post(IMPORT, {"captures": SimpleUploadedFile("capture.gz", packed := gzip.compress(CAPTURE))})
    import_uploads()
    upload = project.uploads.get()
    assert (upload.report["stored"], upload.size, upload.bytes_read) == (2, len(packed), len(packed))


def test_an_encrypted_spool_reads_back_from_any_position():
    content = os.urandom(100_003)
    with encrypted_spool(1000) as spool:
        for start in range(0, len(content), 9001):
            spool.write(content[start : start + 9001])
        assert spool.seek(0, os.SEEK_END) == len(content)
        for position in (50_001, 0, 99_999, 17):
            spool.seek(position)
            assert spool.read() == content[position:]


@needs_proc
def test_items_that_wait_for_their_turn_are_not_readable_on_disk(project, monkeypatch):
    monkeypatch.setattr(importing, "BATCH_BYTES", 1000)
    item = {"id": "msg_1", "type": "message", "role": "user", "turn_id": "turn_1", "content": SECRET}
    before, run = unnamed_files(os.getpid()), importing.Import(project, Origin(Channel.UPLOAD, "a test"))
    run.read(BufferedReader(BytesIO(lines(*[item] * 300) + CAPTURE)))
    spooled = [each for each in unnamed_files(os.getpid()) if len(each) > 30_000 and each not in before]
    assert spooled
    assert not any(SECRET.encode() in each for each in spooled)
    report = run.finish()
    assert (report.stored, report.duplicates) == (3, 299)


@needs_proc
def test_a_secret_is_in_no_file_while_it_arrives_waits_and_is_imported(install):
    def search(spools):
        """Search once the server has this many temporary files of about the capture's size."""

        def spooled():
            return [each for each in unnamed_files(server.pid) if len(each) > len(WITH_SECRETS) * 0.9]

        eventually(lambda: len(spooled()) == spools)
        named = [each.read_bytes() for each in install.folder.rglob("*") if each.is_file()]
        assert not any(SECRET.encode() in each for each in named + unnamed_files(server.pid))

    install.add_user("operator", "operator")
    (temporary := install.folder / "temporary").mkdir()
    install.env["TMPDIR"] = str(temporary)
    with redis() as install.env["REDIS_URL"]:
        server = install.serve()
        with socket.create_connection(("127.0.0.1", install.port)) as sender:
            head = f"POST /api/v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(WITH_SECRETS) + 1}\r\n\r\n"
            sender.sendall(head.encode() + WITH_SECRETS)
            search(spools=1)
        search(spools=0)
        with closing(install.signed_in("operator")) as browser:
            browser.post(IMPORT, files={"captures": ("capture.jsonl", WITH_SECRETS)})
            assert "Queued" in browser.get(IMPORT).text
            [queued] = install.folder.glob("home/uploads/*")
            search(spools=0)
            install.start("worker")
            eventually(lambda: not queued.exists(), seconds=60)
        assert install.sql("SELECT count(*) FROM agent_sessions_finding WHERE rule = 'secret_exposed'") == 1
        search(spools=0)


@needs_proc
def test_a_file_in_a_form_is_not_readable_on_disk(rf):
    with closing(rf.post(IMPORT, {"captures": SimpleUploadedFile("capture.jsonl", WITH_SECRETS)})) as request:
        assert request.FILES["captures"].read() == WITH_SECRETS
        [spooled] = [each for each in unnamed_files(os.getpid()) if len(each) == len(WITH_SECRETS)]
    assert SECRET.encode() not in spooled
