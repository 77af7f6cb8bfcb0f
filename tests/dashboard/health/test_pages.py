import re
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from dashboard.demo.simulator.recording import Recording
from dashboard.operations.erasure import erase_session
from tests.support.agents import AGENT, RESEARCH
from tests.support.captures import T0, command, session, store, turn, usage
from tests.support.help_desk import store_help_desk
from tests.support.responses import response

NOVEMBER = "from=2026-11-01&to=2026-11-30"
DAY = 86_400


def figures(page):
    return {tile.name: tile.figure for tile in page.context["tiles"]}


def instructed(key, instructions, start, name="billing"):
    record = session(key, name=name, created_at=start)
    record["agent"]["instructions"] = instructions
    return record, turn(f"turn_{key}", start, session_id=key, usage=usage(1000))


@pytest.fixture
def mixed(project):
    """Each task that has a count costs a cent."""
    outcomes = [(10, "completed"), (20, "completed"), (30, "completed"), (100, "failed"), (None, "in_progress")]
    turns = [turn(f"turn_{n}", T0 + n * DAY, *each, usage=usage(1000)) for n, each in enumerate(outcomes)]
    turns[3]["error"] = {"code": "quota", "message": "Out of <quota>"}
    store(project, session(), *turns, command("c", "make", exit_code=2, turn_id="turn_2"))


def test_each_figure_is_right_and_opens_its_tasks(mixed, viewer):
    page = viewer.get(f"/p/default/?{NOVEMBER}")
    opened = [viewer.get(tile.address).context["task_count"] for tile in page.context["tiles"]]
    assert list(zip(figures(page).values(), opened, strict=True)) == [
        *[("5", 5), ("50%", 2), ("25%", 1), ("25%", 1)],
        *[("25 s", 4), ("1 min 40 s", 4), ("$0.025", 5), ("0 s", 0)],
    ]
    bars = re.findall(r'x="(\d+).1"[^>]* height="(\d+)"', page.context["tiles"][4].trend)
    assert bars == [("2", "2"), ("3", "5"), ("4", "7"), ("5", "24")]
    assert page.context["tiles"][6].is_lower_bound  # The unfinished task will cost more.
    [row] = page.context["agent_rows"]
    assert [figure.removeprefix("at least ") for figure, _ in row.cells] == list(
        figures(viewer.get(row.address)).values()
    )


def test_the_agents_costs_line_up(project, viewer):
    for name, tokens in (("billing", 1000), ("support", 1230)):
        store(project, session(name, name=name), turn(f"turn_{name}", session_id=name, usage=usage(tokens)))
    rows = viewer.get(f"/p/default/?{NOVEMBER}").context["agent_rows"]
    assert [figure for row in rows for figure, _ in row.cells if "$" in figure] == ["$0.0100", "$0.0123"]


def test_the_api_gives_the_same(mixed, api):
    [row] = api("read").get("/api/v1/health?group=agent").json()["data"]
    assert row | {"cost": row["cost"]["total"]} == {
        "key": "billing",
        "tasks": 5,
        "verdicts": {"unfinished": 1, "failed": 1, "completed_with_errors": 1, "completed": 2},
        "timed_tasks": 4,
        "p50_seconds": 25,
        "p95_seconds": 100,
        "waiting_seconds": 0,
        "cost": "0.05",
        "cost_per_success": "0.025",
    }


def test_every_group_has_the_rows_of_costs_and_the_tasks_that_its_filter_opens(project, api, viewer):
    recording = Recording(AGENT, {"team": "a"}, T0, Random(1))
    recording.play(RESEARCH)
    recording.read_saved_objects(), recording.read_traces()
    store(project, *recording.envelopes)
    reader = api("read")
    for group in ("day", "task", "session", "model", "tool", "verdict", "metadata.team", "model,tool"):
        health, costs = (reader.get(f"/api/v1/{route}?group={group}").json()["data"] for route in ("health", "costs"))
        assert [(row["key"], row["cost"], row["tasks"]) for row in health] == [(r["key"], r["cost"], 1) for r in costs]


def test_unknown_durations_and_costs_are_not_zero(project, viewer, api):
    store(project, response("old", completed_at=None, usage=None))
    shown = figures(viewer.get(f"/p/default/?{NOVEMBER}"))
    assert [shown[name] for name in ("Median duration", "Cost per successful task")] == ["unknown"] * 2
    [row] = api("read").get("/api/v1/health").json()["data"]
    assert (row["tasks"], row["p50_seconds"], row["cost_per_success"]) == (1, None, None)


def test_a_change_is_from_the_period_before(mixed, viewer):
    tiles = viewer.get("/p/default/?from=2026-11-05&to=2026-11-06").context["tiles"]
    assert [each.change for each in tiles[:5]] == ["0%", "−100 points", "+50 points", "+50 points", "+333%"]


@pytest.mark.parametrize(
    "query",
    [
        "to=2026-11-30",
        "from=0001-01-01&to=9999-12-31",
        "from=2026-12-01&to=2026-11-01",
        "from=2030-01-01",
        "since=x",
        "only=waited",
    ],
)
def test_any_period_can_be_asked_for(mixed, viewer, query):
    for page in ("?", "agents/?agent=billing&", "compare/?by=date&", "compare/?"):
        assert viewer.get(f"/p/default/{page}{query}").status_code == 200


