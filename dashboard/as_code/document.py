"""The file, from bytes to its sections. No Django, so that the command can read one without a store."""

import re
from dataclasses import dataclass

from yaml import MappingNode, Node, SequenceNode

from approvals.policy.nodes import decode_file, parse_yaml, refuse
from dashboard.as_code.nodes import known_pairs, pairs, text
from sessions.infrastructure.errors import Refused, TooLarge

SECTIONS = ("policy", "groups", "budgets", "prices", "alerts")
MAX_BYTES = 2**20
MAX_VALUES = 20_000


@dataclass(frozen=True)
class Section:
    key: Node
    value: Node
    text: str
    """As written, from the end of its key to the next section's."""
    in_braces: bool
    """Whether the whole file is, as JSON is."""


def decode(content: bytes) -> str:
    if len(content) > MAX_BYTES:
        raise TooLarge(f"A configuration file can be {MAX_BYTES // 2**20} MiB at most.")
    return decode_file(content)


def read_sections(source: str) -> dict[str, Section]:
    source = re.sub("\r\n?", "\n", source)
    if (root := parse_yaml(source, "file")) is None:
        raise Refused("The file is empty. `watchbill config export` writes one to start from.")
    if isinstance(root, MappingNode) and root.value and root.value[0][0].value == "rules":
        refuse(root, "this is a policy on its own. Indent it under `policy:`, or use `watchbill policy load`")
    found = list(known_pairs(root, SECTIONS, "`groups: {finance: [ann, bob]}`"))
    ends = [*(key.start_mark.index for _, key, _ in found), root.end_mark.index][1:]
    sections = {}
    for (name, key, value), end in zip(found, ends, strict=True):
        if value.tag.endswith(":null"):
            none = {"policy": "{rules: []}", "groups": "{}"}.get(name, "[]")
            refuse(key, f"`{name}` has no value. Leave it out to leave it alone, or write `{name}: {none}` for none")
        if name != "policy":  # Its reader has limits of its own.
            _limit_values(key, value)
        sections[name] = Section(
            key, value, source[key.end_mark.index : end], source.startswith("{", root.start_mark.index)
        )
    return sections


def variable_name(node: Node) -> str:
    if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]{0,99}", name := text(node)):
        refuse(node, "`url_env` takes only the name of an environment variable, such as OPS_WEBHOOK, with no $")
    return name


def variables_in(sections: dict[str, Section]) -> list[str]:
    """Return the environment variables that the file needs.

    A section of the wrong shape has none, and is refused when it is planned.
    """
    alerts = sections["alerts"].value if "alerts" in sections else None
    entries = (
        [each for each in alerts.value if isinstance(each, MappingNode)] if isinstance(alerts, SequenceNode) else []
    )
    return [variable_name(value) for each in entries for name, _, value in pairs(each, "") if name == "url_env"]


def _limit_values(key: Node, root: Node) -> None:
    """Refuse a section with too many values.

    An alias counts each time that it is used, since a few lines of them can stand for billions of values.
    """
    waiting, count = [root], 0
    while waiting:
        node = waiting.pop()
        if isinstance(node, MappingNode | SequenceNode):
            if (count := count + len(node.value)) > MAX_VALUES:
                refuse(key, f"a section can hold {MAX_VALUES:,} values at most, counting those that aliases repeat")
            waiting += [value for _, value in node.value] if isinstance(node, MappingNode) else node.value
