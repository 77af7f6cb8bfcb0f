"""The timers sign and verify what changed, and still find a change to old history."""

import pytest
from django.db import connection
from django.db.models import F
from django.utils import timezone

from approvals.models import ApprovalRequest
from dashboard.config.restore_files import RESTORED, RESTORING
from dashboard.operations import integrity, partial_verification
from dashboard.operations.erasure import erase_session
from dashboard.operations.integrity import integrity_of, sign_every_project, verify_due_projects, verify_project
from sessions.infrastructure.compression import compress
from sessions.infrastructure.errors import Refused
from sessions.log.chain import Walk
from sessions.log.models import Integrity, Segment
from tests.support.captures import at, command, session, store, turn
from tests.support.log_guards import unguarded_log

SESSIONS = 6


def grow(project, key="sess_5", id="c1"):
    return store(project, at(1_793_700_100, command(id), key))


def minute():
    sign_every_project()
    verify_due_projects()


def run_pass(project):
    """Return how many runs of the timer it took."""
    Integrity.objects.update(due_at=timezone.now())
    for runs in range(1, 50):
        verify_due_projects()
        if not integrity_of(project).pass_started_at:
            return runs
    raise AssertionError("The pass did not end.")


def change_segments(key, number, **changes):
    connection.check_constraints()
    with unguarded_log():
        Segment.objects.filter(stream__name=f"session/{key}", number=number).update(**changes)


@pytest.fixture(autouse=True)
def _verified_history(project, monkeypatch):
    monkeypatch.setattr(partial_verification, "MAX_ROWS", 2)
    monkeypatch.setattr(partial_verification, "MAX_SEALS", 3)
    for n in range(SESSIONS):
        store(project, session(f"sess_{n}"), turn(session_id=f"sess_{n}"))
        sign_every_project()
    verify_due_projects()


@pytest.fixture
def read(monkeypatch):
    """The segments that verification has read, as (stream, number)."""
    taken, take = [], Walk.take

    def counting(walk, segment, *rest):
        taken.append((walk.stream, segment.number))
        return take(walk, segment, *rest)

    monkeypatch.setattr(Walk, "take", counting)
    return taken


def test_only_new_segments_are_sealed_and_read(project, read):
    seals = project.seals.count()
    minute()
    assert (read, project.seals.count()) == ([], seals)
    grow(project)
    minute()
    minute()
    assert (read, project.seals.count()) == ([("session/sess_5", 1)], seals + 1)
    assert integrity_of(project).fault == ""


def test_a_marker_that_lags_as_after_an_upgrade_is_moved_up_and_nothing_is_sealed_twice(project):
    seals = project.seals.count()
    project.streams.update(sealed_length=0)
    assert verify_project(project).fault == ""
    sign_every_project()
    assert project.seals.count() == seals
    assert not project.streams.exclude(sealed_length=F("length")).exists()


def test_a_change_to_a_new_segment_is_found_at_once_and_raises_one_alert(project, alerts):
    grow(project)
    change_segments("sess_5", 1, body=compress(b"{}\n"))
    for _ in range(3):
        minute()
        assert "In stream session/sess_5, the body of segment 1" in integrity_of(project).fault
    assert len(alerts()) == 1


def test_growth_that_is_erased_before_it_is_checked_is_no_fault(project):
    grown = grow(project)
    sign_every_project()
    erase_session(grown, "Asked to", by="a test")
    verify_due_projects()
    minute()
    run_pass(project)
    assert integrity_of(project).fault == ""


@pytest.mark.parametrize(("limit", "value", "runs"), [("MAX_ROWS", 2, 4), ("MAX_RECORDS", 1, SESSIONS + 1)])
def test_a_pass_reads_each_segment_once_a_slice_at_a_time(project, read, monkeypatch, limit, value, runs):
    monkeypatch.setattr(partial_verification, limit, value)
    before = integrity_of(project)
    assert run_pass(project) == runs
    assert sorted(read) == sorted(Segment.objects.values_list("stream__name", "number"))
    after = integrity_of(project)
    assert (after.fault, after.records) == ("", before.records)
    assert before.verified_at < after.verified_from < after.verified_at


@pytest.mark.parametrize(
    ("tamper", "says"),
    [
        (lambda project: change_segments("sess_5", 0, actor="someone"), "segment 0 does not match its hash"),
        (lambda project: change_segments("sess_5", 0, body=None, salt=None), "no erasure accounts for it"),
        (lambda project: project.streams.filter(name="session/sess_5").update(sealed_length=9), "marked as sealed"),
        (lambda project: project.streams.filter(name="session/sess_5").update(length=0), "past its recorded end"),
        (lambda project: project.seals.filter(index=4).update(subtrees=bytes(32)), "fails verification"),
        (lambda project: project.seals.filter(index=4).update(stream_name="session/other"), "fails verification"),
        (lambda project: project.seals.filter(index=4).delete(), "fails verification"),
        (lambda project: project.checkpoints.filter(size=6).update(root=bytes(32)), "differs from its signed note"),
    ],
)
def test_a_change_to_old_history_is_found_by_the_next_pass_and_by_a_full_check(project, tamper, says):
    tamper(project)
    run_pass(project)
    assert says in integrity_of(project).fault
    assert says in verify_project(project).fault


def test_a_request_moved_to_a_session_that_the_log_lacks_is_found(project, ask):
    for n in range(4):
        ask(f"call_{n}", f"sess_{n}")
    forged = ApprovalRequest.objects.get(call_id="call_0")
    forged.pk, forged.session_id = "apr_forged", "sess_unlogged"
    forged.save()
    run_pass(project)
    assert "apr_forged is only in the tables" in integrity_of(project).fault


def test_a_fault_stands_until_a_whole_pass_finds_none(project):
    change_segments("sess_5", 0, actor="someone")
    run_pass(project)
    change_segments("sess_5", 0, actor="a test")
    Integrity.objects.update(due_at=timezone.now())
    verify_due_projects()
    assert integrity_of(project).fault
    run_pass(project)
    assert integrity_of(project).fault == ""


def test_the_page_says_how_far_a_pass_has_got_and_its_button_checks_everything(project, member, signed_in):
    auditor = signed_in(member("auditor"))
    Integrity.objects.update(due_at=timezone.now())
    minute()
    page = auditor.get("/p/default/integrity/").text
    assert all(words in page for words in ("Intact", "records verified so far", "up to checkpoint"))
    change_segments("sess_5", 0, actor="someone")
    auditor.post("/p/default/integrity/")
    assert "Verifying" in auditor.get("/p/default/integrity/").text
    verify_due_projects()
    assert "session/sess_5" in integrity_of(project).fault


@pytest.mark.parametrize("sign", [RESTORED, RESTORING])
@pytest.mark.parametrize("step", ["verify_log", "check_new", "make_checkpoint"])
def test_a_fault_found_across_a_restore_is_neither_kept_nor_alerted(project, alerts, settings, monkeypatch, step, sign):
    def restore_meanwhile(*_):
        (settings.WATCHBILL_HOME / sign).write_text("Another store")
        raise Refused("Seal 3 is missing.")

    minute()
    grow(project)
    if step == "verify_log":
        Integrity.objects.update(verified_at=None)
    monkeypatch.setattr(integrity, step, restore_meanwhile)
    try:
        minute()
    finally:
        (settings.WATCHBILL_HOME / sign).unlink()
    assert (integrity_of(project).fault, integrity_of(project).signing_fault, alerts()) == ("", "", [])
