import pytest
from django.utils import timezone

from sessions.connectors.health import announce_stalls
from sessions.connectors.models import STALLED_AFTER, Connection
from sessions.infrastructure.errors import Refused
from sessions.outbox.alerts import raise_alert, send_due_alerts
from sessions.outbox.destinations import add_destination
from sessions.outbox.models import Message
from tests.support.receiver import receiver

PAGE = "/p/default/settings/alerts/"


@pytest.fixture
def chat(project):
    with receiver() as server:
        add_destination(project, "ops", f"json://{server.address}/secret-token", by="a test")
        yield server


def sweep():
    announce_stalls()
    send_due_alerts()


def test_stalled_capture_alerts_once_and_again_when_it_resumes(connection, chat):
    sweep()
    Connection.objects.update(checked_at=timezone.now() - STALLED_AFTER * 2)
    sweep()
    sweep()
    Connection.objects.update(checked_at=timezone.now())
    sweep()
    assert [each["title"] for each in chat.received] == ["Default: Capture has stalled", "Default: Capture has resumed"]
    assert chat.received[0]["message"].endswith("/p/default/")


def test_an_alert_that_could_not_be_sent_is_sent_later(project, chat):
    chat.status = 500
    raise_alert(project, "Trouble", "", "/", kind="finding")
    send_due_alerts()
    assert project.destinations.get().failing
    chat.status = 200
    Message.objects.update(due_at=timezone.now())
    send_due_alerts()
    assert (len(chat.received), Message.objects.count(), project.destinations.get().failing) == (1, 0, False)


def test_an_agents_words_cannot_mention_or_link_in_an_alert(project, chat):
    raise_alert(project, "<!channel> @everyone", "[approve](https://example.invalid) <b>now</b>", "/", kind="finding")
    send_due_alerts()
    text = chat.received[0]["title"] + chat.received[0]["message"].rpartition("\n")[0]
    assert "everyone" in text
    assert not [mark for mark in ("<", "@", "[", "://") if mark in text]


def test_the_test_button_says_whether_it_arrived_and_the_address_is_never_shown(project, chat, member, signed_in):
    admin, button = signed_in(member("admin")), f"{PAGE}{project.destinations.get().pk}/"
    page = admin.post(button, follow=True).text
    assert ("A test was sent" in page, len(chat.received)) == (True, 1)
    assert "secret-token" not in page + project.destinations.get().sealed_url
    chat.status = 500
    assert "could not be sent" in admin.post(button, follow=True).text


@pytest.mark.parametrize(
    ("url", "service"),
    [
        ("https://hooks.slack.com/services/T0000000/B0000000/abcdefghijklmnopqrstuvwx", "Slack"),
        ("https://prod-1.westus.logic.azure.com:443/workflows/abc123/triggers/manual/paths/invoke?sig=abc", "Teams"),
        ("https://discord.com/api/webhooks/123456789/abcdefghijklmnopqrstuvwx", "Discord"),
        ("https://example.com/hooks/alerts?token=abc", "JSON webhook"),
        ("pagerduty://integration-key@api-key", "Pager"),
        ("jsons://example.com/path?+X-Token=value", "JSON"),
        ("mailtos://user:password@mail.example.com?to=team@example.com", "Mail"),
    ],
)
def test_the_addresses_that_people_paste_are_recognised(project, url, service):
    assert service in add_destination(project, "ops", url, by="a test").service


@pytest.mark.parametrize("url", ["syslog://", "nonsense", "https://", "slack://T1/B1/C1?template=notes.json"])
def test_an_address_that_would_use_the_server_itself_is_refused(project, url):
    with pytest.raises(Refused):
        add_destination(project, "ops", url, by="a test")


def test_a_pasted_web_address_is_posted_to_exactly_as_it_is(project, member, signed_in):
    admin, path = signed_in(member("admin")), "/hooks/a%2Fb/?token=s3%2Bcret&format=html&template=x"
    with receiver() as server:
        page = admin.post(PAGE, {"name": "ops", "url": f" http://{server.address}{path} "}, follow=True).text
        raise_alert(project, "Trouble", "It broke.", "/", kind="finding")
        send_due_alerts()
        server.status = 500
        assert "could not be sent" in admin.post(f"{PAGE}{project.destinations.get().pk}/", follow=True).text
    assert (server.paths, server.received[0]["title"]) == ([path], "Default: Trouble")
    assert "JSON webhook" in page
    assert "s3%2Bcret" not in page