def test_waits_that_overlap_count_once_and_open_their_task(project, viewer, ask):
    store(project, session(), turn(seconds=600), turn("turn_2", T0 + 900))
    start = datetime.fromtimestamp(T0, UTC)
    for call, (asked, approved) in {"a": (10, 70), "b": (40, 100)}.items():
        ask(call)
        times = {"created_at": start + timedelta(seconds=asked), "approved_at": start + timedelta(seconds=approved)}
        project.approval_requests.filter(call_id=call).update(**times)
    tile = viewer.get(f"/p/default/?{NOVEMBER}").context["tiles"][-1]
    assert (tile.figure, [task.key for task in viewer.get(tile.address).context["page"]]) == ("1 min 30 s", ["turn_1"])


def test_a_row_says_why_its_session_failed(mixed, project, viewer):
    store(project, session("stillborn", status="failed", error="No sandbox"))
    for page in ("sessions/", ""):
        reasons = " ".join(re.findall(r'why">(.*?)</', viewer.get(f"/p/default/{page}").text))
        assert "Out of &lt;quota&gt;" in reasons
        assert "No sandbox" in reasons


@pytest.mark.any_database
def test_an_agent_of_any_name_has_a_page(project, viewer):
    names = ["a/../b?c=d&e#f", "<b>%2F", "..", "東京 +1"]
    for number, name in enumerate(names):
        store(project, *instructed(f"s{number}", "Help", T0, name))
    pages = [viewer.get(row.address) for row in viewer.get("/p/default/agents/").context["agent_rows"]]
    assert {page.context["agent"]: figures(page)["Tasks"] for page in pages} == dict.fromkeys(names, "1")


def test_the_planted_prompt_and_failing_tool_are_found(project, viewer, api):
    store_help_desk(project, 4, new_prompt=2, failing_tool=2)
    [change] = viewer.get("/p/default/agents/?agent=help-desk").context["history"].changes
    assert (change.part, [line.text[:11] for line in change.diff if line.kind != "same"]) == (
        "instructions",
        ["The time is"],
    )
    [listed] = api("read").get("/api/v1/changes?agent=help-desk").json()["data"]
    assert (listed["new_session_id"], listed["diff"][0]["text"][:11]) == (change.new.key, "The time is")
    for query in (change.comparison.partition("?")[2], "by=metadata.prompt_version"):
        found = api("read").get(f"/api/v1/compare?{query}").json()
        assert (found["a"]["tasks"], found["b"]["tasks"], "ignored" in found) == (16, 16, False)
        worse = [name for name, each in found["figures"].items() if each["conclusion"] == "worse"]
        assert worse == ["succeeded", "completed_with_errors", "cost_per_task"]
        [failure] = found["failures"]
        assert (failure["a"]["value"], failure["b"]["value"], failure["conclusion"]) == (0, 0.5, "worse")
    page = viewer.get(change.comparison).context
    assert page["answer"][0] == "Worse"
    assert viewer.get(page["groups"][0][1].cells[1].address).context["task_count"] == 8
    assert "1 new or returned failure" in viewer.get("/p/default/").text


@pytest.mark.any_database
def test_steady_days_give_no_story(project, viewer):
    store_help_desk(project, 4)
    assert viewer.get("/p/default/agents/?agent=help-desk").context["history"].changes == []
    assert viewer.get("/p/default/").context["failures"] == []
    page = viewer.get(f"/p/default/compare/?by=date&at={datetime.now(UTC).date() - timedelta(2)}").context
    assert [sample.health.tasks for _, sample in page["columns"]] == [16, 16]
    assert not {row.conclusion[2] for row in page["contrasts"]} & {"Better", "Worse"}


def test_many_tasks_of_one_session_are_too_few_to_tell(project, viewer):
    for name, status in (("one", "completed"), ("two", "failed")):
        store(project, session(name, name=name), *(turn(f"t{n}", T0 + n, 1, status, name) for n in range(20)))
    assert viewer.get(f"/p/default/compare/?{NOVEMBER}&by=agent").context["answer"][0] == "Too few to tell"


def test_versions_side_by_side_are_marked_once_and_compared_with_each_other(project, viewer):
    texts = ["Be brief."] * 2 + ["Be kind.", "Be brief."] * 4
    store(project, *(record for n, text in enumerate(texts) for record in instructed(f"s{n}", text, T0 + n)))
    [change] = viewer.get(f"/p/default/agents/?agent=billing&{NOVEMBER}").context["history"].changes
    assert [sample.health.tasks for _, sample in viewer.get(change.comparison).context["columns"]] == [4, 4]


def test_names_in_instructions_mark_nothing_and_instructions_go_on_erasure(project, viewer):
    texts = [f"You help user {n}. {'Say tangerine.' if n < 6 else 'Be brief.'}" for n in range(12)]
    store(project, *(record for n, text in enumerate(texts) for record in instructed(f"s{n}", text, T0 + n)))
    address = f"/p/default/agents/?agent=billing&{NOVEMBER}"
    page = viewer.get(address)
    assert ([each.new.key for each in page.context["history"].changes], "tangerine" in page.text) == (["s6"], True)
    for each in project.sessions.order_by("started_at")[:6]:
        erase_session(each, "Asked to", by="a test")
    page = viewer.get(address)
    assert (figures(page)["Median duration"], "tangerine" in page.text) == ("10 s", False)
    assert project.sessions.filter(instructions_version="").count() == 6


def test_the_released_downloads_keep_their_columns(mixed, viewer):
    def headings(address):
        return viewer.get(f"/p/default/{address}").content.decode("utf-8-sig").splitlines()[0]

    assert headings("costs/compare/?by=model&csv=comparison").startswith("Model,Tasks,Mean cost,Median,95th")
    assert headings("?csv=by-day") == headings("costs/?csv=by-day")
