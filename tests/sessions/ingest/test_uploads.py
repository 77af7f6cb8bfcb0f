import gzip
import os
import socket
from contextlib import closing, suppress
from datetime import timedelta
from io import BufferedReader, BytesIO
from pathlib import Path

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from sessions.domain.records import Channel, Origin
from sessions.infrastructure.encrypted_files import encrypted_spool
from sessions.ingest import importing
from sessions.tasks import import_uploads
from tests.support.captures import lines, session, turn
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
    assert not project.uploads.get().path.exists()


def test_a_folder_of_many_files_is_accepted_and_every_report_can_be_reached(operator):
    operator.post(IMPORT, {"captures": [SimpleUploadedFile(f"{n}.jsonl", CAPTURE) for n in range(101)]})
    assert "101–101 of 101 imports" in operator.get(IMPORT, {"page": 6}).text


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
    project.uploads.get().path.write_bytes(CAPTURE)
    import_uploads()
    assert "Stored 2 records in 1 session" in operator.get(IMPORT).text
    assert not project.uploads.get().path.exists()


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
