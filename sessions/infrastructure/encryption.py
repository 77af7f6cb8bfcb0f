"""Encryption for secrets that Watchbill must be able to read back. The key is in the data folder, not the database."""

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings

from sessions.infrastructure.errors import Refused


def encrypt(secret: str) -> str:
    return Fernet(settings.WATCHBILL_SEALING_KEY).encrypt(secret.encode()).decode()


def decrypt(sealed: str) -> str:
    try:
        return Fernet(settings.WATCHBILL_SEALING_KEY).decrypt(sealed).decode()
    except InvalidToken:
        raise Refused("A stored secret was encrypted with another data folder's key, and cannot be read.") from None
