import json

import pytest

from sessions.domain import exact_json
from sessions.domain.records import Record
from sessions.formats.envelopes import unwrap
from sessions.formats.reader import Found
from sessions.formats.registry import fingerprint, format_of
from tests.support.captures import T0, event, message, session, subagent, turn

IDLE = event("idle")


def unwrapped(value, default_session=""):
    return list(unwrap(Found(7, exact_json.loads(json.dumps(value)), 0), default_session))


@pytest.mark.parametrize("time_key", ["at", "ts", "time", "timestamp", "received_at"])
@pytest.mark.parametrize(
    "payload", [{"event": IDLE}, {"data": IDLE}, {"event": IDLE["type"], "data": json.dumps(IDLE)}, {"data": [IDLE]}]
)
def test_other_loggers_envelopes_are_opened(time_key, payload):
    (arrival,) = unwrapped({"level": "info", time_key: T0} | payload)
    assert (arrival.session_id, arrival.record.body, arrival.record.at) == ("sess_1", IDLE, T0 * 10**6)


@pytest.mark.parametrize(
    "stated",
    [
        "2026-11-03T10:00:00.120Z",
        "2026-11-03T02:00:00.1200000-08:00",
        "2026-11-03 10:00:00,120 UTC",
        f"/Date({T0}120)/",
        T0 + 0.12,
        T0 * 1000 + 120,
        f"{T0}.12",
        (T0 * 1000 + 120) * 10**6,
    ],
)
def test_every_spelling_of_a_time_gives_the_same_moment(stated):
    (arrival,) = unwrapped({"at": stated, "event": IDLE})
    assert (arrival.record.at, arrival.zone_assumed) == (T0 * 10**6 + 120_000, False)


def test_a_time_with_no_zone_is_read_as_utc_and_marked():
    (arrival,) = unwrapped({"at": "2026-11-03 10:00:00", "event": IDLE})
    assert (arrival.record.at, arrival.zone_assumed) == (T0 * 10**6, True)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"at": "03/11/2026", "event": IDLE}, "03/11/2026"),
        ({"at": True, "event": IDLE}, "ISO 8601"),
        ({"at": -1, "event": IDLE}, "ISO 8601"),
        ({"hello": "world"}, "no `type`"),
        ({"error": {"message": "Incorrect API key"}}, "Incorrect API key"),
        ({"type": "agent.session.idle"}, "names no session"),
        (event("idle", session_id="../other"), "A session id"),
    ],
)
def test_what_is_not_a_record_is_refused_with_its_cause(value, cause):
    (refusal,) = unwrapped(value)
    assert refusal.line == 7
    assert cause in refusal.reason


@pytest.mark.parametrize(
    "body", [session(), turn(), {"type": "x", "session": session()}, {"type": "x", "subagent": subagent()}]
)
def test_a_records_own_session_outranks_the_envelopes_and_the_default(body):
    assert unwrapped({"session_id": "sess_2", "event": body}, "sess_3")[0].session_id == "sess_1"


def test_a_logged_end_of_stream_is_passed_over():
    assert unwrapped({"at": T0, "data": "[DONE]"}) == []


def test_an_unknown_event_with_a_data_field_is_not_taken_for_an_envelope():
    body = event("novel", data={"type": "inner"})
    assert unwrapped(body)[0].record.body == body


def test_a_page_listed_newest_first_is_turned_round():
    page = {"object": "list", "data": [message("m2", "Hi", phase="final_answer"), message("m1", "Say hi", "user")]}
    assert [(each.record.body["id"], each.record.position) for each in unwrapped(page)] == [("m1", 0), ("m2", 1)]


def test_a_repeat_is_known_by_event_id_or_else_by_content_and_time():
    assert fingerprint(Record(IDLE, 1)) == fingerprint(Record(IDLE | {"obfuscation": "x"}, 2))
    assert fingerprint(Record(turn(), 1)) == fingerprint(Record(dict(reversed(turn().items())), 1))
    assert fingerprint(Record(turn(), 1)) != fingerprint(Record(turn(), 2))


@pytest.mark.parametrize(
    "body",
    [
        {"id": "cmpl-1", "object": "text_completion", "choices": []},
        {"type": "user", "sessionId": "a", "message": {"role": "user"}},
        {"level": "info", "message": "Started"},
    ],
)
def test_a_record_in_no_known_format_is_refused_with_the_names_of_those_that_are_read(body):
    for value in (body, {"session_id": "sess_1", "event": body}):
        (refusal,) = unwrapped(value, "sess_1")
        assert all(name in refusal.reason for name in ("Agents API", "Agents SDK", "Chat Completions", "Responses API"))


def test_a_record_of_version_1_is_read_as_it_was_then():
    span, gap, other = {"object": "trace.span"}, {"type": "watchbill.gap"}, {"object": "chat.completion"}
    records = [Record(other, response_id="resp_1"), Record(span), Record(gap), Record(other)]
    assert [format_of(each).name for each in records] == ["responses", "agents_sdk", "watchbill", "agents_api"]


def test_an_error_event_needs_no_event_id():
    error = {"type": "error", "error": {"message": "Boom"}}
    assert [each.record.format for each in unwrapped(error, "sess_1")] == ["agents_api"]
