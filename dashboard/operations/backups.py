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

from dashboard.config.restore_files import DATABASE, FOLDERS, RESTORING, copy_database, finish_restore
from sessions.infrastructure.errors import Refused
from sessions.log.signing import signing_lock

FORMAT = "watchbill-backup 1"
AUTOMATIC_KEPT = 3


def back_up(target: Path, folders: tuple[str, ...] = FOLDERS) -> None:
    home = _home()
    if target.is_dir() or not target.parent.is_dir():
        raise Refused(f"{target} must name a file, in a folder that exists.")
    # Only its owner can read a temporary file, and a backup holds every key.
    with _scratch_for(target) as scratch, NamedTemporaryFile(dir=target.parent, delete=False) as file:
        try:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as backup:
                backup.writestr("format", FORMAT)
                with signing_lock():  # So that the keys and the last checkpoint are those of this very database.
                    _add_folder(backup, home / "keys")
                    _copy_store(Path(scratch) / DATABASE)
                backup.write(Path(scratch) / DATABASE, DATABASE)
                for name in folders[1:]:
                    _add_folder(backup, home / name)
            file.flush()
            os.fsync(file.fileno())
            Path(file.name).replace(target)
        finally:
            Path(file.name).unlink(missing_ok=True)


def _scratch_for(target: Path) -> TemporaryDirectory[str]:
    """Make a folder for the database's copy.

    It is beside the target only if the data folder lacks room for a copy, and as much again for a running server.
    """
    size = 0
    for path in _home().glob(f"{DATABASE}*"):
        with suppress(FileNotFoundError):  # The write-ahead log goes with the last connection.
            size += path.stat().st_size
    roomy = shutil.disk_usage(_home()).free > 2 * size
    return TemporaryDirectory(prefix="watchbill-scratch-", dir=_backups() if roomy else target.parent)


def _copy_store(target: Path) -> None:
    if getattr(connection, "alone", False):
        with closing(sqlite3.connect(target)) as copy:
            connection.connection.backup(copy)
    else:
        copy_database(_home() / DATABASE, target)


def back_up_automatically(occasion: str, folders: tuple[str, ...] = FOLDERS) -> Path:
    folder = _backups()
    back_up(target := folder / f"before-{occasion}-{_stamp()}.zip", folders)
    for old in sorted(folder.glob(f"before-{occasion}-*.zip"))[:-AUTOMATIC_KEPT]:
        old.unlink()
    return target


def restore(source: Path, *, freeze: bool = False) -> Path:
    """Return where what was here has been saved. Nothing changes unless the backup verifies."""
    home = _home()
    with TemporaryDirectory(dir=_backups()) as scratch:
        _unpack(source, staged := Path(scratch) / RESTORING)
        # Its open requests are voided before it goes live, so that there is no moment at which one could be claimed.
        _run_in(staged, "verify")
        new_epoch = ("--new-epoch", "--all-projects", "--reason", "Restored from a backup.")
        _run_in(staged, "checkpoint", *new_epoch, *["--freeze"] * freeze)
        for name in FOLDERS:
            (staged / name).mkdir(mode=0o700, exist_ok=True)
        with signing_lock():
            connection.close()
            saved = _save_current_store(home)
            staged.rename(home / RESTORING)
            finish_restore(home)
    return saved


def _save_current_store(home: Path) -> Path:
    try:
        return back_up_automatically("restore")
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname not in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
            raise Refused(f"Nothing was restored, because what is here cannot be saved: {error}.") from None
    # SQLite can neither read a damaged file nor write over one, so it is put aside as it is.
    shutil.copytree(home / "keys", (saved := _backups() / f"damaged-{_stamp()}") / "keys")
    for path in (*home.glob(f"{DATABASE}*"), *(home / name for name in FOLDERS[1:])):
        if path.exists():
            path.rename(saved / path.name)
    return saved


def _stamp() -> str:
    return f"{timezone.now():%Y%m%dT%H%M%S%fZ}"


def _home() -> Path:
    if connection.vendor != "sqlite" or os.environ.get("DATABASE_URL"):
        raise Refused("This is for the embedded SQLite store. With DATABASE_URL, use the database's own tools.")
    return Path(settings.WATCHBILL_HOME)


def _backups() -> Path:
    """Return the folder of backups.

    Scratch copies go here too, so that any left by a killed process lie where copies are known to be.
    """
    (folder := _home() / "backups").mkdir(mode=0o700, exist_ok=True)
    return folder


def _add_folder(backup: zipfile.ZipFile, folder: Path) -> None:
    for path in sorted(folder.rglob("*")):
        with suppress(FileNotFoundError):  # An erasure can remove it meanwhile.
            if path.is_file():
                backup.write(path, path.relative_to(folder.parent))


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
    """Run a command on another data folder, in a process of its own, since the settings and the keys are read once."""
    own = {name: value for name, value in os.environ.items() if not name.startswith(("WATCHBILL_", "REDIS_URL"))}
    command = [sys.executable, "-P", "-c", "from dashboard.cli import main; main()", *arguments]
    done = subprocess.run(command, env=own | {"WATCHBILL_HOME": str(home)}, cwd=home, capture_output=True, text=True)
    if done.returncode:
        raise Refused(f"Nothing was restored. {done.stderr.strip().splitlines()[-1]}")
