"""Amounts for the cost pages, where one that is not known must not read as zero."""

from collections.abc import Iterable
from decimal import ROUND_HALF_UP, Decimal

from sessions.domain.money import exact
from sessions.web.display import Costed

CENT = Decimal("0.01")


def known(amount: Decimal, spend: Costed) -> Decimal | None:
    """A part or the whole of a cost. Nothing, in a cost that is incomplete, is not known to be nothing."""
    return amount if amount or spend.cost_complete else None


def to_the_cent(amount: Decimal) -> Decimal:
    return amount.quantize(CENT, ROUND_HALF_UP)


def as_price(usd: Decimal) -> str:
    """Every digit, and cents at least."""
    return f"${usd:,.2f}" if usd == to_the_cent(usd) else f"${exact(usd)}"


def as_prices(column: Iterable[Decimal | None]) -> list[str]:
    """Each with as many places as the most exact of them."""
    prices = list(column)
    places = max([2, *(len(exact(usd).partition(".")[2]) for usd in prices if usd)])
    return ["–" if usd is None else f"${usd:,.{places}f}" for usd in prices]
