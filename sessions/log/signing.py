"""A project's signing key, and its last checkpoint. Both are in the data folder, not the database."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.conf import settings
from filelock import FileLock

from sessions.log.signed_notes import VerifierKey, sign_note

if TYPE_CHECKING:
    from sessions.access.models import Project


def signing_lock() -> FileLock:
    """Its holder writes to the database, so never wait for it inside a transaction."""
    return FileLock(Path(settings.WATCHBILL_HOME) / "signing.lock", is_singleton=True)


def sign(project: "Project", text: str) -> str:
    return sign_note(text, _key_name(project), _private_key(project))


def verifier_key(project: "Project") -> str:
    return _verifier_of(project, _private_key(project))


def trusted_keys(project: "Project") -> list[VerifierKey]:
    """Every key that the project has had, newest first."""
    return [VerifierKey.parse(line) for line in _read(project, "verifier-keys").split()][::-1]


def replace_key(project: "Project") -> Ed25519PrivateKey:
    """The old private key is gone for good. Its public half stays, so that what it signed still verifies."""
    with signing_lock():
        key = Ed25519PrivateKey.generate()
        _write(project, "verifier-keys", f"{_read(project, 'verifier-keys')}{_verifier_of(project, key)}\n")
        _write(project, "private-key", key.private_bytes_raw().hex())
    return key


def kept_checkpoint(project: "Project") -> str:
    return _read(project, "last-checkpoint")


def signed_projects() -> set[str]:
    """The uid of every project that has a checkpoint here."""
    return {path.parent.name for path in Path(settings.WATCHBILL_HOME).glob("keys/*/last-checkpoint")}


def keep_checkpoint(project: "Project", note: str) -> None:
    _write(project, "last-checkpoint", note)


def write_durably(path: Path, text: str) -> None:
    with (draft := path.with_name(f".{path.name}.draft")).open("wb") as file:
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _private_key(project: "Project") -> Ed25519PrivateKey:
    """Only making one takes the lock, which a backup holds for as long as it copies the database."""
    if not _read(project, "private-key"):
        with signing_lock():
            if not _read(project, "private-key"):
                replace_key(project)
    return Ed25519PrivateKey.from_private_bytes(bytes.fromhex(_read(project, "private-key")))


def _key_name(project: "Project") -> str:
    return f"watchbill/{project.uid}"


def _verifier_of(project: "Project", key: Ed25519PrivateKey) -> str:
    return str(VerifierKey(_key_name(project), key.public_key().public_bytes_raw()))


def _path(project: "Project", name: str) -> Path:
    return Path(settings.WATCHBILL_HOME) / "keys" / str(project.uid) / name


def _read(project: "Project", name: str) -> str:
    return path.read_text("utf-8") if (path := _path(project, name)).exists() else ""


def _write(project: "Project", name: str, text: str) -> None:
    _path(project, name).parent.mkdir(mode=0o700, exist_ok=True)
    write_durably(_path(project, name), text)
