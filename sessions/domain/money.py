"""Amounts in US dollars."""

from decimal import Decimal

PLACES = 12
ZERO = Decimal(0)


def to_units(amount: Decimal) -> int:
    """Millionths of a millionth, as amounts are stored."""
    return round(Decimal(amount).scaleb(PLACES))


def dollars(units: int | Decimal) -> Decimal:
    return Decimal(units).scaleb(-PLACES)


def exact(amount: Decimal) -> str:
    """Every digit, with no exponent and no trailing zeros."""
    return f"{amount.normalize():f}"
