"""The last step of a restore. If it is interrupted, the next command finishes it before the settings load."""

import shutil
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

from filelock import FileLock

from dashboard.config.restored_releases import carry_freezes, carry_releases

DATABASE = "watchbill.sqlite3"
FOLDERS = ("keys", "artifacts", "reports")
RESTORING = "restoring"
"""A backup that has been verified. From the moment that this folder exists, the restore will happen."""
RESTORED = "restored"
"""A file whose change tells a running server to start again, with the restored keys."""


def last_restore(home: Path) -> str:
    return marker.read_text() if (marker := home / RESTORED).exists() else ""


def finish_restore(home: Path) -> None:
    """Each step can be repeated."""
    if not (staged := home / RESTORING).exists():
        return
    with FileLock(home / "signing.lock", is_singleton=True):
        if not staged.exists():
            return
        # First, so that a running server starts again and finishes this if we cannot.
        (home / RESTORED).write_text(uuid.uuid4().hex)
        if (staged / DATABASE).exists():
            carry_releases(home / DATABASE, staged / DATABASE)
            carry_freezes(home / DATABASE, staged / DATABASE)
            copy_database(staged / DATABASE, home / DATABASE)
            (staged / DATABASE).unlink()
        for name in FOLDERS:
            if (staged / name).exists():
                if (home / name).exists():
                    (home / name).rename(staged / f"replaced-{uuid.uuid4().hex}")
                (staged / name).rename(home / name)
        shutil.rmtree(staged)


def copy_database(source: Path, target: Path) -> None:
    """In one transaction, so other processes can have either of them open."""
    with closing(sqlite3.connect(source, timeout=60)) as original, closing(sqlite3.connect(target, timeout=60)) as copy:
        original.backup(copy)
