"""Back up an embedded install while it runs, and restore one."""

import os
import shutil
import sqlite3
import subprocess
import sys
import zipfile
import zlib
from contextlib import closing, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory

from django.conf import settings
from django.db import connection
from django.utils import timezone

from sessions.audit.signing import signing_lock
from sessions.errors import Refused

FORMAT = "watchbill-backup 1"
DATABASE = "watchbill.sqlite3"
FOLDERS = ("keys", "artifacts", "reports")
RESTORED = "restored"
"""A file whose change tells a running server to start again, with the restored keys."""
AUTOMATIC_KEPT = 3


def back_up(target: Path, folders: tuple[str, ...] = FOLDERS) -> None:
    home = _home()
    # Only its owner can read a temporary file, and a backup holds every key.
    with TemporaryDirectory(dir=home) as scratch, NamedTemporaryFile(dir=target.parent, delete=False) as file:
        try:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as backup:
                backup.writestr("format", FORMAT)
                with signing_lock():  # So that the keys and the last checkpoint are those of this very database.
                    _add_folder(backup, home / "keys")
                    _copy_database(home / DATABASE, Path(scratch) / DATABASE)
                backup.write(Path(scratch) / DATABASE, DATABASE)
                for name in folders[1:]:
                    _add_folder(backup, home / name)
            file.flush()
            os.fsync(file.fileno())
            Path(file.name).replace(target)
        finally:
            Path(file.name).unlink(missing_ok=True)


def back_up_automatically(occasion: str, folders: tuple[str, ...] = FOLDERS) -> Path:
    (folder := _home() / "backups").mkdir(mode=0o700, exist_ok=True)
    back_up(target := folder / f"before-{occasion}-{timezone.now():%Y%m%dT%H%M%S%fZ}.zip", folders)
    for old in sorted(folder.glob(f"before-{occasion}-*.zip"))[:-AUTOMATIC_KEPT]:
        old.unlink()
    return target


def restore(source: Path) -> Path:
    """Return where what was here has been saved. Nothing changes unless the backup verifies."""
    home = _home()
    with TemporaryDirectory(dir=home) as scratch:
        _unpack(source, staged := Path(scratch))
        # Its open requests are voided before it goes live, so that there is no moment at which one could be claimed.
        _run_in(staged, "verify")
        _run_in(staged, "checkpoint", "--new-epoch", "--all-projects", "--reason", "Restored from a backup.")
        with signing_lock():
            saved = back_up_automatically("restore")
            connection.close()
            _copy_database(staged / DATABASE, home / DATABASE)
            shutil.copytree(staged / "keys", home / "keys", dirs_exist_ok=True)
            for name in FOLDERS[1:]:
                shutil.rmtree(home / name, ignore_errors=True)
                if (staged / name).exists():
                    (staged / name).rename(home / name)
            (home / RESTORED).write_text(timezone.now().isoformat())
    return saved


def _home() -> Path:
    if connection.vendor != "sqlite" or os.environ.get("DATABASE_URL"):
        raise Refused("This is for the embedded SQLite store. With DATABASE_URL, use the database's own tools.")
    return Path(settings.WATCHBILL_HOME)


def _add_folder(backup: zipfile.ZipFile, folder: Path) -> None:
    for path in sorted(folder.rglob("*")):
        with suppress(FileNotFoundError):  # An erasure can remove it meanwhile.
            if path.is_file():
                backup.write(path, path.relative_to(folder.parent))


def _copy_database(source: Path, target: Path) -> None:
    with closing(sqlite3.connect(source, timeout=60)) as original, closing(sqlite3.connect(target, timeout=60)) as copy:
        original.backup(copy)


def _unpack(source: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(source) as backup:
            if not {"format", DATABASE, "keys/secret-key"} <= set(backup.namelist()):
                raise Refused("That is not a Watchbill backup.")
            if backup.read("format").decode(errors="replace") != FORMAT:
                raise Refused("That backup was made by a later release of Watchbill.")
            backup.extractall(folder)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise Refused(f"That is not a Watchbill backup, or it is damaged: {error}") from None
    for path in (folder / "keys", *(folder / "keys").rglob("*")):
        path.chmod(0o700 if path.is_dir() else 0o600)


def _run_in(home: Path, *arguments: str) -> None:
    """In a process of its own, since the settings and the keys are read once."""
    own = {name: value for name, value in os.environ.items() if not name.startswith(("WATCHBILL_", "REDIS_URL"))}
    command = [sys.executable, "-P", "-c", "from dashboard.cli import main; main()", *arguments]
    done = subprocess.run(command, env=own | {"WATCHBILL_HOME": str(home)}, cwd=home, capture_output=True, text=True)
    if done.returncode:
        raise Refused(f"Nothing was restored. {done.stderr.strip().splitlines()[-1]}")
