"""Times as whole microseconds since 1970, which is how the log holds them."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from sessions.domain.exact_json import NON_FINITE

SECOND = 1_000_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
END_OF_TIME = datetime(9000, 1, 1, tzinfo=UTC)
QUARTER_HOUR = 900
_MICROSECOND = timedelta(microseconds=1)
_LATEST_SECONDS = 10**11  # The year 5138. A larger number is in a finer unit.
_NUMERIC = re.compile(r"\d{9,20}(\.\d+)?", re.ASCII)
_POWERSHELL = re.compile(r"/Date\((\d{9,20})(?:[+-]\d{4})?\)/", re.ASCII)


def to_datetime(micros: int) -> datetime:
    return EPOCH + _MICROSECOND * micros


def maybe_datetime(micros: int | None) -> datetime | None:
    return None if micros is None else to_datetime(micros)


def to_micros(moment: datetime) -> int:
    return (moment - EPOCH) // _MICROSECOND


def quarter_hour_of(moment: datetime) -> int:
    """Counted from 1970. Every zone's days start on one."""
    return (moment - datetime.fromtimestamp(0, UTC)) // timedelta(seconds=QUARTER_HOUR)


def start_of_quarter_hour(number: int) -> datetime:
    return to_datetime(number * QUARTER_HOUR * SECOND)


def seconds_between(start: datetime | None, end: datetime | None) -> float | None:
    return (end - start).total_seconds() if start and end and end >= start else None


def milliseconds_between(start: datetime | None, end: datetime | None) -> int | None:
    seconds = seconds_between(start, end)
    return None if seconds is None else round(seconds * 1000)


def from_epoch(value: Any) -> int | None:
    """Epoch seconds, milliseconds, microseconds or nanoseconds, told apart by size."""
    if not (type(value) is int or isinstance(value, Decimal)) or value < 0:
        return None
    for per_second in (1, 10**3, 10**6, 10**9):
        if value < _LATEST_SECONDS * per_second:
            return int(value * SECOND) // per_second
    return None


def parse(value: Any) -> tuple[int | None, bool]:
    """An envelope's time, and whether its zone was stated. Raises ValueError for anything but a time."""
    if not isinstance(value, str):
        if (epoch := from_epoch(value)) is None:
            raise ValueError(value)
        return epoch, True
    if value in NON_FINITE:  # How a table of numbers says that it has none.
        return None, True
    if wrapped := _POWERSHELL.fullmatch(value):
        value = wrapped[1]
    if not _NUMERIC.fullmatch(value):
        moment = datetime.fromisoformat(value.strip().upper().removesuffix(" UTC"))
        micros = to_micros(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
        if not 0 <= micros < _LATEST_SECONDS * SECOND:
            raise ValueError(value)
        return micros, moment.tzinfo is not None or value.endswith("UTC")
    return parse(Decimal(value))
