import pytest
from django.db import connection
from django.utils import timezone

from approvals.models import ApprovalRequest, Decision
from dashboard.operations.erasure import erase_session
from dashboard.operations.integrity import sign_every_project, verify_due_projects, verify_project
from sessions.domain.records import Origin
from sessions.infrastructure.compression import compress, decompress
from sessions.infrastructure.errors import Conflict
from sessions.log import signing
from sessions.log.checkpoints import make_checkpoint, rotate_key, start_epoch
from sessions.log.models import Integrity, Segment
from sessions.log.reading import read_entries
from sessions.log.segments import append, log_administration
from sessions.projections.models import Note
from tests.approvals.support import DENY, post
from tests.support.captures import T0, at, command, session, store, turn
from tests.support.log_guards import unguarded_log
from tests.support.receiver import receiver


@pytest.fixture
def kept(project):
    """A checkpoint that an auditor took away."""
    for record in (session(), turn(), command("c1", output="denied")):
        store(project, at(T0, record))
    connection.check_constraints()
    return make_checkpoint(project).note


def rewrite(project, change):
    """As a database's administrator would: new chains that are sound in themselves."""
    stream = project.sessions.get().stream
    records = change([entry.record for entry in read_entries(stream)])
    with unguarded_log():
        stream.segments.all().delete()
        connection.check_constraints()
    stream.length, stream.record_count, stream.head = 0, 0, bytes(32)
    for record in records:
        append([(stream, [record])], Origin("command", "a test"))


@pytest.mark.parametrize("change", [lambda records: records[1:], lambda records: records[:-1], lambda records: records])
def test_a_shortened_or_recomputed_chain_fails_against_an_earlier_checkpoint(project, kept, change):
    assert verify_project(project, kept).fault == ""
    rewrite(project, change)
    assert "sealed" in verify_project(project).fault
    project.seals.all().delete()
    project.checkpoints.all().delete()
    assert "The checkpoint in the data folder covers 2 seals" in verify_project(project).fault
    with pytest.raises(Conflict, match="nothing is signed"):
        make_checkpoint(project)
    start_epoch(project, by="someone with the key too", reason="To hide it")
    assert verify_project(project).fault == ""
    assert (
        "The given checkpoint covers 2 seals, and the log has other. A new epoch" in verify_project(project, kept).fault
    )


def test_a_stream_that_is_removed_whole_is_missed(project, kept):
    stream = project.sessions.get().stream
    with unguarded_log():
        project.sessions.all().delete()
        Segment.objects.filter(stream=stream).delete()
        stream.delete()
        connection.check_constraints()
    assert "session/sess_1 was sealed, and is missing" in verify_project(project).fault


def test_old_checkpoints_verify_after_growth_and_a_new_key_and_a_changed_one_does_not(project, other_project, kept):
    old_key = signing.verifier_key(project)
    store(project, command("c2"))
    assert rotate_key(project, by="a test").size > 2
    assert signing.verifier_key(project) != old_key
    assert verify_project(project, kept).fault == ""
    for forged in (kept.replace("\n2\n", "\n1\n"), make_checkpoint(other_project).note):
        assert "not signed by a trusted key" in verify_project(project, forged).fault


def test_a_body_cannot_be_put_into_an_erased_segment(project, kept):
    erase_session(stored := project.sessions.get(), "Asked to", by="a test")
    connection.check_constraints()
    with unguarded_log():
        stored.stream.segments.filter(number=0).update(body=compress(b'{"at":null,"body":{"type":"forged"}}\n'))
    assert "segment 0 has been changed" in verify_project(project).fault


@pytest.mark.parametrize("change", [{"size": 1}, {"root": bytes(32)}])
def test_a_stored_checkpoint_must_agree_with_its_note(project, kept, change):
    project.checkpoints.update(**change)
    assert "differs from its signed note" in verify_project(project).fault


@pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL keeps each column to its type")
@pytest.mark.parametrize(
    "change",
    [
        "segment SET body = replace(body, 'denied', 'approved')",
        "segment SET hash = 'text'",
        "segment SET received_at = 'yesterday'",
        "seal SET subtrees = 'text'",
    ],
)
def test_a_value_of_the_wrong_type_is_a_fault_and_stops_no_timer(project, kept, change):
    with unguarded_log():
        connection.cursor().execute(f"UPDATE agent_sessions_{change}")
    sign_every_project()
    verify_due_projects()
    assert "cannot be read" in Integrity.objects.get(project=project).fault


