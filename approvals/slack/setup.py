"""Connecting a workspace, choosing channels and linking people. Each is logged, and never with a token."""

from collections.abc import Iterator

from django.db import transaction

from approvals.slack.models import SlackWorkspace
from approvals.slack.posting import post_what_is_missing
from sessions.access.guard import guard, lock_rules
from sessions.access.models import Project, ReviewerGroup
from sessions.access.names import set_slack_id
from sessions.access.people import find_member
from sessions.changes.kinds import Kind, register
from sessions.changes.people import access_of
from sessions.domain.exact_json import Json
from sessions.infrastructure.encryption import encrypt, mark_of
from sessions.infrastructure.errors import Conflict
from sessions.log.segments import log_administration


def workspace_of(project: Project) -> SlackWorkspace | None:
    return SlackWorkspace.objects.filter(project=project).first()


@transaction.atomic
def connect(
    project: Project, bot_token: str, app_token: str, *, team_id: str, name: str, app_id: str, by: str
) -> SlackWorkspace:
    """Store a workspace's tokens. New tokens for the same app and workspace keep its channels."""
    guard(project)
    if SlackWorkspace.objects.filter(app_id=app_id).exclude(project=project).exists():
        raise Conflict("Another project uses this Slack app. Make one for each project.")
    channels = []
    if former := workspace_of(project):
        channels = list(former.channels.all()) if (former.team_id, former.app_id) == (team_id, app_id) else []
        former.delete()
    sealed = {"sealed_bot_token": encrypt(bot_token), "sealed_app_token": encrypt(app_token)}
    workspace = SlackWorkspace.objects.create(project=project, team_id=team_id, name=name, app_id=app_id, **sealed)
    for each in channels:
        workspace.channels.create(group=each.group, channel_id=each.channel_id, name=each.name)
    log_administration(project, "slack.connected", by=by, workspace=name, team_id=team_id, app_id=app_id)
    post_what_is_missing(project)
    return workspace


@transaction.atomic
def disconnect(project: Project, *, by: str) -> None:
    if workspace := workspace_of(project):
        guard(project)
        log_administration(project, "slack.disconnected", by=by, workspace=workspace.name, team_id=workspace.team_id)
        workspace.delete()


@transaction.atomic
def set_channel(workspace: SlackWorkspace, group: ReviewerGroup | None, channel_id: str, name: str, *, by: str) -> None:
    """Choose a group's channel.

    No `group` stands for any reviewer, and an empty id for no channel. A channel gives nobody a vote.
    """
    lock_rules(project := workspace.project)
    if workspace_of(project) != workspace:
        raise Conflict("The connection to Slack has just changed. Try again.")
    stored, whose = workspace.channels.filter(group=group), group.name if group else "any reviewer"
    if list(stored.values_list("channel_id", "name")) == ([(channel_id, name)] if channel_id else []):
        return
    stored.delete()
    if channel_id:
        workspace.channels.create(group=group, channel_id=channel_id, name=name)
        log_administration(project, "slack.channel_set", by=by, group=whose, channel=f"#{name}", channel_id=channel_id)
        post_what_is_missing(project)
    else:
        log_administration(project, "slack.channel_removed", by=by, group=whose)


class _OfTheConnection(Kind):
    def state(self, project: Project, arguments: Json) -> str:
        if not (workspace := workspace_of(project)):
            return "Slack is not connected"
        tokens = " and ".join(map(mark_of, (workspace.sealed_bot_token, workspace.sealed_app_token)))
        names = f"Workspace: {workspace.name} ({workspace.team_id})\nApp: {workspace.app_id}"
        return f"{names}\nTokens: secret, marks {tokens}"


class Connect(_OfTheConnection):
    """Takes `bot_token`, `app_token`, and what `identify` returns."""

    name = "slack.connect"

    def title(self, arguments: Json) -> str:
        return f"Connect the Slack workspace {arguments['name']}"

    def apply(self, project: Project, arguments: Json, by: str) -> None:
        connect(project, **arguments, by=by)

    def cautions(self, project: Project, arguments: Json) -> Iterator[str]:
        yield "Whoever holds this app's tokens can reword its messages, and so mislead a reviewer."


class Disconnect(_OfTheConnection):
    name = "slack.disconnect"

    def title(self, arguments: Json) -> str:
        return "Disconnect Slack"

    def apply(self, project: Project, arguments: Json, by: str) -> None:
        disconnect(project, by=by)

    def cautions(self, project: Project, arguments: Json) -> Iterator[str]:
        yield "Messages that were posted can no longer be updated or erased."


class Link(Kind):
    """Takes `user`, `slack_id`, which is empty to unlink them, and the account's name as `known_as`."""

    name = "slack.link"

    def title(self, arguments: Json) -> str:
        return f"{'Link' if arguments['slack_id'] else 'Unlink'} the Slack account of {arguments['user']}"

    def state(self, project: Project, arguments: Json) -> str:
        linked = project.memberships.filter(user__username=arguments["user"]).values_list("slack_id", flat=True).first()
        return f"{access_of(project, arguments['user'])}\nSlack account: {linked or 'none'}"

    def apply(self, project: Project, arguments: Json, by: str) -> None:
        set_slack_id(find_member(project, arguments["user"]), arguments["slack_id"], by=by)

    def cautions(self, project: Project, arguments: Json) -> Iterator[str]:
        if arguments["slack_id"]:
            yield (
                f"Slack calls {arguments['slack_id']} “{arguments['known_as']}”, a name that its owner chooses. "
                f"It will vote as {arguments['user']}, so check the ID with them."
            )


CONNECT, DISCONNECT, LINK = register(Connect()), register(Disconnect()), register(Link())
