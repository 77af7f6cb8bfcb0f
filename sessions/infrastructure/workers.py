import logging
from functools import partial

from django.conf import settings
from django.db import transaction

from sessions.infrastructure import redis_sender

logger = logging.getLogger(__name__)


def wake_worker(task: str) -> None:
    """Have a worker run a task once this transaction commits. If the broker is down, the next sweep does the work."""
    # Here, since most commands wake no worker and Celery is slow to import.
    from kombu.exceptions import OperationalError

    from sessions.infrastructure.celery_app import app

    def send() -> None:
        try:
            app.send_task(task, retry=False, ignore_result=True)
        except OperationalError:
            logger.warning("No worker could be woken for %s.", task)

    transaction.on_commit(partial(redis_sender.send_soon, task, send) if settings.REDIS_URL else send)
