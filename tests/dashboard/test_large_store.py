"""What needs only a few rows does not read every session."""

from datetime import UTC, date

import pytest
from django.db import connection

from approvals.core import policy_preview
from dashboard.figures.scope import Scope
from tests.support.captures import T0, at, command, store, turn
from tests.support.history import growth_with_history, start_history

pytestmark = pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL plans from statistics.")


def test_these_read_no_more_as_sessions_are_added(project, viewer, ask, monkeypatch):
    monkeypatch.setattr(policy_preview, "LATEST_CALLS", 1)
    start_history(project, ask)
    store(project, at(T0, turn()), at(T0, command("c1")))
    of_runtime = Scope(project, date(2026, 11, 3), None, UTC, {"runtime": project.sessions.get().runtime})
    assert of_runtime.tasks().exists()
    jobs = {
        "prices": lambda: viewer.get("/p/default/costs/prices/").context["repricing"],
        "the calls that a policy is tried on": lambda: list(policy_preview._latest_calls(project)),
        "a runtime's tasks": lambda: list(of_runtime.tasks()),
    }
    assert growth_with_history(project, jobs) == {}
