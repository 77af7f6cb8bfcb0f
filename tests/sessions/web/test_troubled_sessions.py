"""A task that went wrong is found whatever its session did next, and whenever it was imported."""

import time

import pytest

from tests.support.captures import at, event, lines, session, store, turn

MINUTE, HOUR, DAY = 60, 3600, 86_400


def waiting(key, ago):
    start = int(time.time()) - ago
    return session(key, status="requires_action", created_at=start), turn(f"turn_{key}", start, None, "waiting", key)


@pytest.mark.parametrize(
    ("ago", "imported", "posted"),
    [(MINUTE, "waiting", "waiting"), (3 * HOUR, "cut_off", "waiting"), (365 * DAY, "cut_off", "cut_off")],
)
def test_silence_is_counted_from_when_things_happened(project, api, ago, imported, posted):
    assert store(project, *waiting("file", ago)).unfinished_as == imported
    api("ingest").post("/api/v1/events", lines(*waiting("post", ago)), content_type="application/json")
    assert project.sessions.get(key="post").unfinished_as == posted


def test_a_record_of_just_now_shows_that_an_old_session_is_going_on(project):
    delta = event("turn.output_text.delta", turn_id="turn_sess_1", item_id="m", delta="So", content_index=0)
    assert store(project, *waiting("sess_1", 9 * DAY), at(time.time(), delta)).unfinished_as == "waiting"
