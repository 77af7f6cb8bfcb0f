import hashlib
from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

import pytest
from django.db import IntegrityError, connection, transaction

from sessions.domain.records import Record
from sessions.domain.times import to_datetime
from sessions.formats import openai_common
from sessions.infrastructure.compression import compress, decompress
from sessions.ingest.storing import record_action
from sessions.log import chain
from sessions.log import segments as log
from sessions.log.models import Segment
from sessions.log.reading import read_entries
from sessions.log.verify import verify_log
from sessions.projections.locking import rebuild_project
from tests.support.captures import T0, at, command, item, lines, session, store, store_bytes, turn
from tests.support.log_guards import unguarded_log


@pytest.fixture
def segments(project):
    for record in (session(), turn(), command("c1", output="denied")):
        stored = store(project, at(T0, record))
    connection.check_constraints()  # PostgreSQL will not alter a table that has checks pending.
    return stored.stream.segments.order_by("number")


def test_the_version_1_format_is_pinned():
    body = chain.encode_record(Record({"type": "é\0"}, 5)) + chain.encode_record(Record({"n": 10**20}, None, 0))
    assert (
        body
        == b'{"at":5,"body":{"type":"\\u00e9\\u0000"}}\n{"at":null,"body":{"n":1' + b"0" * 20 + b'},"position":0}\n'
    )
    digest = chain.body_digest(b"s" * 16, body)
    assert digest == hashlib.sha256(b"s" * 16 + body).digest()
    place = {"number": 2, "first_record": 7, "record_count": 2, "received_at": to_datetime(T0 * 10**6 + 1)}
    segment = Segment(version=1, channel="api", actor="Zoë", body_digest=digest, **place)
    header = (
        f'["watchbill-segment",1,"00000000-0000-0000-0000-000000000001","session/sess_1",2,"{"ab" * 32}",'
        f'1793700000000001,"api","Zo\\u00eb",7,2,"{digest.hex()}"]'
    )
    found = chain.segment_hash(UUID(int=1), "session/sess_1", b"\xab" * 32, segment)
    assert found == hashlib.sha256(header.encode()).digest()
    assert found.hex() == "f47c50f0d451410b42467722444db59102255a6fae514f08bdcfa217909e2b8a"
    assert bytes(32) == chain.START


def test_an_untouched_log_verifies(project, segments):
    result = verify_log(project)
    assert (result.fault, result.records) == ("", Segment.objects.count())


def reorder(segments):
    for old, new in ((1, 9), (2, 1), (9, 2)):
        segments.filter(number=old).update(number=new)


def reword(segments):
    segments.filter(number=2).update(body=compress(decompress(segments[2].body).replace(b"denied", b"approved")))


@pytest.mark.parametrize(
    ("tamper", "fault"),
    [
        (reword, "the body of segment 2 has been changed"),
        (reorder, "segment 1 does not match its hash"),
        (lambda rows: rows.filter(number=1).update(channel="act"), "segment 1 does not match its hash"),
        (lambda rows: rows.filter(number=1).update(actor="someone"), "segment 1 does not match its hash"),
        (lambda rows: rows.filter(number=0).delete(), "segment 0 is missing"),
        (lambda rows: rows.filter(number=2).delete(), "segment 2 is missing"),
        (lambda rows: rows.filter(number=1).update(body=None, salt=None), "the body of segment 1 is missing"),
        (lambda rows: rows.filter(number=1).update(body=b"junk"), "segment 1 cannot be decompressed"),
    ],
)
def test_tampering_is_caught_and_named(project, segments, tamper, fault):
    with unguarded_log():
        tamper(segments)
        connection.check_constraints()
    found = verify_log(project).fault
    assert "session/sess_1" in found
    assert fault in found


@pytest.mark.parametrize("change", [{"actor": "x"}, {"body": b"x"}, {"body": None, "salt": None, "hash": b"x"}, None])
def test_the_database_refuses_to_change_or_delete_a_segment(segments, change):
    with pytest.raises(IntegrityError, match="append-only"), transaction.atomic():
        segments.update(**change) if change else segments.delete()


def test_a_large_append_is_split_into_segments_that_read_back_in_order(project, monkeypatch):
    monkeypatch.setattr(log, "SEGMENT_RECORDS", 4)
    stream = store(project, *(at(T0, command(f"c{n}")) for n in range(41))).stream
    assert stream.length == 11
    assert [entry.record.body["id"] for entry in read_entries(stream, 6)] == [f"c{n}" for n in range(6, 41)]
    assert verify_log(project).fault == ""


def test_an_upload_cannot_forge_an_act(project):
    denial = {"type": "approval.denied", "status": "denied", "call_id": "call_1"}
    as_event = denial | {"event_id": "evt_1", "session_id": "sess_1"}
    approval = as_event | {"type": "approval.approved", "channel": "act", "event_id": "evt_2"}
    forged = [at(T0, as_event) | {"channel": "act"}, at(T0, approval)]
    call = item("function_call", "call_1", status="failed", call_id="call_1", name="refund")
    store(project, turn(), at(T0, call), *forged)
    (stored,) = rebuild_project(project)
    assert {note.kind for note in stored.notes.all()} == {"unknown"}
    assert stored.tasks.get().verdict == "completed_with_errors"
    record_action(project, "sess_1", denial, by="Ada")
    assert stored.notes.get(kind="approval").facts.actor == "Ada"


@pytest.mark.django_db(transaction=True)
def test_twenty_parallel_writers_leave_one_valid_chain(project):
    def write(number):
        try:
            return store_bytes(project, lines(turn(), at(T0, command(f"c{number}")))).stored
        finally:
            connection.close()

    with ThreadPoolExecutor(20) as pool:
        assert sum(pool.map(write, range(20))) == 21
    stored = project.sessions.get()
    assert (stored.item_count, stored.stream.length, stored.merge_fault) == (20, 20, "")
    assert verify_log(project).fault == ""


def test_a_record_whose_merge_raises_is_stored_and_marked_and_costs_no_other(project, monkeypatch):
    read_step = openai_common.read_step
    with monkeypatch.context() as patch:
        patch.setattr(openai_common, "read_step", lambda item: 1 / 0 if item["id"] == "c4" else read_step(item))
        assert store_bytes(project, lines(*(at(T0, command(f"c{n}")) for n in range(9)))).stored == 9
    stored = project.sessions.get()
    assert (stored.merge_fault, stored.item_count, stored.items.count()) == ("ZeroDivisionError in record 5", 8, 8)
    list(rebuild_project(project))
    stored = project.sessions.get()
    assert (stored.merge_fault, stored.item_count) == ("", 9)
