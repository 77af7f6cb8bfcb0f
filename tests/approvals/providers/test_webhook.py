import re
import sys

import pytest
from standardwebhooks import Webhook

from approvals.providers import webhooks
from approvals.providers.webhooks import send_due_webhooks
from sessions.outbox.models import Message
from tests.approvals.support import APPROVE, post
from tests.support.receiver import receiver


@pytest.fixture
def listening(member, signed_in):
    admin = signed_in(member("admin"))
    with receiver() as server:
        page = admin.post("/p/default/settings/webhook/", {"url": f"http://{server.address}/decided"}).text
        server.secret = re.search("whsec_[^<]+", page)[0]
        assert server.secret not in admin.get("/p/default/settings/webhook/").text
        yield server


def test_a_decision_is_posted_once_and_signed(listening, approval, application, reviewer):
    post(reviewer, approval, "decisions", APPROVE)
    post(application, approval, "claim")
    send_due_webhooks()
    send_due_webhooks()
    [(headers, body)] = listening.raw
    decided = Webhook(listening.secret).verify(body, headers)["data"]
    assert (decided["id"], decided["status"]) == (approval, "approved")


def test_a_failed_post_is_shown_and_can_be_sent_again(listening, approval, reviewer, operator):
    listening.status = 500
    post(reviewer, approval, "decisions", APPROVE)
    send_due_webhooks()
    assert "The webhook answered 500" in operator.get(f"/p/default/approvals/{approval}/").text
    listening.status = 200
    operator.post(f"/p/default/approvals/{approval}/deliver/")
    send_due_webhooks()
    assert (len(listening.received), Message.objects.count()) == (1, 0)


def test_an_address_can_name_a_host_with_no_domain(member, signed_in):
    admin = signed_in(member("admin"))
    assert "whsec_" in admin.post("/p/default/settings/webhook/", {"url": "http://backend:8000/decided"}).text


@pytest.mark.parametrize("url", ["ftp://example.com", "backend", "http://", "http://[", "http://a:b", "http://a..b"])
def test_an_address_that_cannot_be_posted_to_is_refused(member, signed_in, url):
    assert "whsec_" not in signed_in(member("admin")).post("/p/default/settings/webhook/", {"url": url}).text


def test_a_last_attempt_that_died_can_be_sent_again(listening, approval, reviewer, operator, monkeypatch):
    post(reviewer, approval, "decisions", APPROVE)
    monkeypatch.setattr(webhooks.WebhookPost, "max_attempts", 1)
    monkeypatch.setattr(webhooks, "_post", lambda *_: sys.exit())
    with pytest.raises(SystemExit):
        send_due_webhooks()
    assert "Try again" in operator.get(f"/p/default/approvals/{approval}/").text
