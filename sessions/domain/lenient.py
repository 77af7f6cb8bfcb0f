"""Reading fields that may be absent or of the wrong type, and making untrusted text fit for a column or a page."""

import hashlib
from typing import Any

from sessions.domain.exact_json import Json
from sessions.domain.limits import ID_LENGTH

# Bidirectional embeddings, overrides and isolates. With one, an agent could turn round our own words after its text.
_REORDERING = {chr(code): f"\\u{code:x}" for code in (*range(0x202A, 0x202F), *range(0x2066, 0x206A))}


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def sequence(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def whole_number(value: Any, below: int = 2**31) -> int | None:
    """A whole number from zero up, however it was written (tools turn 3 into 3.0)."""
    if type(value) is int:
        return value if 0 <= value < below else None
    if value is None or isinstance(value, bool | str | list | dict) or not 0 <= value < below:
        return None
    return int(value) if value == int(value) else None


def printable(value: str) -> str:
    """Make marks of NUL, which PostgreSQL refuses, lone surrogates, which UTF-8 lacks, and what reorders text."""
    if not value.isascii():
        value = value.encode(errors="backslashreplace").decode()
        for control, mark in _REORDERING.items():
            value = value.replace(control, mark)
    return value.replace("\0", "␀")


def label(value: Any, length: int = 200) -> str:
    """One short, printable line."""
    if not (value and isinstance(value, str)):
        return ""
    line = printable(" ".join(value[: length * 4].split()))
    return line if len(line) <= length else line[: length - 1] + "…"


def digest(value: str) -> bytes:
    return hashlib.sha256(value.encode(errors="surrogatepass")).digest()


def identifier(value: Any) -> str:
    """An id that fits a column. Ids that differ stay different."""
    if not isinstance(value, str):
        return ""
    if len(value) <= ID_LENGTH and value.isprintable():
        return value
    return f"{label(value, 100)}~{digest(value).hex()[:24]}"
