"""A rule's `when`, and its limit's `sum` and `per`, in CEL.

cel-python keeps integers and doubles apart, but in JSON 3 and 3.0 are one number. So its operators are replaced by ones
that mix the two, and that compare every digit. Where it would answer "false" about a value of the wrong type, they fail
instead, because a false lets the call past a `deny` rule.
"""

import operator
from collections.abc import Callable
from decimal import Context, Decimal
from functools import cache
from typing import Any

import celpy
import re2
from celpy import celtypes
from celpy.adapter import json_to_cel
from celpy.celparser import CELParseError
from celpy.evaluation import CELEvalError, base_functions
from lark import Tree

from approvals.policy.limits import EXACT, MAX_DIGITS
from sessions.domain.exact_json import Json, Number, holds_non_finite

VARIABLES = ("args", "tool", "agent", "metadata")
_MACROS = ("all", "exists", "exists_one", "filter", "map")
_QUIET = re2.Options()
_QUIET.log_errors = False


class Expression:
    def __init__(self, source: str, *, in_decimals: bool = False) -> None:
        """Raises ValueError, with a message for the policy's author."""
        self.source = source
        try:
            tree = _environment().compile(source)
        except CELParseError as error:
            raise ValueError(f"this is not valid CEL, at character {error.column}") from None
        _check_names(tree)
        _check_patterns(tree)
        probes = (call for call in tree.find_data("ident_arg") if call.children[0] == "has")
        self._probed = {str(name.children[0]) for call in probes for name in call.find_data("ident")} & {*VARIABLES}
        self.used = {str(name.children[0]) for name in tree.find_data("ident")} & {*VARIABLES}
        self.loops = sum(method.children[1] in _MACROS for method in tree.find_data("member_dot_arg"))
        self._program = _program(tree, _IN_DECIMALS if in_decimals else _FUNCTIONS)

    def value(self, variables: Json) -> Any:
        """Evaluate to JSON. None if it is null or cannot be evaluated, as for a missing or mistyped field."""
        if not all(isinstance(variables.get(name), dict) for name in self._probed):
            return None  # has() would take an unknown session, or unreadable arguments, for ones that lack the field.
        if any(holds_non_finite(variables.get(name)) for name in self.used):
            return None  # These are held as text, of which `in` and type() would answer "false".
        try:
            return _from_cel(self._program.evaluate({name: _to_cel(value) for name, value in variables.items()}))
        except Exception:
            return None


class Condition(Expression):
    def holds(self, variables: Json) -> bool | None:
        """Evaluate the condition. None if it cannot be evaluated."""
        return result if isinstance(result := self.value(variables), bool) else None


@cache
def _environment() -> celpy.Environment:
    return celpy.Environment()


def _program(tree: Tree[Any], functions: dict[str, Any]) -> celpy.Runner:
    """Make a runner that threads can share.

    `Environment.program` returns its result by way of an attribute, which another thread can overwrite.
    """
    return celpy.InterpretedRunner(_environment(), tree, functions)


def _check_names(tree: Tree[Any]) -> None:
    """Refuse unknown names. A misspelt name would make the condition fail on every call."""
    known = {*VARIABLES, *base_functions, *_MACROS, "has", "dyn"}
    methods = list(tree.find_data("member_dot_arg"))
    for macro in (each for each in methods if each.children[1] in _MACROS):
        known.update(str(bound.children[0]) for bound in _first_argument(macro).find_data("ident"))
    used = [node.children[0] for kind in ("ident", "ident_arg") for node in tree.find_data(kind)]
    for name in [*used, *(method.children[1] for method in methods)]:
        if name not in known:
            raise ValueError(f"`{name}` is not known. The variables are {', '.join(VARIABLES)}")


def _check_patterns(tree: Tree[Any]) -> None:
    for method in tree.find_data("member_dot_arg"):
        if method.children[1] == "matches" and not any((argument := _first_argument(method)).find_data("ident")):
            try:
                re2.compile(_program(argument, _FUNCTIONS).evaluate({}), _QUIET)
            except (re2.error, CELEvalError, TypeError, ValueError, OverflowError, RecursionError):
                raise ValueError("the pattern in `matches` is not a valid RE2 regular expression") from None


