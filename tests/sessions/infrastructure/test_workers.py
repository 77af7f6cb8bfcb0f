import socket

import pytest
from celery import Celery
from kombu.utils import functional

from dashboard.celery import app
from sessions.infrastructure import workers


def test_a_writer_does_not_wait_for_a_redis_that_is_away(transactional_db, monkeypatch, caplog):
    monkeypatch.setattr(functional, "sleep", lambda _: pytest.fail("It waited to try again."))
    with socket.socket() as deaf, Celery(set_as_current=False) as sender:
        deaf.bind(("127.0.0.1", 0))
        sender.conf.broker_url = f"redis://127.0.0.1:{deaf.getsockname()[1]}"
        sender.conf.broker_transport_options = app.conf.broker_transport_options
        monkeypatch.setattr(workers, "current_app", sender)
        workers.wake_worker("sessions.tasks.run_errands")
    assert "No worker could be woken" in caplog.text
