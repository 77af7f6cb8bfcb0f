"""Whether a Slack message can show a call in full, so that what is read is what runs. No database."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from sessions.domain import exact_json
from sessions.domain.invisible import nothing_hidden
from sessions.domain.marks import MARK

MAX_CHARACTERS = 3000
"""Slack's limit for the text of a section. It documents none for rich text."""
MAX_LINES = 50
MAX_TOOL_CHARACTERS = 150
# Rich text is literal. These are escaped all the same, as Slack takes them for mentions, links and entities elsewhere.
_MARKUP = re.compile(r"<(?=[@#!]|[a-z][a-z0-9+.-]{0,30}:)|&(?=(?:amp|lt|gt);)", re.IGNORECASE)
_RIGHT_TO_LEFT = {"R", "AL", "AN"}


@dataclass(frozen=True)
class Shown:
    arguments: str
    """Empty if they do not fit. A part of them would mislead."""
    shortfall: str = ""
    """Why the call cannot be approved from this, if it cannot."""


def as_text(text: str) -> str:
    """Return text with a JSON escape for whatever is invisible, or could be taken for Slack's markup."""
    return _MARKUP.sub(lambda found: f"\\u{ord(found[0]):04x}", nothing_hidden(text))


def show_call(tool: str, arguments: Any) -> Shown:
    """Word a call for Slack, and say what that cannot show. `arguments` have their secrets masked."""
    exact = exact_json.pretty(arguments)
    shown = as_text(exact[: MAX_CHARACTERS + 1])
    if _length(shown) > MAX_CHARACTERS or shown.count("\n") >= MAX_LINES:
        return Shown("", "The arguments are too long for a Slack message.")
    return Shown(shown, _shortfall(tool, f"{tool} {exact}"))


def _shortfall(tool: str, call: str) -> str:
    if len(tool) > MAX_TOOL_CHARACTERS or tool != " ".join(tool.split()):
        return "The tool's name cannot be shown as it is."
    if MARK.search(call):
        return "Part of the call looks like a secret, and is masked."
    if nothing_hidden(call) != call:
        return "The call holds characters that are invisible or that reorder text."
    if _MARKUP.search(call):
        return "The call holds text that Slack could take for a mention, a link or an escape."
    if any(unicodedata.bidirectional(character) in _RIGHT_TO_LEFT for character in call):
        return "The call holds right-to-left text, which Slack can show in another order."
    return ""


def _length(text: str) -> int:
    """Return the length in UTF-16, which is the larger of the two ways in which characters are counted."""
    return len(text.encode("utf-16-le")) // 2
