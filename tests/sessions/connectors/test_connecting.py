import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from django.core import serializers
from django.test import Client
from standardwebhooks import Webhook

from dashboard.demo.simulator.service import API_KEY
from sessions.connectors.connections import connect, set_webhook_secret
from sessions.connectors.models import Connection
from sessions.infrastructure.errors import Refused
from sessions.log.reading import read_entries
from tests.support.agents import past_session
from tests.support.following import QUICK
from tests.support.programs import eventually

PAGE = "/p/default/settings/connection/"
SECRET = "whsec_c2ltdWxhdGVkIHNlY3JldA=="


@pytest.fixture
def admin(member, signed_in):
    return signed_in(member("admin"))


def post_webhook(secret=SECRET, session_id="sess_1", age=timedelta(0), project="default"):
    body = json.dumps({"object": "event", "type": "agent.session.in_progress", "data": {"id": session_id}})
    sent_at = datetime.now(UTC) - age
    headers = {"webhook-id": "wh_1", "webhook-timestamp": str(int(sent_at.timestamp()))}
    headers["webhook-signature"] = Webhook(secret).sign("wh_1", sent_at, body)
    return Client(enforce_csrf_checks=True).post(
        f"/webhooks/{project}/openai", body, "application/json", headers=headers
    )


def test_the_key_is_tested_and_then_never_stored_shown_or_logged_in_the_clear(project, simulator, admin):
    reply = admin.post(PAGE, {"action": "connect", "key": API_KEY, "base_url": simulator.base_url}, follow=True)
    assert "The key works" in reply.text
    log = [entry.record.body for entry in read_entries(project.streams.get(name="administration"))]
    assert log[-1]["type"] == "connection.made"
    assert API_KEY not in reply.text + json.dumps(log) + serializers.serialize("json", Connection.objects.all())


def test_a_wrong_key_is_refused_without_being_repeated(project, simulator, admin):
    reply = admin.post(PAGE, {"action": "connect", "key": "sk-mistyped", "base_url": simulator.base_url})
    assert "OpenAI answered 401" in reply.text
    assert "sk-mistyped" not in reply.text
    assert not Connection.objects.exists()


def test_the_stored_key_can_be_tested_again(simulator, connection, admin):
    simulator.behaviour.keys = set()
    assert "OpenAI answered 401" in admin.post(PAGE, {"action": "test"}, follow=True).text


@pytest.mark.parametrize(
    "address", ["http://openai.invalid/v1", "ftp://127.0.0.1/v1", "https://me:pw@127.0.0.1/v1", "v1", "http://["]
)
def test_an_unsafe_base_url_is_refused_before_anything_is_sent(project, address):
    with pytest.raises(Refused, match="base URL"):
        connect(project, API_KEY, address, None, by="a test")


def test_disconnecting_stops_capture_and_keeps_the_sessions(project, simulator, connection, start_follower, admin):
    past_session(simulator, days_ago=0)
    start_follower(replace(QUICK, linger=600))
    eventually(lambda: simulator.subscribers and project.sessions.exists())
    admin.post(PAGE, {"action": "disconnect"})
    eventually(lambda: not simulator.subscribers)
    assert project.sessions.count() == 1


def test_a_signed_webhook_has_a_session_read_that_listing_has_not_found(project, simulator, connection, start_follower):
    set_webhook_secret(connection, SECRET, by="a test")
    start_follower(replace(QUICK, discovery=600))
    eventually(lambda: Connection.objects.get().checked_at)
    simulated = past_session(simulator)
    assert [post_webhook(session_id=simulated.id).status_code for _ in range(2)] == [200, 200]
    eventually(lambda: project.sessions.filter(key=simulated.id, verdict="completed").exists())


@pytest.mark.parametrize("flaw", [{"secret": "whsec_b3RoZXI="}, {"age": timedelta(minutes=6)}, {"project": "other"}])
def test_a_webhook_that_is_forged_stale_or_for_another_project_is_refused(project, other_project, connection, flaw):
    set_webhook_secret(connection, SECRET, by="a test")
    assert post_webhook(**flaw).status_code == 401
    assert not project.watches.exists()
