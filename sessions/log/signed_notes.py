"""Signed notes and checkpoints, as C2SP's `signed-note` and `tlog-checkpoint` specify them. No database."""

import hashlib
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from sessions.infrastructure.errors import Refused

_ED25519 = b"\1"
_KEY = re.compile(r"([^\s+]+)\+([0-9a-f]{8})\+(A[A-Za-z0-9+/]{43})")
_CHECKPOINT = re.compile(r"watchbill/([0-9a-f-]{36})/(\d{1,20})\n(0|[1-9]\d{0,17})\n([A-Za-z0-9+/]{43}=)\n(?:.+\n)*")


class VerifierKey(NamedTuple):
    name: str
    public: bytes

    @classmethod
    def parse(cls, text: str) -> "VerifierKey":
        found = _KEY.fullmatch(text.strip())
        if not found or str(key := cls(found[1], b64decode(found[3])[1:])) != found[0]:
            raise Refused("That is not a verifier key. `watchbill checkpoint --public-key` prints one.")
        return key

    @property
    def id(self) -> bytes:
        return hashlib.sha256(self.name.encode() + b"\n" + _ED25519 + self.public).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{b64encode(_ED25519 + self.public).decode()}"


class TreeHead(NamedTuple):
    project: str
    epoch: int
    size: int
    root: bytes

    @classmethod
    def parse(cls, text: str) -> "TreeHead":
        if not (found := _CHECKPOINT.fullmatch(text)):
            raise Refused("That is not a Watchbill checkpoint.")
        return cls(found[1], int(found[2]), int(found[3]), b64decode(found[4]))

    def text(self, signed_at: str) -> str:
        return (
            f"watchbill/{self.project}/{self.epoch}\n{self.size}\n{b64encode(self.root).decode()}\ntime {signed_at}\n"
        )


def sign_note(text: str, name: str, key: Ed25519PrivateKey) -> str:
    key_id = VerifierKey(name, key.public_key().public_bytes_raw()).id
    return f"{text}\n— {name} {b64encode(key_id + key.sign(text.encode())).decode()}\n"


def open_note(note: str, trusted: Iterable[VerifierKey], what: str) -> str:
    """Return the note's text, if a trusted key signed it. Other signatures, such as a witness's, are passed over."""
    body, _, signatures = note.rpartition("\n\n")
    for key in trusted:
        for signature in re.findall(rf"^— {re.escape(key.name)} ([A-Za-z0-9+/]{{91}}=)$", signatures, re.MULTILINE):
            with suppress(InvalidSignature):
                if (signed := b64decode(signature)).startswith(key.id) and b64encode(signed).decode() == signature:
                    Ed25519PublicKey.from_public_bytes(key.public).verify(signed[4:], f"{body}\n".encode())
                    return f"{body}\n"
    raise Refused(f"{what} has been changed, or was not signed by a trusted key.")
