import logging
from typing import Any

from django.db import transaction
from kombu.exceptions import OperationalError

logger = logging.getLogger(__name__)


def wake(task: Any) -> None:
    """Have a worker run a task once this transaction commits. If the broker is away, the next sweep does the work."""

    def send() -> None:
        try:
            task.apply_async(retry=False)
        except OperationalError:
            logger.warning("No worker could be woken for %s.", task.name)

    transaction.on_commit(send)
