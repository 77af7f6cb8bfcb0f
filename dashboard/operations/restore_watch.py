"""A check that overlaps a restore reads part of each store, so what it finds is true of neither."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings

from dashboard.config.restore_files import RESTORING, last_restore
from sessions.infrastructure.errors import Conflict


class RestoredMeanwhile(Conflict):
    def __init__(self) -> None:
        super().__init__("A backup was restored while the log was being checked. Run this again.")


class RestoreWatch:
    """Make one before reading anything, the list of projects included."""

    def __init__(self) -> None:
        self.at_start = self._settled_restore()

    def require_none(self) -> None:
        if self.at_start is None or self._settled_restore() != self.at_start:
            raise RestoredMeanwhile

    @staticmethod
    def _settled_restore() -> str | None:
        """Return the last restore's marker, or None while one is under way.

        The marker is read first, since it is written while that folder exists.
        """
        marker = last_restore(settings.WATCHBILL_HOME)
        return None if (settings.WATCHBILL_HOME / RESTORING).exists() else marker


@contextmanager
def watching_for_restore() -> Iterator[RestoreWatch]:
    """Raise `RestoredMeanwhile` for whatever goes wrong in the block after a restore has begun."""
    watch = RestoreWatch()
    try:
        yield watch
    except Exception:
        watch.require_none()
        raise
