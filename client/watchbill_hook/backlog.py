"""Which rollouts are to be sent, and how far each has been. The lines themselves wait in Codex's own files."""

import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from watchbill_hook.pieces import Position
from watchbill_hook.server import Server

FORGET_AFTER = 30 * 86_400
"""A thread that is resumed later than this is sent from its start, and Watchbill passes over the repeats."""


class Backlog:
    """Hooks add links to `new`. A sender moves them to `open`, and removes them once they are sent and quiet."""

    def __init__(self, server: Server) -> None:
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        self.folder = state / "watchbill-hook" / _digest(f"{server.url} {server.key}")
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._new, self._open, self._sent = folders = [self.folder / name for name in ("new", "open", "sent")]
        for folder in folders:
            folder.mkdir(exist_ok=True)

    def add(self, rollout: Path) -> None:
        with suppress(FileExistsError):
            (self._new / _digest(str(rollout))).symlink_to(rollout)

    @property
    def has_new(self) -> bool:
        return any(self._new.iterdir())

    def take_new(self) -> bool:
        with self.lock("sending", wait=True):
            return bool([link.replace(self._open / link.name) for link in self._new.iterdir()])

    def rollouts(self) -> list[Path]:
        """List the open rollouts by name, which puts a parent before its subagents."""
        return sorted(link.readlink() for link in self._open.iterdir())

    def close(self, rollout: Path) -> None:
        (self._open / _digest(str(rollout))).unlink()

    def position_in(self, rollout: Path) -> Position:
        try:
            return Position(*json.loads((self._sent / _digest(str(rollout))).read_text()))
        except (FileNotFoundError, ValueError):
            return Position()

    def mark_sent(self, rollout: Path, position: Position) -> None:
        """Store how far a rollout has been sent.

        A write that is cut short leaves no position, so lines are repeated and never skipped.
        """
        (self._sent / _digest(str(rollout))).write_text(json.dumps(position))

    def close_all(self) -> None:
        with self.lock("sending", wait=True):
            forgotten = (mark for mark in self._sent.iterdir() if mark.stat().st_mtime < time.time() - FORGET_AFTER)
            for path in (*self._open.iterdir(), *forgotten):
                path.unlink()

    def warn(self, message: str) -> None:
        """Keep a warning for the next hook to show, since the sender has no terminal."""
        with (self.folder / "warnings").open("a", errors="replace") as warnings:
            warnings.write(f"{message}\n")

    def take_warnings(self) -> list[str]:
        try:
            taken = (self.folder / "warnings").replace(self.folder / f"warnings-{os.getpid()}")
        except FileNotFoundError:
            return []
        warnings = taken.read_text().splitlines()
        taken.unlink()
        return list(dict.fromkeys(warnings))

    @contextmanager
    def lock(self, name: str, *, wait: bool = False) -> Iterator[bool]:
        """Yield whether it was taken."""
        import fcntl  # Windows has none, and must still be able to ask.

        with (self.folder / f"{name}.lock").open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                taken = False
            else:
                taken = True
            yield taken


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:24]
