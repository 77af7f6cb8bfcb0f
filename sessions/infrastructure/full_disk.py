"""Tell a full disk from other failures. Python, SQLite and PostgreSQL each report it in their own way."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

_POSTGRESQL_DISK_FULL = "53100"
# The second is what opening the database gives, when there is no room for the index of its write-ahead log.
_SQLITE = ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")


def disk_is_full(error: BaseException | None) -> bool:
    """What led to the error counts too, since cleaning up after a failed write often fails in turn."""
    while error:
        if (
            (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT))
            or getattr(error, "sqlite_errorname", "") in _SQLITE
            or getattr(error, "sqlstate", "") == _POSTGRESQL_DISK_FULL
        ):
            return True
        error = error.__context__
    return False


@contextmanager
def unless_disk_is_full() -> Iterator[None]:
    """For a write that the work can do without. SQLite drops the whole transaction, so use it outside of one."""
    try:
        yield
    except Exception as error:
        if not disk_is_full(error):
            raise