def test_a_first_checkpoint_made_during_verification_is_no_fault(project):
    waiting = [project]

    def sign_meanwhile(execute, sql, *rest):
        if "agent_sessions_checkpoint" in sql and waiting:
            make_checkpoint(waiting.pop())
        return execute(sql, *rest)

    with connection.execute_wrapper(sign_meanwhile):
        assert verify_project(project).fault == ""


def test_nothing_is_signed_again_until_something_grows(project, kept):
    assert make_checkpoint(project).note == kept
    assert project.checkpoints.count() == 1


def flip_note():
    note = Note.objects.filter(kind="approval").order_by("record").last()
    flipped = decompress(note.packed_state).replace(b'"step":"denied"', b'"step":"approved"')
    Note.objects.filter(pk=note.pk).update(packed_state=compress(flipped))


@pytest.mark.parametrize(
    ("tamper", "says"),
    [
        (lambda: ApprovalRequest.objects.update(status="approved"), "its status"),
        (lambda: ApprovalRequest.objects.update(arguments_json='{"amount": 1}'), "its arguments"),
        (lambda: ApprovalRequest.objects.update(approvals_needed=0), "its approvals needed"),
        (lambda: Decision.objects.update(approve=True), "its votes"),
        (lambda: (Decision.objects.all().delete(), ApprovalRequest.objects.all().delete()), "only in the log"),
        (lambda: ApprovalRequest.objects.update(arguments_json="{"), "cannot be read"),
        (lambda: ApprovalRequest.objects.update(deadline=timezone.now()), "its deadline"),
        (lambda: ApprovalRequest.objects.update(kind="mcp"), "its kind"),
        (lambda: Decision.objects.update(at=timezone.now()), "its votes"),
        (lambda: Decision.objects.update(reason="Fine"), "its reasons"),
        (flip_note, "on its page"),
    ],
)
def test_an_approval_changed_in_a_table_is_caught_on_schedule_and_shown_on_every_page(
    project, ask, api, member, viewer, alerts, tamper, says
):
    post(api("review", owner=member("reviewer")), ask().json()["id"], "decisions", DENY)
    verify_due_projects()
    assert "cannot be trusted" not in viewer.get("/p/default/").text
    tamper()
    Integrity.objects.update(due_at=timezone.now())
    verify_due_projects()
    assert all(says in viewer.get(f"/p/default/{page}").text for page in ("", "costs/", "sessions/"))
    assert alerts()[-1][0].endswith("The log fails verification")


def test_checkpoints_are_copied_outside_and_a_failed_copy_is_tried_again(
    project, kept, settings, tmp_path, member, signed_in
):
    auditor = signed_in(member("auditor"))
    with receiver() as server:
        settings.WATCHBILL_CHECKPOINT_FOLDER, settings.WATCHBILL_CHECKPOINT_URL = (
            str(tmp_path),
            f"http://{server.address}/",
        )
        server.status = 503
        sign_every_project()
        assert "answered 503" in auditor.get("/p/default/integrity/").text
        server.status = 200
        sign_every_project()
        sign_every_project()
    [(_, posted)] = server.raw
    assert [path.read_bytes() for path in (tmp_path / "default").iterdir()] == [posted]
    assert verify_project(project, posted.decode()).fault == ""


def test_the_activity_page_shows_the_administration_stream_newest_first(member, signed_in, api):
    auditor = signed_in(member("auditor"))
    api("read")
    page = auditor.get("/p/default/activity/").text
    assert page.index("Key: created") < page.index("Member: added") < page.index("Project: created")


def test_the_activity_page_names_nested_details(project, member, signed_in):
    rates = [{"model": f"model-{n}", "per_million": {"input": 1, "output": 8}} for n in range(3)]
    log_administration(project, "test.done", by="a test", counts={"sessions": 204, "gaps": []}, rates=rates)
    page = signed_in(member("auditor")).get("/p/default/activity/").text
    assert "sessions: 204, gaps: none" in page
    assert "\nmodel: model-1, per_million: (input: 1, output: 8)\n" in page
