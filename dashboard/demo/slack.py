"""The demo's Slack workspace, which is simulated, so that nothing in the demo can reach Slack itself."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.conf import settings

from approvals.slack import lookups, setup
from dashboard.demo.reviews import REVIEWERS, SIMULATOR
from dashboard.demo.simulator.slack import SimulatedSlack
from dashboard.demo.simulator.slack_workspace import APP_TOKEN, BOT_TOKEN
from sessions.access.models import Project
from sessions.access.names import set_slack_id
from sessions.access.people import find_member
from sessions.infrastructure.errors import Refused
from sessions.outbox.destinations import add_destination, change_destination
from sessions.outbox.models import AlertKind

ROUTES: dict[str, tuple[list[str], list[str]]] = {
    "#agent-ops (simulated)": ([], []),
    "#finance (simulated)": ([AlertKind.APPROVAL, AlertKind.OUTCOME, AlertKind.BUDGET], ["finance"]),
}
"""Each destination's kinds of alert and groups."""


@contextmanager
def simulated_slack(project: Project) -> Iterator[None]:
    with SimulatedSlack() as slack:
        settings.WATCHBILL_SLACK_API = slack.api_url
        channels = {name: slack.workspace.add_channel(name) for name in ("finance", "leads", "platform")}
        people = {name: slack.workspace.add_user(name) for name in REVIEWERS}
        with suppress(Refused):  # A visitor may have changed the project since the last start.
            _route_alerts(project, slack.webhook_url)
            _set_up(project, channels, people)
        yield


def _route_alerts(project: Project, url: str) -> None:
    for name, (kinds, groups) in ROUTES.items():
        if known := project.destinations.filter(name=name).first():  # The simulation has a new port at each start.
            change_destination(known, url=url, kinds=known.kinds, groups=known.groups, by=SIMULATOR)
        else:
            add_destination(project, name, url, kinds=kinds, groups=groups, by=SIMULATOR)


def _set_up(project: Project, channels: dict[str, str], people: dict[str, str]) -> None:
    if setup.workspace_of(project):
        return
    workspace = setup.connect(project, BOT_TOKEN, APP_TOKEN, **lookups.identify(BOT_TOKEN, APP_TOKEN), by=SIMULATOR)
    for group in project.groups.filter(name__in=channels):
        setup.set_channel(workspace, group, channels[group.name], group.name, by=SIMULATOR)
    for username, slack_id in people.items():
        set_slack_id(find_member(project, username), slack_id, by=SIMULATOR)
