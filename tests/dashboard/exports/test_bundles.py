from zipfile import ZipFile

from sessions.domain import exact_json
from sessions.log.signing import verifier_key
from tests.dashboard.exports.support import a_session, made


def test_a_bundle_holds_the_html_report_and_the_tables_of_its_scope(project):
    a_session(project)
    a_session(project, "sess_2")
    report = made(project, "bundle", "session_id=sess_2")
    with ZipFile(report.path) as archive:
        files = {name.rpartition("/")[2]: archive.read(name) for name in archive.namelist()}
    assert report.checkpoint.encode() in files["report.html"]
    for name in ("report.html", "tasks.csv"):
        assert b"sess_2" in files[name]
        assert b"sess_1" not in files[name]


def test_a_bundle_verifies_offline(project, install):
    a_session(project)
    report = made(project, "bundle")
    assert install.run("verify", report.path, "--public-key", verifier_key(project), check=False).returncode == 0


def test_a_bundle_with_a_number_that_json_lacks_is_strict_json_and_verifies(project, install):
    a_session(project, metadata={"score": float("nan")})
    report = made(project, "bundle")
    with ZipFile(report.path) as archive:
        lines = [exact_json.loads(line) for line in archive.read("log.jsonl").decode().splitlines()]
    assert {"score": "[number NaN]"} in [line.get("body", {}).get("metadata") for line in lines]
    assert install.run("verify", report.path, "--public-key", verifier_key(project), check=False).returncode == 0
