"""Celery tasks. Each looks for rows that are due, so a task that is lost only delays work until the next sweep."""

from celery import shared_task

from sessions.connectors import (
    archiving,  # noqa: F401 (they register their errands)
    cancelling,  # noqa: F401 (they register their errands)
    deleting,  # noqa: F401 (they register their errands)
)
from sessions.connectors.errands import run_due_errands
from sessions.connectors.health import announce_stalls
from sessions.ingest.rechecking import check_due_sessions
from sessions.ingest.uploads.work import import_waiting_uploads
from sessions.outbox.alerts import send_due_alerts
from sessions.projections.costs.repricing import reprice_due_sessions
from sessions.projections.projector import meter_due_environments


@shared_task
def import_uploads() -> None:
    import_waiting_uploads()


@shared_task
def meter_environments() -> None:
    meter_due_environments()


@shared_task
def reprice() -> None:
    reprice_due_sessions()


@shared_task
def run_errands() -> None:
    run_due_errands()


@shared_task
def check_capture() -> None:
    announce_stalls()


@shared_task
def check_findings() -> None:
    check_due_sessions()


@shared_task
def send_alerts() -> None:
    send_due_alerts()
