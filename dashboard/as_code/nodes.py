"""Strict readers of the configuration file's values. A node keeps `0.10` its digits."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date
from decimal import Decimal
from typing import Any

from yaml import MappingNode, Node, SequenceNode

from approvals.policy.nodes import Reader, line_of, refuse, refuse_unknown, require_keys, scalar_text
from sessions.domain.money import exact
from sessions.infrastructure.errors import Refused


@contextmanager
def with_line_of(node: Node) -> Iterator[None]:
    """Give the node's line to a refusal from code that knows nothing of the file."""
    try:
        yield
    except Refused as refusal:
        raise type(refusal)(f"Line {line_of(node)}: {refusal}") from None


def pairs(node: Node, example: str) -> Iterator[tuple[str, Node, Node]]:
    """Yield each key of a mapping as text, with its node and its value's."""
    if not isinstance(node, MappingNode):
        refuse(node, f"expected names with their values here, such as {example}")
    seen: dict[str, Node] = {}
    for key, value in node.value:
        if (name := text(key)) == "<<":
            refuse(key, "merging with `<<` is not supported. Write the values out")
        if name in seen:
            refuse(key, f"{_named(name)} was given on line {line_of(seen[name])} already")
        seen[name] = key
        yield name, key, value


def known_pairs(node: Node, known: Collection[str], example: str) -> Iterator[tuple[str, Node, Node]]:
    for name, key, value in pairs(node, example):
        if name not in known:
            refuse_unknown(key, _named(name), known)
        yield name, key, value


def fields(node: Node, readers: Mapping[str, Reader], example: str, *, required: Collection[str]) -> dict[str, Any]:
    found = {name: readers[name](value) for name, _, value in known_pairs(node, readers, example)}
    require_keys(node, found, required)
    return found


def items(node: Node) -> list[Node]:
    if not isinstance(node, SequenceNode):
        refuse(node, "expected a list here, with a dash before each entry. For none, write []")
    return list(node.value)


def one_or_more(node: Node, read: Reader) -> list[Any]:
    """Read a list with no repeats. One value stands for a list of it."""
    values = []
    for each in items(node) if isinstance(node, SequenceNode) else [node]:
        if (value := read(each)) in values:
            refuse(each, "this is in the list twice")
        values.append(value)
    return values or refuse(node, "this list is empty. Leave it out instead")


def text(node: Node) -> str:
    """Read one value. Unlike a policy, this file does not take `null` or `~` for a word."""
    value = scalar_text(node)
    if node.tag.endswith(":null"):
        refuse(node, f"`{node.value}` means no value. Leave it out, or put it in quotes")
    return value


def dollars(places: int) -> Reader:
    def read(node: Node) -> str:
        if not re.fullmatch(rf"(0|[1-9][0-9]{{0,14}})(\.[0-9]{{1,{places}}})?", text(node)):
            refuse(node, f"write dollars in plain digits, such as 1200 or 0.25, with {places} decimal places at most")
        return exact(Decimal(text(node)))

    return read


def whole_number(node: Node) -> int:
    if not re.fullmatch("[1-9][0-9]{0,14}", text(node)):
        refuse(node, "write a whole number above 0, in plain digits")
    return int(node.value)


def day(node: Node) -> str:
    if re.fullmatch("[0-9]{4}-[0-9]{2}-[0-9]{2}", written := text(node)):
        with suppress(ValueError):
            return date.fromisoformat(written).isoformat()
    return refuse(node, "write a day of the calendar as YYYY-MM-DD")


def _named(key: str) -> str:
    """Quote a key for a message.

    What does not look like a name is not repeated, since it could be an address that was pasted there.
    """
    return f"`{key}`" if re.fullmatch(r"[\w -]{1,50}", key) else "this name"
