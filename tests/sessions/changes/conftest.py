from types import SimpleNamespace

import pytest

from approvals.core.policy_versions import save_policy
from sessions.access.people import deactivate, ensure_group
from sessions.changes.second_admin import turn_on
from tests.sessions.changes.support import STRICT


@pytest.fixture
def team(project, member):
    """Three admins, a reviewer and someone who has left, before the control is turned on."""
    people = {name: member("admin", name=name) for name in ("ann", "bob", "cat")}
    people |= {name: member("reviewer", name=name) for name in ("rae", "gus")}
    deactivate(people["gus"], by="a test")
    ensure_group(project, "finance", by="a test")
    save_policy(project, STRICT, by="a test")
    return SimpleNamespace(**people)


@pytest.fixture
def guarded(project, team):
    turn_on(project, by=team.ann.actor)
    return team
