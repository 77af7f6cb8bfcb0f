import socket

import pytest
from celery import Celery
from kombu import Connection
from kombu.common import ignore_errors
from kombu.utils import functional

from dashboard.celery import app
from sessions.infrastructure import celery_app, workers
from tests.support.programs import redis


def test_a_writer_does_not_wait_for_a_redis_that_is_away(transactional_db, monkeypatch, caplog):
    monkeypatch.setattr(functional, "sleep", lambda _: pytest.fail("It waited to try again."))
    with socket.socket() as deaf, Celery(set_as_current=False) as sender:
        deaf.bind(("127.0.0.1", 0))
        sender.conf.broker_url = f"redis://127.0.0.1:{deaf.getsockname()[1]}"
        sender.conf.broker_transport_options = app.conf.broker_transport_options
        monkeypatch.setattr(celery_app, "app", sender)
        workers.wake_worker("sessions.tasks.run_errands")
    assert "No worker could be woken" in caplog.text


def test_a_worker_can_drop_its_connection_when_redis_goes_with_a_task_unacknowledged(settings, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # Kombu saves there what it could not put back.
    with redis() as address:
        connection = Connection(address, transport_options=settings.CELERY_BROKER_TRANSPORT_OPTIONS)
        queue = connection.SimpleQueue("tasks")
        queue.put("wake")
        message = queue.get(timeout=60)
        address.stop()
        ignore_errors(connection, message.ack)
        connection.transport.client = None  # As Celery's first attempt to clean up can leave it.
        ignore_errors(connection, connection.close)  # An error of any other kind ends the worker.
    assert not connection.connected
