"""Celery tasks. Each looks for rows that are due, so a task that is lost only delays work until the next sweep."""

from celery import shared_task

from sessions.derive import meter_due_environments
from sessions.uploads.work import import_waiting_uploads


@shared_task
def import_uploads() -> None:
    import_waiting_uploads()


@shared_task
def meter_environments() -> None:
    meter_due_environments()
