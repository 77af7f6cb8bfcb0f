"""Version 1 kept calls to OpenAI, alerts and webhook posts in three tables. What waited in them is still sent."""

import json
from pathlib import Path

import pytest
from cryptography.fernet import Fernet
from standardwebhooks import Webhook

from tests.releases.test_released_stores import unpacked
from tests.support.programs import eventually
from tests.support.receiver import receiver

pytestmark = pytest.mark.slow

SECRET = "whsec_c2VjcmV0"
PAST, FUTURE = "'2026-01-02 03:04:05'", "'2999-01-01 00:00:00'"
KEY = "0123456789abcdef0123456789abcdef"


@pytest.mark.database
def test_waiting_messages_keep_their_progress_and_are_sent_after_the_upgrade(tmp_path):
    install = unpacked(tmp_path, Path(__file__).with_name("version_1"))
    fernet = Fernet((tmp_path / "home/keys/sealing-key").read_text())
    project = install.sql("SELECT id FROM agent_sessions_project")
    request = install.sql("SELECT min(id) FROM approvals_approvalrequest WHERE status = 'succeeded'")
    session = install.sql(f"SELECT session_id FROM approvals_approvalrequest WHERE id = '{request}'")

    def insert(table, columns, *rows):
        install.sql(f"INSERT INTO {table} ({columns}) VALUES {', '.join(f'({row})' for row in rows)}")

    def count(condition):
        return install.sql(f"SELECT count(*) FROM agent_sessions_errand WHERE {condition}")

    with receiver() as chat, receiver() as application:
        chat_url, secret = (fernet.encrypt(each.encode()).decode() for each in (f"json://{chat.address}/", SECRET))
        insert(
            "agent_sessions_destination",
            "id, project_id, name, service, sealed_url, failing",
            f"7, {project}, 'Chat', 'JSON', '{chat_url}', false",
        )
        insert(
            "agent_sessions_alert",
            "destination_id, title, body, attempts, due_at",
            f"7, 'Now', 'Its text', 2, {PAST}",
            f"7, 'Later', '', 5, {FUTURE}",
        )
        insert(
            "approvals_webhook",
            "project_id, url, sealed_secret",
            f"{project}, 'http://{application.address}/', '{secret}'",
        )
        insert(
            "approvals_notice",
            "request_id, status, at, attempts, due_at, problem",
            f"'{request}', 'approved', {PAST}, 3, {PAST}, 'It answered 500.'",
            f"'{request}', 'approved', {PAST}, 10, NULL, 'It answered 502.'",
        )
        insert(
            "agent_sessions_errand",
            "project_id, session_id, kind, subject, details, idempotency_key, status, attempts, due_at, problem",
            f"{project}, '{session}', 'cancel', 'now', '{{}}', '{KEY}', 'waiting', 1, {PAST}, ''",
            f"{project}, '{session}', 'cancel', 'later', '{{}}', '{KEY}', 'waiting', 4, {FUTURE}, 'Busy.'",
        )
        install.speed_up()
        try:
            install.serve()
            eventually(lambda: not count("due_at < '2026-02-01'") and chat.received and application.received)
            eventually(lambda: count("subject = 'now' AND problem = 'The project is not connected to OpenAI.'"))
        finally:
            install.stop()

    assert ("Now", "Its text") in [(each["title"], each["message"]) for each in chat.received]
    headers, body = next(each for each in application.raw if each[0]["webhook-id"] == f"{request}_approved")
    Webhook(SECRET).verify(body, headers)
    assert json.loads(body)["timestamp"] == "2026-01-02T03:04:05+00:00"
    assert count("kind = 'alert' AND status = 'waiting' AND attempts = 5 AND due_at > '2998-01-01'") == 1
    assert count("kind = 'webhook' AND status = 'failed' AND attempts = 10 AND problem = 'It answered 502.'") == 1
    assert count(f"subject = 'later' AND status = 'waiting' AND attempts = 4 AND idempotency_key = '{KEY}'") == 1
