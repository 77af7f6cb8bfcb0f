import time
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from dashboard.costs.budgets.watching import check_due_sessions
from dashboard.demo.simulator.script import Run, Script
from sessions.connectors.calls import calls_of, send_due_calls
from sessions.log.reading import read_entries
from sessions.projections.costs.models import Rate
from sessions.projections.costs.repricing import add_rates, preview_rates, reprice_due_sessions
from tests.support.agents import AGENT, HELLO
from tests.support.captures import T0, at, event, hosted, message, session, store, turn, usage
from tests.support.programs import eventually

BUDGETS = "/p/default/costs/budgets/"


@pytest.fixture
def admin(member, signed_in):
    return signed_in(member("admin"))


@pytest.fixture
def budget(admin):
    def add(limit, per, thresholds="100", **more):
        assert admin.post(f"{BUDGETS}new/", {"limit": limit, "per": per, "thresholds": thresholds, **more}).url

    return add


def spend(project, dollars, key="sess_1", turn_id="turn_1", **about):
    now = int(time.time())
    running = turn(turn_id, now, None, "in_progress", key, usage=usage(int(dollars * 10**5)))
    store(project, session(key, status="in_progress", created_at=now, **about), running)
    check_due_sessions()


def test_a_session_that_loops_past_its_budget_raises_one_alert_a_threshold_while_it_runs(
    project, budget, alerts, viewer
):
    budget(5, "session", "80, 100")
    counts = []
    for lap in range(8):
        spend(project, 1, turn_id=f"turn_{lap}")
        counts.append(len(alerts()))
    assert counts == [0, 0, 0, 1, 2, 2, 2, 2]
    assert alerts()[1][1].endswith("/sessions/sess_1/")
    for page in ("sessions/sess_1/", "costs/budgets/"):
        assert "at least 100% of the budget of $5.00 a session" in viewer.get(f"/p/default/{page}").text
    assert "Budgets running out" in viewer.get("/p/default/").text


@pytest.mark.parametrize(("per", "expected"), [("task", 0), ("session", 1), ("day", 1), ("month", 1)])
def test_a_budget_adds_up_only_what_it_covers(project, budget, alerts, per, expected):
    budget(5, per, agent="billing", metadata="team=red")
    spend(project, 9, "other_team", metadata={"team": "blue"})
    spend(project, 9, "other_agent", name="other", metadata={"team": "red"})
    spend(project, 3, metadata={"team": "red"})
    assert alerts() == []
    spend(project, 3, turn_id="turn_2", metadata={"team": "red"})
    assert len(alerts()) == expected


def test_container_minutes_count_though_they_follow_the_commit(project, budget, alerts):
    budget("0.03", "task")
    store(project, session(environment=hosted()), turn(start=int(time.time()) - 20))
    check_due_sessions()
    assert len(alerts()) == 1


def test_importing_history_raises_no_alert(project, budget, alerts):
    budget(1, "session")
    store(project, session(), turn(usage=usage(10**6)))
    check_due_sessions()
    assert alerts() == []


def test_openais_own_budget_is_shown_beside_ours_and_counts_before_usage_arrives(project, budget, alerts, viewer):
    budget(5, "session")
    spend(project, 0, spend_control={"limit": 900, "consumed": 612})
    store(project, event("budget_consumed_percentage", threshold_percentage=50))
    page = viewer.get("/p/default/costs/budgets/").text
    assert all(words in page for words in ("$9.00", "$6.12", "50% of its budget at OpenAI", "reports usage late"))
    assert len(alerts()) == 1


def test_an_upload_alone_cancels_nothing_and_says_so(project, connection, budget, viewer):
    budget(1, "session", cancels=True)
    spend(project, 2)
    assert not calls_of(project).exists()
    said = viewer.get("/p/default/sessions/sess_1/").text
    assert "not cancelled, because the project&#x27;s connection to OpenAI has not reported" in said


def test_a_budget_cancels_the_running_turn_and_logs_why(project, simulator, connection, start_follower, budget):
    budget("0.03", "session", cancels=True)
    start_follower()
    simulated = simulator.create(AGENT)
    for script in (HELLO, Script("Loop", [Run("loop", seconds=10**5)])):
        simulator.start_turn(simulated, script)
    eventually(lambda: check_due_sessions() or send_due_calls() or simulated.turns[-1]["status"] == "cancelled")
    acts = [entry.record.body for entry in read_entries(project.sessions.get().stream)]
    assert [act["reason"] for act in acts if act.get("type") == "turn.cancel_requested"] == [
        "The budget of $0.03 a session is used up."
    ]


