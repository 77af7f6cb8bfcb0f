"""JSON that keeps every digit, NUL and lone surrogate of its input."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from functools import reduce
from operator import getitem
from typing import Any, NoReturn

import msgspec

from sessions.domain.limits import NESTING

Json = dict[str, Any]

_MARKS = {name: f"[number {name}]" for name in ("NaN", "Infinity", "-Infinity")}
NON_FINITE = tuple(_MARKS.values())
"""Python writes these numbers, and JSON has none of them. As text they can be stored, and nothing counts them."""


class Number(Decimal):
    """A JSON number with a fraction or an exponent, which remembers how it was written."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> "Number":
        try:
            number = super().__new__(cls, text)
        except InvalidOperation:
            raise ValueError("a number's exponent is out of range") from None
        number.text = text
        return number

    def __reduce__(self) -> tuple[type["Number"], tuple[str]]:
        return Number, (self.text,)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


_strict = json.JSONDecoder(parse_float=Number, parse_constant=_refuse_constant)
capture_decoder = json.JSONDecoder(parse_float=Number, parse_constant=_MARKS.__getitem__)
"""For what is only recorded. What may be released to run is read strictly, as a mark would change it."""
_compact = json.JSONEncoder(separators=(",", ":"), check_circular=False)
quick_loads = msgspec.json.Decoder(float_hook=Number).decode
"""Several times as fast as the decoders above. It gives the same value or raises, as it does for a lone surrogate."""


def _as_written(value: Any) -> msgspec.Raw:
    if not isinstance(value, Number):
        raise TypeError(f"{type(value).__name__} is not JSON")
    return msgspec.Raw(value.text)


_quick_dumps = msgspec.json.Encoder(enc_hook=_as_written).encode


def loads(text: str | bytes) -> Any:
    try:
        return quick_loads(text)
    except ValueError:
        return _strict.decode(text if isinstance(text, str) else text.decode())


def dumps(value: Any) -> str:
    """One line of printable ASCII."""
    try:
        # The quick encoder leaves other characters unescaped.
        if (written := _quick_dumps(value)).isascii() and b"\x7f" not in written:
            return written.decode()
    except (TypeError, ValueError):
        pass
    try:
        return _compact.encode(value)
    except TypeError:  # That one cannot write a Number. Most records hold none.
        return _write(value, indent=None)


def pretty(value: Any) -> str:
    """Indented, with other scripts left readable."""
    return _write(value, indent="\n")


def line(value: Any) -> str:
    """Exact digits on one line, with other scripts left readable."""
    return re.sub(r"(,?)\n *", lambda found: found[1] and ", ", pretty(value))


def canonical(value: Any) -> str:
    """The same text for equal values: key order does not matter, and 3.0 is 3."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(key)}:{canonical(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(canonical, value)) + "]"
    if isinstance(value, int | Decimal) and not isinstance(value, bool):
        # Decimal.normalize() would round to the context's 28 digits.
        sign, digits, exponent = Decimal(value).as_tuple()
        significant = "".join(map(str, digits)).rstrip("0")
        return f"{'-' * sign}{significant}e{int(exponent) + len(digits) - len(significant)}" if significant else "0"
    return _compact.encode(value)


def parsed(value: Any, decoder: json.JSONDecoder = _strict) -> Any:
    """The object or array in a string of JSON. Anything else is returned as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[")):
        return value
    try:
        decoded = decoder.decode(value)
    except (ValueError, RecursionError):
        return value
    return decoded if depth(decoded) <= NESTING else value


def holds_non_finite(value: Any) -> bool:
    """Whether a value, or the JSON in a string, has NaN or an infinity anywhere in it."""
    return any(leaf in NON_FINITE for leaf in leaves(parsed(value, capture_decoder)))


def comparable(value: Any) -> str:
    """Like `canonical`, and ten times as fast. Nothing that outlives a rebuild may depend on its spelling."""
    return _sorted.encode(value)


def _comparable_number(number: Decimal) -> Any:
    is_whole = number.adjusted() < 100 and number == number.to_integral_value()
    return int(number) if is_whole else {"\0number": canonical(number)}


_sorted = json.JSONEncoder(separators=(",", ":"), check_circular=False, sort_keys=True, default=_comparable_number)


def value_at(body: Json, path: tuple[str, ...]) -> Any:
    return reduce(getitem, path, body)


def with_value(body: Json, path: tuple[str, ...], value: Any) -> Json:
    """A copy. Only the objects along the path are copied."""
    return body | {path[0]: with_value(body[path[0]], path[1:], value) if path[1:] else value}


def depth(value: Any) -> int:
    levels, level = 0, [value]
    while level := [each for each in level if isinstance(each, dict | list)]:
        levels += 1
        level = [child for each in level for child in (each.values() if isinstance(each, dict) else each)]
    return levels


def leaves(value: Any) -> Iterator[str]:
    """Every string and number in a value, as text."""
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from leaves(child)
    elif value is not None:
        yield value if isinstance(value, str) else dumps(value)


def _write(value: Any, indent: str | None) -> str:
    if isinstance(value, Number):
        return value.text
    if not value or not isinstance(value, dict | list | tuple):
        return json.dumps(value, ensure_ascii=indent is None)
    inner = indent and indent + "  "
    if isinstance(value, dict):
        colon = ": " if indent else ":"
        brackets, parts = "{}", [_write(key, inner) + colon + _write(each, inner) for key, each in value.items()]
    else:
        brackets, parts = "[]", [_write(each, inner) for each in value]
    return brackets[0] + (inner or "") + f",{inner or ''}".join(parts) + (indent or "") + brackets[1]
