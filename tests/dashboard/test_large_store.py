"""What needs only a few rows does not read every session, task or request."""

from datetime import UTC, date
from itertools import count

import pytest
from django.db import connection

from approvals.core import ingest_hook, policy_preview, unapproved_calls
from approvals.core.erasure import requests_of
from approvals.core.pairing import requests_about
from approvals.core.transitions import locked, withdraw
from approvals.models import PolicyVersion
from dashboard.costs.budgets import gauges, watching
from dashboard.costs.budgets.models import Budget
from dashboard.figures.scope import Scope
from dashboard.web.connect import arrivals
from dashboard.web.connect.routes import ROUTES
from sessions.access.models import Project
from sessions.ingest import rechecking
from tests.approvals.support import CALL_ID, policy
from tests.support.captures import T0, at, command, store, turn
from tests.support.history import copies, growth_with_history, start_history

pytestmark = pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL plans from statistics.")
DAY = date(2026, 11, 3)


@pytest.fixture
def session(project, ask):
    policy(project, "tool: '*', action: review")
    start_history(project, ask)
    store(project, at(T0, turn()), at(T0, command("c1")))
    return project.sessions.get()


def test_asking_and_capturing(project, session, ask):
    numbers = count()

    assert ask("call_2", "sess_2").json()["status"] == "pending"

    def ask_with_a_providers_id():
        request = project.approval_requests.get(pk=ask(f"{CALL_ID[:-4]}{next(numbers):04}").json()["id"])
        with locked(request):
            withdraw(request, "Not needed")

    jobs = {
        "asking": ask_with_a_providers_id,
        "withdrawing": lambda: ingest_hook._withdraw_those_asked_elsewhere(project, [session]),
        "pairing": lambda: requests_about(project, session, list(session.items.all())),
        "what an erasure finds": lambda: list(requests_of(session)),
    }
    assert growth_with_history(project, jobs) == {}


def test_each_step_of_going_through_every_session(project, session):
    version = PolicyVersion.objects.get()

    def check_against_a_new_policy():
        PolicyVersion.objects.filter(pk=version.pk).update(checked_through=0)
        assert unapproved_calls._check_next_session(project, version)

    def check_under_new_settings():
        Project.objects.update(recheck_from=10**9)
        assert next(rechecking._due())

    jobs = {"policy": check_against_a_new_policy, "findings": check_under_new_settings}
    assert growth_with_history(project, jobs) == {}


def test_pages(project, session, viewer, monkeypatch):
    monkeypatch.setattr(policy_preview, "LATEST_CALLS", 1)
    store(project, *(at(T0, command("c1"), f"sess_new_{n}") for n in range(30)))
    of_runtime = Scope(project, DAY, None, UTC, {"runtime": session.runtime})
    assert of_runtime.tasks().exists()
    jobs = {
        "prices": lambda: viewer.get("/p/default/costs/prices/").context["repricing"],
        "the calls that a policy is tried on": lambda: list(policy_preview._latest_calls(project)),
        "a runtime's tasks": lambda: list(of_runtime.tasks()),
        "a budget's gauge": lambda: gauges._of_sessions(Budget(project=project), of_runtime.tasks()),
        "arrivals": lambda: [arrivals.latest_arrivals(project, route, None) for route in ROUTES.values()],
    }
    assert growth_with_history(project, jobs) == {}


@pytest.mark.parametrize("per", [Budget.Per.TASK, Budget.Per.SESSION])
def test_checking_a_session_against_a_budget(project, session, per):
    store(project, at(T0, turn(session_id="sess_2"), "sess_2"))
    budget, task = Budget(project=project, per=per, limit=1, thresholds=[50]), session.tasks.get()
    other = project.sessions.get(key="sess_2")

    def add_tasks(_, added):
        copies(task, added, key=str, quarter_hour=lambda _: 0, session=lambda _: other)

    jobs = {"checking": lambda: list(watching._spends(budget, session))}
    assert growth_with_history(project, jobs, add=add_tasks) == {}
