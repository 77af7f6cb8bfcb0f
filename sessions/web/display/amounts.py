"""Money, counts and sizes as a reader sees them."""

from collections.abc import Iterable
from decimal import ROUND_HALF_UP, Decimal
from operator import attrgetter
from typing import Any, Protocol

from django.template.defaultfilters import filesizeformat

from sessions.domain.lenient import whole_number
from sessions.domain.money import exact

_SMALLEST_SHOWN = Decimal("0.0001")


class Costed(Protocol):
    @property
    def total_cost(self) -> Decimal: ...
    @property
    def cost_complete(self) -> bool: ...


def usd(amount: Decimal, places: int | None = None) -> str:
    """Write an amount in dollars. An amount in a column is given the `places` of the whole column."""
    if amount < 0:
        return f"−{usd(-amount, places)}"
    if 0 < amount < _SMALLEST_SHOWN:
        return f"<${_SMALLEST_SHOWN}"
    return f"${Decimal(amount).quantize(Decimal(1).scaleb(-(places or places_for([amount]))), ROUND_HALF_UP):,}"


def places_for(amounts: Iterable[Decimal]) -> int:
    """Return the decimal places to show.

    Cents from a dollar up. Smaller amounts keep enough places to be told apart.
    """
    small = (max(abs(each), _SMALLEST_SHOWN) for each in amounts if 0 < abs(each) < 1)
    digits = (exact(each.quantize(_SMALLEST_SHOWN, ROUND_HALF_UP)).partition(".")[2] for each in small)
    return max([2, *map(len, digits)])


def places_of(rows: Iterable[Any], amount: str = "total_cost") -> int:
    """Return the decimal places for the column that shows this attribute of each row."""
    return places_for(map(attrgetter(amount), rows))


def cost(spend: Costed, places: int | None = None) -> str:
    if spend.cost_complete:
        return usd(spend.total_cost, places)
    return f"at least {usd(spend.total_cost, places)}" if spend.total_cost else "unknown"


def unlabelled_cost(spend: Costed, places: int | None = None) -> str:
    """Write a cost for a place with no heading to say what it is that is unknown."""
    return cost(spend, places).replace("unknown", "cost unknown")


def compact(count: int | None) -> str:
    if not isinstance(count, int):
        return "unknown"
    return f"{count / 10**6:.1f}M" if count >= 999_500 else f"{count / 1000:.0f}k" if count >= 10_000 else f"{count:,}"


def file_size(stated: Any) -> str:
    size = whole_number(stated, below=2**63)
    return "unknown" if size is None else filesizeformat(size)


def cents(count: int | None) -> str:
    return "unknown" if count is None else usd(Decimal(count) / 100)
