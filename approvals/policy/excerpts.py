"""A call's arguments in a line: those that a rule's `show` names, or else all of them."""

from collections.abc import Iterable
from typing import Any

from sessions.domain import exact_json
from sessions.domain.details import with_names

ABSENT = object()
MAX_VALUE_CHARACTERS = 80
_SEPARATOR = " · "


def argument_named(arguments: Any, name: str) -> Any:
    """Return an argument's value, or `ABSENT`.

    `order.id` is an argument of that very name, or else the `id` inside `order`.
    """
    if isinstance(arguments, dict) and name in arguments:
        return arguments[name]
    for step in name.split("."):
        arguments = arguments.get(step, ABSENT) if isinstance(arguments, dict) else ABSENT
    return arguments


def named_in_a_line(arguments: Any, names: Iterable[str]) -> str:
    return _SEPARATOR.join(f"{name} {_shortened(argument_named(arguments, name))}" for name in names)


def all_in_a_line(arguments: Any) -> str:
    pairs = arguments.items() if isinstance(arguments, dict) else [("", arguments)]
    return _SEPARATOR.join(f"{name} {with_names(value)[:MAX_VALUE_CHARACTERS]}".strip() for name, value in pairs)[:200]


def _shortened(value: Any) -> str:
    if value is ABSENT:
        return "(not given)"
    text = with_names(value)
    text = text if len(text) <= MAX_VALUE_CHARACTERS else text[: MAX_VALUE_CHARACTERS - 1] + "…"
    # In quotes, so that one value cannot pass for two arguments.
    return exact_json.pretty(text) if _SEPARATOR.strip() in text else text
