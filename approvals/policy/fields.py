"""Readers of the values that a policy's rules and its examples both have."""

from enum import StrEnum
from typing import Any, TypeVar

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from approvals.policy.nodes import Reader, one_of, refuse, refuse_unknown, require_keys, scalar_text
from sessions.domain.lenient import label, printable

Choice = TypeVar("Choice", bound=StrEnum)


def rule_name(node: Node) -> str:
    return label(text(node), 100)


def read_fields(node: Node, readers: dict[str, Reader], *, required: list[str]) -> dict[str, Any]:
    if not isinstance(node, MappingNode):
        refuse(node, f"expected `{required[0]}:` and its value here")
    fields = {}
    for key, value in node.value:
        name = text(key)
        if name not in readers:
            refuse_unknown(key, f"`{label(name, 40)}`", readers)
        if name in fields:
            refuse(key, f"`{name}` is given twice. A new rule starts with a dash")
        if isinstance(value, ScalarNode) and not value.value:
            refuse(key, f"`{name}` has no value")
        fields[name] = readers[name](value)
    require_keys(node, fields, required)
    return fields


def text(node: Node) -> str:
    """Read one value. A character that reorders text is refused too, since it could disguise a rule."""
    if printable(value := scalar_text(node)) != value:
        refuse(node, "this has a character that reorders text")
    return value


def texts(node: Node) -> tuple[str, ...]:
    return tuple(map(text, one_or_more(node)))


def one_or_more(node: Node) -> list[Node]:
    """Return a list's nodes. One value stands for a list of it."""
    if isinstance(node, SequenceNode) and not node.value:
        refuse(node, "this list is empty")
    return node.value if isinstance(node, SequenceNode) else [node]


def choice(node: Node, choices: type[Choice]) -> Choice:
    return choices(one_of(list(choices))(node))
