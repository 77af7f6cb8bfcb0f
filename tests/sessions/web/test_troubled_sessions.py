"""A task that went wrong is found whatever its session did next, and whenever it was imported."""

import html
import re
import time

import pytest

from tests.support.captures import at, command, event, lines, message, session, store, subagent, turn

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


def story(key, *tasks, **fields):
    """Each task is how long ago it started and how it went."""
    now = int(time.time())
    yield session(key, created_at=now - (tasks[0][0] if tasks else HOUR), **{"status": "in_progress"} | fields)
    for number, (ago, outcome) in enumerate(tasks):
        status, turn_id = "completed" if outcome == "errors" else outcome, f"{key}_{number}"
        yield turn(turn_id, now - ago, None if status == "in_progress" else 1, status, key)
        if outcome == "errors":
            yield command(f"command_{turn_id}", "make", exit_code=2, turn_id=turn_id)


@pytest.fixture
def stories(project):
    told = {
        "retrying": [(3 * HOUR, "failed"), (2 * HOUR, "failed"), (MINUTE, "in_progress")],
        "stopped": [(2 * HOUR, "errors"), (HOUR, "cancelled")],
        "healthy": [(MINUTE, "in_progress")],
        "silent": [(2 * HOUR, "in_progress")],
        "long": [(40 * DAY, "completed"), (DAY, "failed")],
        "mended": [(40 * DAY, "failed"), (DAY, "completed")],
        "ancient": [(365 * DAY, "failed"), (364 * DAY, "in_progress")],
    }
    for key, tasks in told.items():
        store(project, *story(key, *tasks))
    store(project, *story("stillborn", status="failed"))


def linked(text):
    return set(re.findall(r'href="/p/default/sessions/(\w+)/"', text))


def test_a_later_turn_hides_no_banner_and_no_mark_in_the_list(stories, viewer):
    retrying, stopped, healthy, listed = (
        viewer.get(f"/p/default/sessions/{path}").text for path in ("retrying/", "stopped/", "healthy/", "")
    )
    assert "<strong>A task failed.</strong>" in retrying
    assert '?task=retrying_1">Another task</a> failed too' in retrying
    assert re.search("<strong>A task completed with errors.</strong>.*make exited with code 2", stopped)
    assert 'id="trouble' not in healthy
    assert re.findall(r'outranked \w+">(.*?)<', listed) == ["1 task had errors", "2 tasks failed", "1 task failed"]


def test_the_filter_finds_any_task_and_the_verdict_keeps_its_order(stories, api):
    reader = api("read")
    expected = {
        "verdict=failed": {"long", "mended", "stillborn"},
        "task_verdict=failed": {"long", "mended", "stillborn", "retrying", "ancient"},
        "task_verdict=completed_with_errors": {"stopped"},
        "task_verdict=cut_off&task_verdict=cancelled": {"silent", "ancient", "stopped"},
        f"task_verdict=failed&task_to={time.strftime('%F', time.gmtime(time.time() - 9 * DAY))}": {"mended", "ancient"},
    }
    found = {query: {row["id"] for row in reader.get(f"/api/v1/sessions?{query}").json()["data"]} for query in expected}
    assert found == expected
    retrying = reader.get("/api/v1/sessions/retrying").json()
    assert (retrying["verdict"], retrying["task_verdicts"]) == ("unfinished", {"unfinished": 1, "failed": 2})


def test_each_count_on_the_overview_is_the_list_that_it_opens(stories, viewer):
    overview = viewer.get("/p/default/").text
    for name, keys in {"troubled": {"retrying", "silent", "long", "stillborn"}, "with-errors": {"stopped"}}.items():
        card = re.search(f'<section id="{name}".*?</section>', overview, re.DOTALL)[0]
        address, count = re.search(r'href="([^"]*)">All (\d+)', card).groups()
        assert linked(card) == linked(viewer.get(html.unescape(address)).text) == keys
        assert int(count) == len(keys)


def test_a_step_names_its_subagent_and_that_ones_parent(project, viewer):
    family = subagent(name="Ash"), subagent("subagent_2", "subagent_1", name="Birch")
    work = turn("child", subagent_id="subagent_2"), message("own", "Done", turn_id="child"), message("root", "Hello")
    store(project, session(), turn(), *family, *work)
    own, root = (viewer.get("/p/default/sessions/sess_1/", {"step": key}).text for key in ("own", "root"))
    assert re.search("By the subagent <a [^>]*>Birch</a>, under <a [^>]*>Ash</a>", own)
    assert "By the subagent" not in root


def test_a_failure_is_shown_without_its_colour_codes(project, member, signed_in):
    store(project, session(), turn(status="failed", error={"code": "build", "message": "\x1b[31mran dry\x1b[0m"}))
    page = signed_in(member("viewer")).get("/p/default/sessions/sess_1/").text
    assert ("ran dry" in page, "\x1b" in page) == (True, False)
