"""JSON that keeps every digit: numbers with a fraction or an exponent are `Decimal`."""

import json
import math
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from typing import Any


class _Constant(float):
    """NaN or an infinity that was read, and is written back so that it costs no record. No approval accepts one."""


def loads(source: str | bytes) -> Any:
    return json.loads(source, parse_float=_decimal, parse_constant=_Constant)


def dumps(value: Any) -> str:
    if isinstance(value, Decimal):
        if not value.is_finite():
            raise ValueError("JSON numbers must be finite.")
        return str(value)
    if isinstance(value, Mapping):
        members = (f"{json.dumps(_key(key))}:{dumps(each)}" for key, each in value.items())
        return "{" + ",".join(members) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(dumps, value)) + "]"
    return json.dumps(value, allow_nan=isinstance(value, _Constant))


def with_floats(value: Any) -> Any:
    """Return the value as the SDK would give it to a handler."""
    if isinstance(value, dict):
        return {key: with_floats(each) for key, each in value.items()}
    if isinstance(value, list):
        return [with_floats(each) for each in value]
    if isinstance(value, Decimal | float):
        if not math.isfinite(value):
            raise ValueError("Numbers in function arguments must be finite.")
        return float(value)
    return value


def _decimal(text: str) -> Decimal:
    try:
        return Decimal(text)
    except InvalidOperation:  # An absurd exponent must fail its own call, and not the reading of the whole session.
        return Decimal("NaN")


def _key(key: object) -> str:
    return key if isinstance(key, str) else json.dumps(key)
