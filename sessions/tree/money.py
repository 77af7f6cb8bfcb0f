from decimal import Decimal
from typing import TYPE_CHECKING, Any

from django.db import models

PLACES = 12
ZERO = Decimal(0)

if TYPE_CHECKING:
    _Field = models.Field[Decimal, Decimal]
else:
    _Field = models.Field


class MoneyField(_Field):
    """Dollars as a Decimal, stored in millionths of a millionth, because SQLite would add decimals as floats."""

    def get_internal_type(self) -> str:
        return "BigIntegerField"

    def get_prep_value(self, value: Any) -> int | None:
        return None if value is None else round(Decimal(value).scaleb(PLACES))

    def from_db_value(self, value: int | Decimal | None, *_: Any) -> Decimal | None:
        return None if value is None else Decimal(value).scaleb(-PLACES)


def exact(amount: Decimal) -> str:
    """Every digit, with no exponent and no trailing zeros."""
    return f"{amount.normalize():f}"
