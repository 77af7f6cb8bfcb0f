"""The data folder, and the secrets that live in it rather than in the database."""

import os
import secrets
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path

MOVED = "needs-database-url"
"""The file that `watchbill move` leaves."""


def data_folder() -> Path:
    return Path(os.environ.get("WATCHBILL_HOME") or user_data_path("watchbill")).expanduser().resolve()


def secret(home: Path, name: str, make: Callable[[], str] = lambda: secrets.token_urlsafe(48)) -> str:
    """Read a secret, making it on first use. Processes that start together all end up with the same one."""
    path = home / "keys" / name
    if not path.exists():
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            draft.write(make())
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text().strip()
