from contextlib import closing
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from sessions.tasks import import_uploads
from tests.support.captures import lines, session, turn
from tests.support.programs import eventually, redis

IMPORT = "/p/default/import/"
CAPTURE = lines(session(), turn()) + b"{broken\n"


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
