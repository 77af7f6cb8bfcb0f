"""Moments and lengths of time as a reader sees them."""

from datetime import datetime

from django.utils import timezone
from django.utils.html import format_html

_UNITS_OF_TIME = {"s": "second", "m": "minute", "h": "hour", "d": "day", "w": "week"}


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if 0 < seconds < 0.001:
        return "<1 ms"
    if seconds < 10 and seconds != int(seconds):
        return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02} min"
    return f"{minutes} min {rest:02} s" if minutes else f"{rest} s"


def spelled_out(window: str) -> str:
    """Spell out a length of time as a policy writes it: `24h` is `24 hours`."""
    count, unit = window[:-1], _UNITS_OF_TIME.get(window[-1:])
    return f"{count} {unit}{'s' * (count != '1')}" if unit and count.isdecimal() else window


def milliseconds(count: float | None) -> str:
    return duration(None if count is None else count / 1000)


def when(moment: datetime | None, precision: str = "minute") -> str:
    if moment is None:
        return ""
    local = timezone.localtime(moment)
    year = "" if local.year == timezone.now().astimezone(local.tzinfo).year else f" {local.year:04}"
    time = f"{local:%H:%M:%S}" if precision == "second" else f"{local:%H:%M}"
    shown = f"{local.day} {local:%b}{year}, {time}"
    full = f"{local:%A} {local.day} {local:%B} {local.year:04}, {local:%H:%M:%S %Z}"
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), full, shown)


def time_left(deadline: datetime) -> str:
    minutes = int((deadline - timezone.now()).total_seconds() // 60)
    left = "under a minute" if minutes < 1 else f"{minutes} min" if minutes < 120 else f"{minutes // 60} h"
    return format_html('<time datetime="{}" data-countdown>{} left</time>', deadline.isoformat(), left)
