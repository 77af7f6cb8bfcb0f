import os
import subprocess
import zipfile
from io import BytesIO

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dashboard.exports.bundles import writing
from dashboard.exports.bundles.reading import verify_bundle
from dashboard.operations.erasure import erase_session
from sessions.infrastructure.errors import Refused
from sessions.log import signing
from sessions.log.checkpoints import make_checkpoint, rotate_key
from tests.support.captures import command, session, store, turn
from tests.support.processes import WATCHBILL


def bundle_of(project, folder, keys=("a", "b")):
    (report := folder / "report.html").write_text("<p>One\n<p>Two\n")
    writing.write_bundle(
        project, make_checkpoint(project), keys, {report.name: report}, {"sessions": 2}, out := BytesIO()
    )
    return out


@pytest.fixture
def earlier(project):
    return make_checkpoint(project).note


@pytest.fixture
def bundle(project, earlier, tmp_path):
    for key in ("a", "b", "left_out"):
        store(project, session(key), turn(session_id=key))
        store(project, {"session_id": key, "event": command("c", output=f"東京 \0 \ud800 of {key}")})
    erase_session(project.sessions.get(key="b"), "Asked to", by="a test")
    return bundle_of(project, tmp_path)


def parts_of(bundle):
    with zipfile.ZipFile(bundle) as opened:
        return [(name, opened.read(name)) for name in opened.namelist()]


def zipped(parts):
    with zipfile.ZipFile(out := BytesIO(), "w") as opened:
        for name, content in parts:
            opened.writestr(name, content)
    return out


def test_a_bundle_verifies_with_no_database_or_data_folder_and_only_with_the_right_key(
    project, other_project, bundle, earlier, tmp_path
):
    (tmp_path / "bundle.zip").write_bytes(bundle.getvalue())
    (tmp_path / "earlier.txt").write_text(earlier.replace("\n", " \n"), "utf-16", newline="\r\n")
    env = os.environ | {"WATCHBILL_HOME": str(tmp_path / "none"), "DATABASE_URL": "postgres://127.0.0.1:9/none"}

    def verify(*options):
        return subprocess.run(
            [WATCHBILL, "verify", "bundle.zip", *options], cwd=tmp_path, env=env, capture_output=True, text=True
        )

    assert (
        "erased: 3, streams: 3"
        in verify("--public-key", signing.verifier_key(project), "--checkpoint", "earlier.txt").stdout
    )
    assert [verify(*options).returncode for options in ([], ["--public-key", signing.verifier_key(other_project)])] == [
        1,
        1,
    ]
    assert not (tmp_path / "none").exists()
    log = dict(parts_of(bundle))["log.jsonl"]
    assert [text in log for text in (b"of a", b"of b", b"left_out")] == [True, False, False]


def spoil(data, sequence, others):
    """Change, remove, move or insert one element."""
    sequence, place = list(sequence), st.integers(0, len(sequence) - 1)
    match data.draw(st.sampled_from(["change", "remove", "move", "insert"])):
        case "change":
            sequence[data.draw(place)] = data.draw(others)
        case "remove":
            del sequence[data.draw(place)]
        case "move":
            sequence.insert(data.draw(place), sequence.pop(data.draw(place)))
        case "insert":
            sequence.insert(data.draw(st.integers(0, len(sequence))), data.draw(others))
    return sequence


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_any_changed_removed_reordered_or_inserted_file_line_or_byte_fails_it(project, bundle):
    keys, original = signing.trusted_keys(project), parts_of(bundle)
    assert verify_bundle(zipped(original), keys).streams == 3

    @settings(max_examples=400)
    @given(st.data(), st.sampled_from(["files", "lines", "bytes"]), st.integers(0, len(original) - 1))
    def spoiled(data, unit, which):
        parts, (name, content) = list(original), original[which]
        if unit == "files":
            parts = spoil(data, parts, st.sampled_from([*original, ("extra.txt", b"")]))
        elif unit == "lines":
            lines = content.splitlines(keepends=True)
            parts[which] = name, b"".join(spoil(data, lines, st.sampled_from([*lines, b"\n"])))
        else:
            parts[which] = name, bytes(spoil(data, content, st.integers(0, 255)))
        assume(parts != original)
        with pytest.raises(Refused):
            verify_bundle(zipped(parts), keys)

    spoiled()


def test_a_record_changed_by_whoever_signs_the_manifest_still_fails(project, bundle, tmp_path, monkeypatch):
    honest = writing._log
    monkeypatch.setattr(writing, "_log", lambda *given: (line.replace(b"of a", b"of z") for line in honest(*given)))
    with pytest.raises(Refused, match="session/a, the body of segment 1 has been changed"):
        verify_bundle(bundle_of(project, tmp_path), signing.trusted_keys(project))


def test_a_proof_for_another_seal_fails(project, bundle, tmp_path, monkeypatch):
    honest = writing.inclusion_proof
    monkeypatch.setattr(writing, "inclusion_proof", lambda index, *rest: honest(index ^ 1, *rest))
    with pytest.raises(Refused, match="not the one that the checkpoint covers"):
        verify_bundle(bundle_of(project, tmp_path), signing.trusted_keys(project))


def test_a_bundle_verifies_with_its_own_key_after_a_rotation(project, bundle):
    rotate_key(project, by="a test")
    assert verify_bundle(bundle, signing.trusted_keys(project)[1:]).streams == 3
