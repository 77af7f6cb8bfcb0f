"""Look-ups that Django's template language cannot make."""

from collections.abc import Mapping
from typing import Any


def pairs(mapping: Mapping[str, Any] | None) -> list[tuple[str, Any]]:
    """Return a mapping's items. A template's `.items` would find a key of that name before the method."""
    return list(mapping.items()) if mapping else []


def of_item(by_call: dict[str, Any], item: Any) -> Any:
    return by_call.get(item.call_id or item.key, [])


def edit_of(edits: Any, item: Any) -> Any:
    return edits.of(item)
