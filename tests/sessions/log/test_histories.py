"""A request that resends its history stores only what is new, and reads back whole."""

import pytest

from dashboard.operations.erasure import erase_session
from sessions.infrastructure.compression import decompress
from sessions.log.reading import read_entries
from sessions.log.verify import verify_log
from sessions.projections.locking import rebuild_project
from tests.support.captures import T0, at, derived, lines, store, store_bytes
from tests.support.responses import request, response, said
from tests.support.traces_left import tables_holding


def conversation(name, turns, session_id="chat"):
    history = []
    for number in range(turns):
        history = [*history, {"role": "user", "content": f"{name} question {number}."}]
        answer = said(f"{name}answer{number}")
        sent = request(f"{name}{number}", input=history)
        del sent["event_id"]
        yield [
            at(T0 + number, each, session_id) for each in (sent, response(f"{name}{number}", answer, start=T0 + number))
        ]
        history = [*history, answer]


def stored_text(session):
    return b"".join(decompress(body) for body in session.stream.segments.values_list("body", flat=True)).decode()


@pytest.mark.parametrize("together", [False, True])
def test_conversations_that_take_turns_are_each_stored_once_and_read_back_whole(project, together):
    pairs = [pair for both in zip(conversation("a", 12), conversation("b", 12), strict=True) for pair in both]
    sent = [each for pair in pairs for each in pair]
    for batch in [sent] if together else pairs:
        session = store(project, *batch)
    # Once as the end of its own request, and once as the start of the next one's history.
    assert [stored_text(session).count(f"{name} question 1.") for name in "ab"] == [2, 2]
    bodies = [each["event"] for each in sent]
    entries = list(read_entries(session.stream))
    assert sorted(map(str, (entry.record.body for entry in entries if entry.record.format))) == sorted(map(str, bodies))
    assert [next(read_entries(session.stream, entry.ordinal)) for entry in entries] == entries
    before = derived(project)
    list(rebuild_project(project))
    assert (derived(project), store_bytes(project, lines(*sent)).stored, verify_log(project).fault) == (before, 0, "")


def test_a_history_that_was_edited_is_stored_as_it_was_sent(project):
    *earlier, (last, answer) = conversation("a", 4)
    last["event"]["request"]["input"][0] = {"role": "user", "content": "Another start."}
    session = store(project, *(each for pair in earlier for each in pair), last, answer)
    assert last["event"] in [entry.record.body for entry in read_entries(session.stream)]


def test_the_raw_record_is_shown_whole(project, viewer):
    session = store(project, *(each for pair in conversation("a", 5) for each in pair))
    last = max(entry.ordinal for entry in read_entries(session.stream) if "request" in entry.record.body)
    assert "a question 0." in viewer.get(f"/p/default/sessions/chat/log/{last + 1}/").text


def test_nothing_is_shared_between_sessions_so_an_erasure_takes_all_of_one_and_none_of_another(project):
    store(project, *(each for pair in conversation("planted", 5) for each in pair))
    assert tables_holding("planted question")
    erase_session(project.sessions.get(), "Asked to", by="a test")
    assert (tables_holding("planted question"), tables_holding("plantedanswer")) == (set(), set())
    assert project.sessions.get().stream.histories == []