def test_a_task_that_passes_its_limit_alerts_though_the_sessions_total_stays_the_same(project, budget, alerts):
    budget(5, "task")
    now = int(time.time())
    for first, second in ((4, 4), (7, 1)):
        turns = (turn(f"turn_{n}", now, usage=usage(dollars * 10**5)) for n, dollars in enumerate((first, second)))
        store(project, session(created_at=now), *turns)
        check_due_sessions()
    assert len(alerts()) == 1


@pytest.mark.parametrize(("covers", "about"), [("team=red", {"metadata": {"team": "red"}}), ("", {"name": "red"})])
def test_a_session_that_comes_under_a_budget_after_spending_alerts(project, budget, alerts, covers, about):
    budget(5, "session", metadata=covers, agent=about.get("name", ""))
    spend(project, 9)
    store(project, session(status="in_progress", created_at=int(time.time()), **about))
    check_due_sessions()
    assert len(alerts()) == 1


def test_a_repricing_that_takes_a_running_session_past_its_budget_alerts(project, budget, alerts):
    budget(5, "session")
    spend(project, 3)
    terms = {"subject": "gpt-6-astra", "tier": "default", "meter": "input", "starts_on": date(2026, 1, 1)}
    rates = [Rate(project=project, usd=Decimal(20), per=10**6, **terms)]
    add_rates(project, rates, preview_rates(project, rates), by="a test")
    reprice_due_sessions()
    check_due_sessions()
    assert len(alerts()) == 1


def test_minutes_that_another_session_of_the_environment_moves_here_count(project, budget, alerts):
    budget("0.02", "session", agent="second")
    now = int(time.time())
    store(project, session("a", environment=hosted()), turn(session_id="a", start=now - 900, seconds=600))
    store(project, session("b", name="second", environment=hosted()), turn("b_1", now - 800, 500, session_id="b"))
    check_due_sessions()
    assert alerts() == []
    store(project, session("a", environment=hosted()), turn(session_id="a", start=now - 900, seconds=300))
    for _ in range(2):  # The first check wakes the second.
        check_due_sessions()
    assert len(alerts()) == 1


def test_a_check_that_overtakes_the_metering_is_made_again(project, budget, alerts, monkeypatch):
    budget("0.03", "task")
    with monkeypatch.context() as patch:
        for module in ("dashboard.costs.budgets.watching", "sessions.ingest.storing"):
            patch.setattr(f"{module}.meter_due_environments", lambda *book: None)
        store(project, session(environment=hosted()), turn(start=int(time.time()) - 20))
        check_due_sessions()
    check_due_sessions()
    assert len(alerts()) == 1


@pytest.mark.parametrize(("per", "named"), [("day", "on 31 Oct 2026"), ("month", "in October 2026")])
def test_usage_that_arrives_after_midnight_counts_for_the_period_of_its_task(
    project, budget, alerts, monkeypatch, per, named
):
    budget(5, per)
    midnight = datetime(2026, 11, 1, tzinfo=UTC)
    monkeypatch.setattr(timezone, "now", lambda: midnight + timedelta(minutes=5))
    store(project, session(), turn(start=int(midnight.timestamp()) - 60, seconds=120, usage=usage(10**6)))
    check_due_sessions()
    [(_, said)] = alerts()
    assert named in said


@pytest.mark.parametrize("metadata", ["team= ", " =red"])
def test_half_a_metadata_filter_is_refused_rather_than_covering_everything(project, member, signed_in, metadata):
    form = {"limit": 1, "per": "day", "thresholds": "100", "metadata": metadata}
    assert "key=value" in signed_in(member("admin")).post("/p/default/costs/budgets/new/", form).text
    assert not project.budgets.exists()


def test_the_largest_budget_can_be_checked(project, budget, alerts):
    budget(10**6, "task", "999")
    spend(project, 1)
    assert alerts() == []


@pytest.mark.parametrize("per", ["task", "session", "day"])
def test_a_gauge_does_not_show_an_unknown_cost_as_nothing(project, budget, viewer, per):
    budget(5, per)
    store(project, session(), turn(start=int(time.time()), seconds=0))
    assert ">unknown</a>" in viewer.get("/p/default/costs/budgets/").text


