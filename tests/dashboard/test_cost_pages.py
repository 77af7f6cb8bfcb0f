import pytest

from tests.support.captures import T0, hosted, session, store, turn, usage


def test_a_task_has_one_cost_on_its_page_in_the_charts_and_in_the_api(project, viewer, api):
    store(project, session(environment=hosted()), turn(usage=usage(10_000, 8000, 200)))
    reader = api("read")
    [task] = reader.get("/api/v1/sessions/sess_1").json()["tasks"]
    assert task["cost"]["total"] == "0.068"
    for group in ("task", "day", "session", "model", "agent", "verdict", "metadata.team"):
        assert [row["cost"] for row in reader.get("/api/v1/costs", {"group": group}).json()["data"]] == [task["cost"]]
    assert '<td class="figure">$0.068</td>' in viewer.get("/p/default/sessions/sess_1/").text
    own, overall = viewer.get("/p/default/sessions/sess_1/costs/"), viewer.get("/p/default/costs/?from=2026-11-01")
    for chart, axis in (
        (own.context["chart"], "x"),
        (overall.context["by_task"], "x"),
        (overall.context["by_day"], "y"),
    ):
        assert sum(bar[axis][0] for bar in chart["data"]) == pytest.approx(0.068)
        assert chart["data"][0]["hovertext"][0].endswith("In all: $0.068")


def test_tasks_of_two_sessions_that_share_an_id_are_separate_rows(project, api):
    for key, tokens in (("a", 1000), ("b", 2000)):
        store(project, session(key), turn(session_id=key, usage=usage(tokens)))
    rows = api("read").get("/api/v1/costs?group=task").json()["data"]
    assert [(row["session_id"], row["usage"]["input_tokens"]) for row in rows] == [("a", 1000), ("b", 2000)]


def test_an_unreadable_day_is_left_out_and_the_other_still_applies(project, viewer):
    store(project, session(), turn(), turn("turn_2", T0 + 86_400))
    reply = viewer.get("/p/default/costs/?from=soon&to=2026-11-03")
    assert "“from” is left out" in reply.text
    assert [day.key for day in reply.context["days"]] == ["2026-11-03"]


def test_a_cost_with_no_count_is_unknown_and_never_zero(project, viewer):
    store(project, session(), turn())
    for page in ("sessions/sess_1/costs/", "costs/?from=2026-11-01"):
        assert "<dt>Estimated cost</dt><dd>unknown</dd>" in viewer.get(f"/p/default/{page}").text
