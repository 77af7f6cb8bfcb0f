import pytest

from approvals.slack import lookups, setup
from approvals.slack.models import SlackChannel, SlackWorkspace
from dashboard.demo.simulator.slack_workspace import APP_TOKEN, BOT_TOKEN
from sessions.access.guard import NeedsSecondAdmin
from sessions.access.models import Project
from sessions.access.names import set_slack_id
from sessions.changes.deciding import approve
from sessions.changes.models import Change
from tests.sessions.changes.support import logged

PAGE = "/p/default/settings/slack/"
TOKENS = {"bot_token": BOT_TOKEN, "app_token": APP_TOKEN}
ROW_FIELDS = {"channel": "group", "slack_id": "user"}


@pytest.fixture
def act(member, signed_in):
    admin = signed_in(member("admin"))

    def post(action, **fields):
        in_rows = {f"{name}:{fields[row]}": fields[name] for name, row in ROW_FIELDS.items() if name in fields}
        return admin.post(PAGE, {"action": action, **fields, **in_rows}, follow=True).text

    return post


def test_tokens_are_tested_encrypted_and_never_shown(slack, act, member, signed_in):
    page = act("connect", bot_token=f" {BOT_TOKEN}\n", app_token=APP_TOKEN)
    log = signed_in(member("auditor")).get("/p/default/activity/").text
    assert ("Connected to Simulated workspace" in page, "slack: connected" in log.lower()) == (True, True)
    assert not [token for token in TOKENS.values() if token in page + log + str(SlackWorkspace.objects.values()[0])]


@pytest.mark.parametrize(
    ("tokens", "told"),
    [
        ({"bot_token": APP_TOKEN}, "The bot token starts with xoxb-"),
        ({"app_token": "xapp-é\nx"}, "The app-level token starts with xapp-"),
        ({"bot_token": "xoxb-revoked"}, "invalid_auth"),
        ({"app_token": "xapp-revoked"}, "invalid_auth"),
    ],
)
def test_a_wrong_token_is_refused(slack, act, tokens, told):
    assert told in act("connect", **TOKENS | tokens)
    assert not SlackWorkspace.objects.exists()


def test_two_projects_cannot_share_an_app(slack, act, other_project):
    setup.connect(other_project, **TOKENS, **lookups.identify(**TOKENS), by="a test")
    assert "Another project uses this Slack app" in act("connect", **TOKENS)


def test_a_channel_is_one_that_the_app_is_in_and_outlasts_new_tokens(chat, act):
    chat.theirs.add_channel("partners", is_ext_shared=True)
    chat.theirs.add_channel("refunds")
    assert "Invite it there" in act("channel", group="finance", channel="#nowhere")
    assert "another organization" in act("channel", group="finance", channel="partners")
    assert "go to #refunds" in act("channel", group="finance", channel="#Refunds")
    assert "Needs a channel</strong> for Refunds" in act("channel", group="leads", channel="")
    act("connect", **TOKENS)
    assert list(SlackChannel.objects.values_list("group__name", "name")) == [("finance", "refunds")]


def test_an_admin_sees_whose_account_it_is_before_vouching_for_it(chat, act, member):
    ann, account = member("reviewer", name="ann"), chat.theirs.add_user("ann.k", real_name="Ann K")
    assert "user_not_found" in act("link", user="ann", slack_id="U0NOBODY")
    assert "is a bot" in act("link", user="ann", slack_id=chat.theirs.add_user("bot", is_bot=True))
    assert "is not in Simulated" in act("link", user="ann", slack_id=chat.theirs.add_user("far", team_id="T0FAR"))
    assert "Ann K (@ann.k)" in act("look_up", user="ann", slack_id=account.lower())
    ann.refresh_from_db()
    assert ann.slack_id == ""
    assert "ann can now vote from Slack" in act("link", user="ann", slack_id=account)
    assert "already a name of ann" in act("link", user="admin", slack_id=account)


def test_connecting_and_linking_wait_for_a_second_admin(project, slack, act, member, signed_in):
    second, ann, account = member("admin", name="second"), member("reviewer", name="ann"), slack.workspace.add_user("a")
    Project.objects.update(second_admin=True)
    page = act("connect", **TOKENS) + act("connect", **TOKENS)
    assert (SlackWorkspace.objects.count(), Change.objects.count()) == (0, 1)
    second_sees = signed_in(second).get(address := Change.objects.get().get_absolute_url()).text
    assert "can reword its messages" in second_sees
    signed_in(second).post(address, {"action": "approve"})
    shown = f"{page}{second_sees}{Change.objects.values()[0]}{logged(project)}"
    assert (SlackWorkspace.objects.count(), BOT_TOKEN in shown, APP_TOKEN in shown) == (1, False, False)
    act("link", user="ann", slack_id=account)
    assert not project.memberships.exclude(slack_id="").exists()
    with pytest.raises(NeedsSecondAdmin):
        set_slack_id(ann, account, by="a test")
    approve(Change.objects.get(status="waiting"), by=second)
    assert project.memberships.get(slack_id=account) == ann
    act("disconnect")
    assert (SlackWorkspace.objects.count(), Change.objects.filter(status="waiting").count()) == (1, 1)