@pytest.mark.parametrize(
    ("covers", "meant"), [({"agent": "Research"}, "research"), ({"metadata": "Team=Red"}, "team=red")]
)
def test_a_name_with_the_wrong_capitals_is_refused_with_the_right_ones(project, admin, covers, meant):
    spend(project, 1, name="research", metadata={"team": "red"})
    reply = admin.post(f"{BUDGETS}new/", {"limit": 5, "per": "day", "thresholds": "100"} | covers)
    assert f"Did you mean “{meant}”?" in reply.text
    assert '<option value="research">' in reply.text
    assert not project.budgets.exists()


def test_a_budget_that_covers_nothing_says_so_until_it_does(project, other_project, budget, viewer):
    spend(other_project, 1, name="RESEARCH")
    budget(5, "day", agent="Research")
    assert "No task so far matches it.<" in viewer.get(BUDGETS).text
    spend(project, 1, name="research")
    assert "Capitals count, and sessions have “research”." in viewer.get(BUDGETS).text
    spend(project, 1, "sess_2", name="Research")
    assert "No task so far" not in viewer.get(BUDGETS).text


def test_a_budget_that_cancels_is_refused_without_a_connection(project, admin):
    reply = admin.post(f"{BUDGETS}new/", {"limit": 5, "per": "day", "thresholds": "100", "cancels": True})
    assert "this project has none" in reply.text
    assert not project.budgets.exists()


@pytest.mark.parametrize("per", ["task", "session", "day"])
def test_a_budget_whose_connection_is_gone_says_that_it_did_not_cancel(project, alerts, viewer, per):
    project.budgets.create(limit=1, per=per, thresholds=[100], cancels=True)
    assert "It cannot cancel anything" in viewer.get(BUDGETS).text
    for dollars in (2, 3):
        spend(project, dollars)
    [(_, alert)] = alerts()
    assert "Nothing was cancelled, because the project has no connection" in alert
    for page in (BUDGETS, "/p/default/sessions/sess_1/"):
        assert viewer.get(page).text.count("the running turn was not cancelled") == 1


@pytest.mark.parametrize("days_running", [0, 3])
def test_a_budget_that_openais_count_has_passed_is_full_and_on_the_overview(project, budget, viewer, days_running):
    budget(5, "session")
    start, limit = int(time.time()) - days_running * 86_400, {"limit": 900, "consumed": 612}
    counted = at(int(time.time()), session(status="in_progress", spend_control=limit))
    store(
        project, turn("turn_1", start, None, "in_progress"), counted, at(int(time.time()), message("m", "Still at it"))
    )
    check_due_sessions()
    for page in (BUDGETS, "/p/default/"):
        [gauge] = viewer.get(page).context["gauges"]
        assert (gauge.total_cost, gauge.percent) == (Decimal("6.12"), 122)
        assert gauge.what.endswith("by OpenAI's count")
        assert gauge.address == "/p/default/sessions/sess_1/costs/"


@pytest.mark.parametrize("per", ["day", "month"])
def test_a_budget_that_is_passed_already_is_announced_for_the_project(project, admin, budget, alerts, per):
    store(project, session("old", status="in_progress"), turn("turn_1", T0 - 400 * 86_400, None, "in_progress", "old"))
    store(project, session(), turn(start=int(time.time()), seconds=0, usage=usage(10**6)))
    budget(5, per)
    check_due_sessions()
    reply = admin.get(BUDGETS)
    assert "spending has reached it already" in reply.text
    assert [(event.session, event.message[:23]) for event in reply.context["events"]] == [
        (None, "Spending reached $10.00")
    ]
    assert len(alerts()) == 1
    *_, logged = read_entries(project.streams.get(name="administration"))
    assert logged.record.body == {"type": "budget.crossed", "budget": f"$5.00 a {per}", "threshold": 100}


def test_a_days_threshold_is_not_logged_in_a_session_that_spent_nothing_that_day(project, viewer):
    now = int(time.time())
    store(project, session(), turn(start=now, seconds=0, usage=usage(10**6)))
    project.budgets.create(limit=5, per="day", thresholds=[100])
    store(project, session("idle", created_at=now), turn(start=T0 - 400 * 86_400, session_id="idle"))
    check_due_sessions()
    assert [event.session for event in viewer.get(BUDGETS).context["events"]] == [None]