def _first_argument(method: Any) -> Any:
    if len(method.children) < 3:
        raise ValueError(f"`{method.children[1]}` needs an argument")
    return method.children[2].children[0]


class _Exact(celtypes.DoubleType):
    digits: Decimal


def _to_cel(value: Any) -> Any:
    if isinstance(value, dict):
        return celtypes.MapType({celtypes.StringType(name): _to_cel(each) for name, each in value.items()})
    if isinstance(value, list):
        return celtypes.ListType([_to_cel(each) for each in value])
    if not _is_number(value):
        return json_to_cel(value)
    digits = _digits(value)
    if -(2**63) <= digits < 2**63 and digits == digits.to_integral_value():
        return celtypes.IntType(int(digits))
    number = _Exact(float(digits))
    number.digits = digits
    return number


def _from_cel(value: Any) -> Any:
    if isinstance(value, dict):
        return {str.__str__(name): _from_cel(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_from_cel, value))
    if _is_number(value):
        return Number(str(digits)) if (digits := _digits(value)).is_finite() else None
    if _is_bool(value):
        return bool(value)
    return None if value is None else str.__str__(value)  # Raises for what JSON has no form of.


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not _is_bool(value)


def _is_bool(value: Any) -> bool:
    return isinstance(value, bool | celtypes.BoolType)


def _digits(number: Any) -> Decimal:
    if isinstance(number, _Exact):
        return number.digits
    return Decimal(float.__repr__(number) if isinstance(number, float) else number)


def _comparing(name: str, compare: Callable[[Decimal, Decimal], bool]) -> Callable[[Any, Any], Any]:
    def apply(left: Any, right: Any) -> Any:
        if _is_number(left) and _is_number(right):
            return celtypes.BoolType(compare(_digits(left), _digits(right)))
        if left is not None and right is not None and any(test(left) != test(right) for test in (_is_number, _is_bool)):
            raise TypeError("values of different types are compared")
        return base_functions[name](left, right)

    return apply


def _mixing(name: str) -> Callable[[Any, Any], Any]:
    def apply(left: Any, right: Any) -> Any:
        if _is_number(left) and _is_number(right) and float in (*type(left).__mro__, *type(right).__mro__):
            left, right = celtypes.DoubleType(left), celtypes.DoubleType(right)
        return base_functions[name](left, right)

    return apply


def _in_decimals(name: str, calculate: Callable[[Decimal, Decimal], Decimal]) -> Callable[[Any, Any], Any]:
    """Make an operator work in decimals. CEL would make 99 / 100 nothing, and 0.1 * 3 a little over 0.3."""

    def apply(left: Any, right: Any) -> Any:
        if _is_number(left) and _is_number(right):
            return _to_cel(calculate(_digits(left), _digits(right)))
        return base_functions[name](left, right)

    return apply


def _within(item: Any, container: Any) -> Any:
    if _is_number(item) and isinstance(container, list) and all(map(_is_number, container)):
        return celtypes.BoolType(_digits(item) in map(_digits, container))
    return base_functions["_in_"](item, container)


_COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
_FUNCTIONS: dict[str, Any] = {
    **{f"_{sign}_": _comparing(f"_{sign}_", getattr(operator, name)) for sign, name in _COMPARISONS.items()},
    **{f"_{sign}_": _mixing(f"_{sign}_") for sign in "+-*/"},
    "_in_": _within,
    "contains": lambda text, part: celtypes.BoolType(str.__contains__(text, part)),
    "size": lambda value: celtypes.IntType(len(value)),
    "matches": lambda text, pattern: celtypes.BoolType(re2.search(pattern, text, _QUIET) is not None),
}
_ROUNDING = Context(prec=MAX_DIGITS // 2)
_ARITHMETIC = {"+": EXACT.add, "-": EXACT.subtract, "*": EXACT.multiply, "/": _ROUNDING.divide}
_IN_DECIMALS = _FUNCTIONS | {f"_{sign}_": _in_decimals(f"_{sign}_", each) for sign, each in _ARITHMETIC.items()}
