import gzip

import pytest
from django.db import OperationalError, connection

from sessions.domain import limits
from tests.support.captures import command, lines, session, turn


@pytest.fixture
def post(api):
    client = api("ingest")
    return lambda body, query="": client.post(f"/api/v1/events{query}", body, content_type="application/octet-stream")


def test_the_reply_counts_what_was_stored_repeated_and_refused(post):
    response = post(gzip.compress(lines(session(), turn(), turn()) + b'{"type":\n'))
    refused = [{"line": 4, "reason": "The JSON is cut off before its end."}]
    assert response.status_code == 200
    assert response.json() == {"stored": 2, "duplicates": 1, "refused": refused, "sessions": ["sess_1"]}


@pytest.mark.parametrize("body", [b"\n", b"<html>", b"[]", b"\x1f\x8bjunk", b"\xff\xfe\x00"])
def test_a_request_with_nothing_readable_is_400(post, body):
    response = post(body)
    assert response.status_code == 400
    assert response.json()["detail"]


def test_an_item_is_placed_by_the_session_in_the_address(post):
    assert post(lines(command("c1"))).status_code == 400
    assert post(lines(command("c1")), "?session=sess_9").json()["sessions"] == ["sess_9"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_request_past_the_limit_is_413_and_stores_nothing(project, post, monkeypatch, pack):
    monkeypatch.setattr(limits, "REQUEST_BYTES", 10_000)
    assert post(pack(lines(session()) + b" " * 2_000_000)).status_code == 413
    assert not project.sessions.exists()


def test_a_lone_record_past_the_limit_is_413(post, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 50)
    assert post(lines(session())).status_code == 413


def test_a_store_that_is_away_gives_503_and_the_retry_is_stored(post):
    def fail_to_append(execute, sql, *arguments):
        if sql.startswith("INSERT INTO agent_sessions_segment"):
            raise OperationalError("the database is unavailable")
        return execute(sql, *arguments)

    with connection.execute_wrapper(fail_to_append):
        response = post(lines(session()))
    assert (response.status_code, response["Retry-After"]) == (503, "5")
    assert post(lines(session())).json()["stored"] == 1
