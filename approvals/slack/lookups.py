"""What Slack says of an app, a channel and a person, before Watchbill relies on them."""

import re

from approvals.slack.models import SlackWorkspace
from approvals.slack.web_api import as_bot, slack
from sessions.domain.exact_json import Json
from sessions.domain.lenient import label
from sessions.infrastructure.errors import Refused

CHANNELS_PER_PAGE, MAX_PAGES = 200, 10


def identify(bot_token: str, app_token: str) -> Json:
    """Try both tokens, and return the `team_id`, `name` and `app_id` of what they open."""
    for name, token, prefix in (("bot", bot_token, "xoxb-"), ("app-level", app_token, "xapp-")):
        if not re.fullmatch(rf"{prefix}[\w.-]+", token, re.ASCII):
            raise Refused(f"The {name} token starts with {prefix}, and has only letters, digits and hyphens.")
    with slack(bot_token) as client:
        bot = client.auth_test()
        if bot.get("is_enterprise_install"):
            raise Refused("Install the app in one workspace, and not across an organization.")
        app_id = client.bots_info(bot=bot["bot_id"])["bot"]["app_id"]
        client.apps_connections_open(app_token=app_token)
    return {"team_id": bot["team_id"], "name": label(bot["team"], 100), "app_id": app_id}


def find_channel(workspace: SlackWorkspace, name_or_id: str) -> tuple[str, str]:
    """Return the id and name of a channel that the app is in."""
    wanted, cursor = name_or_id.strip().removeprefix("#"), None
    with as_bot(workspace) as client:
        for _ in range(MAX_PAGES):
            page = client.users_conversations(
                types="public_channel,private_channel", exclude_archived=True, limit=CHANNELS_PER_PAGE, cursor=cursor
            )
            for channel in page["channels"]:
                if wanted == channel["id"] or wanted.casefold() == channel["name"].casefold():
                    if channel.get("is_ext_shared") or channel.get("is_pending_ext_shared"):
                        raise Refused("That channel is shared with another organization, which would see arguments.")
                    return channel["id"], label(channel["name"], 100)
            if not (cursor := (page["response_metadata"] or {}).get("next_cursor")):
                break
    raise Refused(f"The app is not in a channel named #{label(wanted, 80)}. Invite it there in Slack first.")


def describe_person(workspace: SlackWorkspace, slack_id: str) -> str:
    """Return their name, for the admin who vouches for them. Refuses an account that could never vote."""
    with as_bot(workspace) as client:
        user = client.users_info(user=slack_id)["user"]
    if user.get("is_bot") or user.get("deleted"):
        raise Refused("That Slack account is a bot, or has been deactivated.")
    if user.get("team_id") != workspace.team_id:
        raise Refused(f"That Slack account is not in {workspace.name}.")
    return label(f"{user.get('real_name') or user['name']} (@{user['name']})", 150)
