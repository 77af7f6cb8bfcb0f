"""Amounts for the cost pages, where one that is not known must not read as zero."""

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
