import pytest

from approvals.slack import lookups, setup
from dashboard.demo.simulator.slack import SimulatedSlack
from dashboard.demo.simulator.slack_workspace import APP_TOKEN, BOT_TOKEN
from sessions.access.names import set_slack_id
from sessions.access.people import ensure_group, set_groups
from tests.approvals.slack.support import REFUNDS, Chat
from tests.approvals.support import policy


@pytest.fixture
def slack(settings, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with SimulatedSlack() as simulated:
        settings.WATCHBILL_SLACK_API = simulated.api_url
        yield simulated


@pytest.fixture
def chat(project, slack):
    """A connected workspace, with a channel for finance and one for leads, and a rule that needs two of finance."""
    found = lookups.identify(BOT_TOKEN, APP_TOKEN)
    workspace = setup.connect(project, BOT_TOKEN, APP_TOKEN, **found, by="a test")
    for name in ("finance", "leads"):
        group = ensure_group(project, name, by="a test")
        setup.set_channel(workspace, group, slack.workspace.add_channel(name), name, by="a test")
    policy(project, REFUNDS)
    return Chat(slack, workspace)


@pytest.fixture
def linked(slack, member):
    """linked("ann") is a reviewer in finance with a Slack account."""

    def add(name, group="finance", role="reviewer", **in_slack):
        set_groups(person := member(role, name=name), [group], by="a test")
        set_slack_id(person, slack.workspace.add_user(name, **in_slack), by="a test")
        return person

    return add
