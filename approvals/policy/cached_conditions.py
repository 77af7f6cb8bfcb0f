"""Try one condition on many calls quickly.

cel-python is slow, and most of an auditor's conditions only compare arguments with constants. Calls that fall on the
same side of every constant must get the same answer, so it is asked once for each such kind of call.
"""

import re
from decimal import Decimal
from typing import Any

from approvals.policy.conditions import Condition
from sessions.domain.exact_json import Json, holds_non_finite

_PATH = r"\bargs(?:\.[A-Za-z_]\w*)+"
_COMPARISON = re.compile(
    rf"""(?P<path>{_PATH}|\btool) \s* (?:[=!<>]=|[<>]) \s*
         (?: (?P<number>-?(?:0|[1-9]\d{{0,17}})(?:\.\d+)?) | (?P<text>"[^"\\]*"|'[^'\\]*') | true | false | null )""",
    re.VERBOSE | re.ASCII,
)
_ONLY_LOGIC = re.compile(r"(?:[\s()&|]|!\()*")
_STRING = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")

Constant = Decimal | str | None


def arguments_read_by(condition: Condition) -> list[str]:
    """Return the arguments that a condition reads, such as `order.total` for `args.order.total > 5`."""
    paths = []
    for found in re.finditer(rf"({_PATH})(\s*\()?", _STRING.sub("''", condition.source), re.ASCII):
        steps = found[1].split(".")[1:]
        paths.append(".".join(steps[:-1] if found[2] else steps))  # The last is a method, if it is called.
    return list(dict.fromkeys(filter(None, paths)))


class CachedCondition:
    def __init__(self, condition: Condition) -> None:
        self._condition = condition
        self._answers: dict[object, bool | None] = {}
        is_plain = _ONLY_LOGIC.fullmatch(_COMPARISON.sub("", condition.source))
        comparisons = _COMPARISON.finditer(condition.source) if is_plain else ()
        self._thresholds = [(each["path"].split("."), _constant(each)) for each in comparisons]

    def holds(self, variables: Json) -> bool | None:
        if not self._thresholds or holds_non_finite(variables.get("args")):
            return self._condition.holds(variables)
        kind = tuple(_side(variables, path, constant) for path, constant in self._thresholds)
        if kind not in self._answers:
            self._answers[kind] = self._condition.holds(variables)
        return self._answers[kind]


def _constant(comparison: re.Match[str]) -> Constant:
    if number := comparison["number"]:
        return Decimal(repr(float(number)) if "." in number else number)  # CEL reads a fraction as a double.
    return comparison["text"] and comparison["text"][1:-1]


def _side(value: Any, path: list[str], constant: Any) -> object:
    """Return all about the value that the comparison can depend on."""
    for depth, step in enumerate(path):
        if not isinstance(value, dict) or step not in value:
            return depth, type(value)
        value = value[step]
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str if isinstance(constant, str) else int | Decimal) and constant is not None:
        return "ordered", value < constant, value == constant
    return type(value)
