"""Read the `Retry-After` header."""

import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

MAX_SECONDS = 3600


def retry_after(headers: Mapping[str, str]) -> float:
    """Return the header in seconds, and 0 if it is absent or unreadable."""
    value = headers.get("retry-after", "")
    try:
        seconds = float(value)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except (ValueError, OverflowError):
            return 0
    return min(seconds, MAX_SECONDS) if seconds > 0 else 0
