import pytest
import time_machine
from django.utils import timezone

from approvals.providers.webhooks import WebhookPost
from dashboard.celery import SWEEPS, app
from dashboard.operations.erasure import erase_session
from sessions.connectors.calls import OpenAICall
from sessions.outbox.alerts import Alert, raise_alert
from sessions.outbox.destinations import remove_destination
from sessions.outbox.sending import KINDS, OnHold, TryAgain, enqueue, send_due
from tests.support.captures import session, store


def failing_with(error):
    def send(*_):
        raise error

    return send


@pytest.mark.parametrize(
    ("kind", "first", "attempts", "left"),
    [("cancel", 0.5, 10, ["failed"]), ("alert", 30, 8, []), ("webhook", 5, 10, ["failed"])],
)
def test_each_kind_doubles_its_delay_until_its_attempts_run_out(project, monkeypatch, kind, first, attempts, left):
    monkeypatch.setattr(type(KINDS[kind]), "send", failing_with(TryAgain("Not yet.")))
    delays = []
    with time_machine.travel(timezone.now(), tick=False) as clock:
        enqueue(project, kind, session_id="sess_1" if kind == "cancel" else "")
        while message := project.outbox.filter(status="waiting").first():
            delays.append((message.due_at - timezone.now()).total_seconds())
            clock.move_to(message.due_at)
            send_due(KINDS[kind].task)
    assert delays == pytest.approx([0, *(first * 2**n for n in range(attempts - 1))], abs=0.001)
    assert [each.status for each in project.outbox.all()] == left


def test_a_message_on_hold_uses_no_attempt(project, monkeypatch):
    monkeypatch.setattr(OpenAICall, "send", failing_with(OnHold("The disk is full.")))
    enqueue(project, "archive", session_id="sess_1")
    send_due(OpenAICall.task)
    assert list(project.outbox.values_list("status", "attempts", "problem")) == [("waiting", 0, "The disk is full.")]


def test_an_unexpected_error_fails_a_call_to_openai_but_an_alert_is_tried_again(project, monkeypatch):
    for kind in (KINDS["cancel"], KINDS["alert"]):
        monkeypatch.setattr(type(kind), "send", failing_with(KeyError("private")))
        enqueue(project, kind.name, session_id="sess_1" if kind.lease else "")
        send_due(kind.task)
    assert dict(project.outbox.values_list("kind", "status")) == {"cancel": "failed", "alert": "waiting"}
    assert not project.outbox.filter(problem__contains="private").exists()


def test_calls_to_openai_never_wait_behind_alerts_or_webhooks(project):
    enqueue(project, "alert")
    enqueue(project, "webhook")
    enqueue(project, "cancel", session_id="sess_1")
    send_due(OpenAICall.task)
    assert dict(project.outbox.values_list("kind", "attempts")) == {"alert": 0, "webhook": 0, "cancel": 1}


def test_the_released_task_names_are_accepted_and_swept():
    app.loader.import_default_modules()
    released = {"sessions.tasks.run_errands", "sessions.tasks.send_alerts", "approvals.tasks.send_notices"}
    assert released == {OpenAICall.task, Alert.task, WebhookPost.task} <= app.tasks.keys() & SWEEPS.keys()


def test_the_metric_counts_only_calls_to_openai(project, api):
    enqueue(project, "alert")
    enqueue(project, "cancel", session_id="sess_1")
    assert 'watchbill_errands{status="waiting"} 1.0' in api("read").get("/api/v1/metrics").text


def test_alerts_go_with_their_session_or_their_destination(project, alerts):
    store(project, session())
    for name in ("sess_1", "sess_2"):
        raise_alert(project, name, "", f"/p/default/sessions/{name}/", kind="finding")
    erase_session(project.sessions.get(), "Asked", by="a test")
    assert [title for title, _ in alerts()] == ["Default: sess_2"]
    remove_destination(project.destinations.get(), by="a test")
    assert alerts() == []
