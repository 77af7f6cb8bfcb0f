import logging

from celery import current_app
from django.db import transaction
from kombu.exceptions import OperationalError

logger = logging.getLogger(__name__)


def wake(task: str) -> None:
    """Have a worker run a task once this transaction commits. If the broker is away, the next sweep does the work."""

    def send() -> None:
        try:
            current_app.send_task(task, retry=False, ignore_result=True)
        except OperationalError:
            logger.warning("No worker could be woken for %s.", task)

    transaction.on_commit(send)
