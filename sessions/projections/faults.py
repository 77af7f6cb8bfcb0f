"""A record that cannot be projected is stored all the same, and its session's page says so."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction

from sessions.infrastructure.full_disk import disk_is_full
from sessions.projections.models import Session

logger = logging.getLogger(__name__)


@contextmanager
def marking_faults(session_ids: list[int], work: str) -> Iterator[None]:
    """If the work fails, undo it and mark its sessions."""
    try:
        with transaction.atomic():
            yield
    except Exception as error:
        if is_the_stores_fault(error):
            raise
        fault = f"{type(error).__name__} in {work}"
        Session.objects.filter(pk__in=session_ids).update(merge_fault=fault)
        logger.exception("The session in row %s is marked: %s", session_ids[0], fault)


def is_the_stores_fault(error: Exception) -> bool:
    """A savepoint that could not be rolled back means that the connection, or the whole transaction, has gone."""
    return connection.needs_rollback or disk_is_full(error)
