"""Read the `examples` of a policy's YAML."""

import re
from itertools import count
from typing import Any

from yaml import MappingNode, Node, SequenceNode

from approvals.policy.examples import Example
from approvals.policy.fields import choice, read_fields, rule_name, text
from approvals.policy.nodes import Reader, refuse
from approvals.policy.rules import Action, Call
from sessions.domain import exact_json
from sessions.domain.limits import NESTING

MAX_EXAMPLES = 200
MAX_EXAMPLE_VALUES = 500


def _times(node: Node) -> int:
    if not re.fullmatch("[1-9][0-9]{0,8}", text(node)):
        refuse(node, "`times` must be a whole number, from 1")
    return int(node.value)


def read_examples(node: Node) -> list[tuple[Node, Example]]:
    if not isinstance(node, SequenceNode):
        refuse(node, "`examples` must be a list, with a dash before each example")
    if len(node.value) > MAX_EXAMPLES:
        refuse(node, f"a policy can have {MAX_EXAMPLES} examples at most")
    return [(each, _example(each)) for each in node.value]


def _example(node: Node) -> Example:
    of_the_call: dict[str, Reader] = {"tool": text, "args": _json, "agent": text, "metadata": _json}
    expected: dict[str, Reader] = {"action": lambda each: choice(each, Action), "rule": rule_name}
    fields = read_fields(node, of_the_call | expected | {"times": _times}, required=["tool", "action"])
    if not isinstance(fields.get("metadata", {}), dict):
        refuse(node, "`metadata` must be names with their values, such as {team: support}")
    call = Call(fields.pop("tool"), fields.pop("args", {}), fields.pop("agent", None), fields.pop("metadata", None))
    return Example(call, **fields)


def _json(root: Node) -> Any:
    """Read JSON with every digit of its numbers. Values are counted, since an alias can repeat one without end."""
    seen = count(1)

    def read(node: Node, depth: int) -> Any:
        if next(seen) > MAX_EXAMPLE_VALUES or depth > NESTING:
            refuse(root, f"this can hold {MAX_EXAMPLE_VALUES} values at most, nested {NESTING} deep")
        if isinstance(node, MappingNode):
            return {text(name): read(value, depth + 1) for name, value in node.value}
        return [read(each, depth + 1) for each in node.value] if isinstance(node, SequenceNode) else _scalar(node)

    return read(root, 0)


def _scalar(node: Any) -> Any:
    """Read a value as JSON would read it, or else as text."""
    if node.style:
        return node.value
    kind = node.tag.rpartition(":")[2]
    try:
        return None if kind == "null" else exact_json.loads(node.value.lower())
    except ValueError:
        if kind in ("int", "float"):
            refuse(node, "write this number in plain digits, or put it in quotes")
        return node.value
