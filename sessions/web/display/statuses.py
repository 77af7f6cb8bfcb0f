"""Icons, and a status as an icon with a word."""

from functools import lru_cache
from typing import Any

from django.templatetags.static import static
from django.utils.html import format_html

from sessions.web.display.names import words

_STATUSES = {  # tone and icon
    "good": ("check", ["completed", "ok", "approved", "succeeded", "done", "passed"]),
    "bad": ("cross", ["failed", "denied"]),
    "warn": ("warning", ["completed_with_errors", "outcome_unknown", "incomplete"]),
    "plain": ("retry", ["recovered"]),
    "busy": ("clock", ["running", "waiting", "pending", "claimed", "queued", "in_progress", "open"]),
    "stopped": ("stop", ["cancelled", "expired", "withdrawn", "cut_off"]),
}
_LOOKS = {status: (tone, name) for tone, (name, statuses) in _STATUSES.items() for status in statuses} | {
    "live": ("good", "live"),
    "backfilling": ("busy", "retry"),
    "delayed": ("warn", "clock"),
    "stalled": ("bad", "warning"),
    "enforced": ("good", "approvals"),
    "partly_enforced": ("warn", "eye"),
    "critical": ("bad", "warning"),
    "warning": ("warn", "warning"),
}


@lru_cache(maxsize=256)
def icon(name: str) -> str:
    return format_html('<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("icons.svg"), name)


def status(name: str, session: Any = None, *, quiet: bool = False) -> str:
    """Show a status as an icon and a word, so that colour is never the only signal.

    `quiet` leaves the word to screen readers.
    """
    if name == "unfinished" and session:
        name = session.unfinished_as
    tone, picture = _LOOKS.get(name, ("stopped", "dots"))
    word = words(name).capitalize()
    markup = '<span class="status {}" title="{}">{}<span class="{}">{}</span></span>'
    return format_html(markup, tone, word, icon(picture), "unseen" if quiet else "word", word)
