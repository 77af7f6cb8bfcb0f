"""Codex gives its hooks an MCP tool's name with `_` for each sign, so `my_crm/find` must meet rules for `my-crm/*`."""

import re
from collections.abc import Iterable

from approvals.policy.rules import Action, Policy

_SIGN = re.compile(r"[^A-Za-z0-9/]")
_GLOB_PARTS = re.compile(r"\*+|\[!?.[^]]*]|.", re.DOTALL)
_STRICTEST_FIRST = (Action.DENY, Action.REVIEW, Action.ALLOW)


def flattened(tool: str) -> str:
    return _SIGN.sub("_", tool)


def respelled(tool: str, policy: Policy, frozen: Iterable[str] = ()) -> str:
    """Restore the signs in a flattened name from the freezes and rules that could mean it.

    Where they differ, the strictest wins.
    """
    rules = sorted(policy.rules, key=lambda rule: _STRICTEST_FIRST.index(rule.action))
    signs: dict[int, str] = {}
    for pattern in (*frozen, *(pattern for rule in rules for pattern in rule.tools)):
        found = _signs_in(pattern, tool)
        if all(signs.get(at, sign) == sign for at, sign in found.items()):
            signs |= found
    return "".join(signs.get(at, character) for at, character in enumerate(tool))


def _signs_in(pattern: str, tool: str) -> dict[int, str]:
    """Return the pattern's signs by their places in the name, if it could mean that name."""
    signs, runs = [], [""]
    for part in _GLOB_PARTS.findall(pattern):
        if part[0] == "*":
            runs.append("")
        elif part == "?" or len(part) > 1:
            runs[-1] += "."
        elif _SIGN.match(part):
            signs.append(part)
            runs[-1] += "(_)"
        else:
            runs[-1] += part
    runs[-1] += r"\Z"
    # Atomic groups, as in fnmatch, so that many stars cannot make it slow.
    match = re.match(runs[0] + "".join(f"(?>.*?{run})" for run in runs[1:]), tool, re.DOTALL)
    return {match.start(number): sign for number, sign in enumerate(signs, 1)} if match else {}
