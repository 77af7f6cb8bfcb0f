"""Batches kept on disk while Watchbill is unavailable.

There are no locks. A file appears whole by a rename and never changes, and two processes that send the same one
only make duplicates, which Watchbill passes over.
"""

import os
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

BLOCK = 4096
ABANDONED_AFTER = 3600


class Spool:
    def __init__(self, folder: Path, limit: int) -> None:
        self.folder, self._limit = folder, limit

    def add(self, lines: list[bytes], allowance: int = 0) -> bool:
        """Return False if there is no room. Raise OSError if the folder cannot be used."""
        content = b"".join(lines)
        if sum(map(_size, self.batches())) + _on_disk(len(content)) > self._limit + allowance:
            return False
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._is_private():
            raise PermissionError(f"{self.folder} is open to other users")
        descriptor, partial = tempfile.mkstemp(suffix=".partial", dir=self.folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(descriptor)
            Path(partial).replace(self._new_path())
        finally:
            Path(partial).unlink(missing_ok=True)
        return True

    def batches(self) -> list[Path]:
        """List the spooled batches, oldest first."""
        with suppress(OSError):
            if self._is_private():
                return sorted(self.folder.glob("*.jsonl"))
        return []

    def read(self, batch: Path) -> list[bytes]:
        """Return a batch's lines. Empty if another process has sent it, or it cannot be read just now."""
        try:
            return batch.read_bytes().splitlines(keepends=True)
        except OSError:
            return []

    def remove(self, batch: Path) -> None:
        with suppress(OSError):
            batch.unlink()

    def postpone(self, batch: Path) -> None:
        with suppress(OSError):
            batch.replace(self._new_path())

    def sweep(self) -> None:
        """Remove what processes were writing when they were killed."""
        with suppress(OSError):
            for partial in self.folder.glob("*.partial") if self._is_private() else ():
                if partial.stat().st_mtime < time.time() - ABANDONED_AFTER:
                    partial.unlink()

    def _new_path(self) -> Path:
        return self.folder / f"{time.time_ns():020}-{uuid.uuid4().hex}.jsonl"

    def _is_private(self) -> bool:
        status = self.folder.lstat()
        return os.name != "posix" or (status.st_uid == os.geteuid() and not status.st_mode & 0o077)


def _size(batch: Path) -> int:
    try:
        return _on_disk(batch.stat().st_size)
    except FileNotFoundError:
        return 0


def _on_disk(size: int) -> int:
    return -(-size // BLOCK) * BLOCK
