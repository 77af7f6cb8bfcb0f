from collections.abc import Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from django.db import models

from sessions.domain.money import dollars, to_units

_HALF = 10**6
UNCONVERTED: Any = models.Field()
"""As an output field, it stops the ORM converting each value, which for many rows takes longer than the query."""

if TYPE_CHECKING:
    _Field = models.Field[Decimal, Decimal]
else:
    _Field = models.Field


class MoneyField(_Field):
    """Dollars as a Decimal, stored in millionths of a millionth, because SQLite would add decimals as floats."""

    def get_internal_type(self) -> str:
        return "BigIntegerField"

    def get_prep_value(self, value: Any) -> int | None:
        return None if value is None else to_units(value)

    def from_db_value(self, value: int | Decimal | None, *_: Any) -> Decimal | None:
        return None if value is None else dollars(value)


class _Coarse(models.Aggregate):
    template = f"SUM(%(expressions)s / {_HALF})"
    output_field = UNCONVERTED


class _Fine(_Coarse):
    template = f"SUM(%(expressions)s %%%% {_HALF})"


def money_sum(*columns: str) -> dict[str, Any]:
    """Aggregates for `summed`. Each column is added in two halves, as one would overflow at nine million dollars."""
    return {f"{name}_coarse": _Coarse(name) for name in columns} | {f"{name}_fine": _Fine(name) for name in columns}


def summed(row: Mapping[str, Any], column: str) -> Decimal:
    return dollars(int(row[f"{column}_coarse"] or 0) * _HALF + int(row[f"{column}_fine"] or 0))
