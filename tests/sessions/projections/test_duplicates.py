"""A session that arrives whole has no fingerprints until more comes. Its repeats must be found all the same."""

import pytest

from benchmarks import workload
from sessions.projections import duplicates
from sessions.projections.locking import rebuild_project
from sessions.projections.models import Fingerprint
from tests.support.captures import T0, at, lines, message, session, store, store_bytes
from tests.support.responses import response, said
from tests.support.specimens import RUNTIMES, specimen


@pytest.fixture
def any_batch_is_whole(monkeypatch):
    monkeypatch.setattr(duplicates, "LEAST_FOR_WHOLE_SESSION", 1)


def counts(project, capture):
    report = store_bytes(project, capture)
    return report.stored, report.duplicates


@pytest.mark.parametrize("rebuilt", [False, True])
def test_they_are_made_when_more_comes(project, rebuilt):
    *first, last = workload.lines(1)
    stored, repeats = counts(project, b"".join([*first, first[0]]))
    assert (repeats, Fingerprint.objects.count()) == (1, 0)
    if rebuilt:
        list(rebuild_project(project))
    more, repeats = counts(project, b"".join([*first, last]))
    assert (repeats, Fingerprint.objects.count()) == (stored, stored + more)
    assert counts(project, last) == (0, more)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_second_import_of_any_format_adds_nothing(project, any_batch_is_whole, runtime):
    capture = lines(*specimen(runtime))
    stored, repeats = counts(project, capture)
    assert stored
    assert counts(project, capture) == (0, stored + repeats)


def test_deltas_that_were_masked_are_known_again(project, any_batch_is_whole):
    kind = {"type": "agent.session.turn.output_text.delta", "item_id": "msg_1", "turn_id": "turn_1"}
    pieces = [at(T0 + n, kind | {"delta": each}) for n, each in enumerate(["sk-proj-abcdefgh", "ijklmnopqrstuvwxyz0 "])]
    capture = lines(session(), *pieces, at(T0, message("msg_0", "Hello")))
    assert [counts(project, capture) for _ in range(2)] == [(4, 0), (0, 4)]


def test_a_session_that_a_join_renames_keeps_them(project, any_batch_is_whole):
    later = response("b", said("Two"), previous="a", start=T0 + 9)
    store(project, alone := response("c", said("Three"), previous="b", start=T0 + 20))
    store(project, later, response("a", said("One")))
    assert project.sessions.count() == 1
    assert counts(project, lines(alone, later)) == (0, 2)


def test_a_damaged_log_keeps_no_new_record_out(project, any_batch_is_whole, monkeypatch):
    store(project, session())
    monkeypatch.setattr("sessions.log.reading.decompress", lambda body: b"{damaged")
    assert counts(project, lines(at(T0, message("msg_1", "Hello")))) == (1, 0)
    assert project.sessions.get().merge_fault.endswith("in reading the log")
