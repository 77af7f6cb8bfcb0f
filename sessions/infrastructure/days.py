"""Calendar days in someone's time zone."""

from calendar import monthrange
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, tzinfo
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from django import forms
from django.db.models import Q

from sessions.domain.lenient import label
from sessions.domain.times import QUARTER_HOUR, quarter_hour_of
from sessions.infrastructure.errors import Refused

# Converting between zones overflows at the very ends of the calendar.
_EARLIEST, _LATEST = date(1900, 1, 1), date(9000, 1, 1)


class DayField(forms.DateField):
    """ISO dates only, because 01/02 is two different days."""

    input_formats = ["%Y-%m-%d"]
    default_error_messages = {"invalid": "Write the day as YYYY-MM-DD."}

    def __init__(self, **options: Any) -> None:
        options.setdefault("required", False)
        super().__init__(**options)


class ZoneField(forms.ChoiceField):
    default_error_messages = {"invalid_choice": "That is not a time zone. Use a name such as Europe/Paris."}

    def __init__(self, **options: Any) -> None:
        super().__init__(choices=zone_choices, **options)

    def valid_value(self, value: str) -> bool:
        return find_zone(value) is not None


@cache
def zone_choices() -> list[tuple[str, str]]:
    places = sorted(name for name in available_timezones() if "/" in name and not name.startswith("Etc/"))
    return [(name, name.replace("_", " ")) for name in ("UTC", *places)]


def find_zone(name: str) -> tzinfo | None:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None


def require_zone(name: str) -> tzinfo:
    if zone := find_zone(name):
        return zone
    raise Refused(f"{label(name, 40)!r} is not a time zone. Use a name such as Europe/Paris.")


def between_days(column: str, first: date | None, last: date | None, zone: tzinfo) -> Q:
    return Q(**{f"{column}__{test}": moment for test, moment in bounds_of_days(first, last, zone).items()})


def quarter_hours_of_day(quarter_hour: int, zone: tzinfo) -> range:
    """Those of the day that holds this one."""
    day = datetime.fromtimestamp(quarter_hour * QUARTER_HOUR, zone).date()
    first, last = map(quarter_hour_of, bounds_of_days(day, day, zone).values())
    return range(first, last + 1)


def quarter_hours_of_month(quarter_hour: int, zone: tzinfo) -> range:
    day = datetime.fromtimestamp(quarter_hour * QUARTER_HOUR, zone).date()
    ends = day.replace(day=1), day.replace(day=monthrange(day.year, day.month)[1])
    first, last = map(quarter_hour_of, bounds_of_days(*ends, zone).values())
    return range(first, last + 1)


def days_holding(quarter_hours: Iterable[int], zone: tzinfo) -> list[range]:
    """In order."""
    days = list[range]()
    for each in sorted(quarter_hours):
        if not days or each not in days[-1]:
            days.append(quarter_hours_of_day(each, zone))
    return days


def bounds_of_days(first: date | None, last: date | None, zone: tzinfo) -> dict[str, datetime]:
    """By lookup: the start of one day and the end of another, however many hours those days have."""
    bounds = {"gte": (first, time.min), "lte": (last, time.max.replace(fold=1))}
    return {
        test: datetime.combine(min(max(day, _EARLIEST), _LATEST), clock, zone).astimezone(UTC)
        for test, (day, clock) in bounds.items()
        if day
    }
