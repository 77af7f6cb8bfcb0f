"""Values as a report's reader sees them."""

from datetime import datetime, tzinfo
from decimal import Decimal

from dashboard.costs.amounts import as_price
from sessions.web.display import Costed


def timestamp(at: datetime | None, zone: tzinfo) -> str:
    """Write a time with its offset, since an hour can come twice in a day."""
    return at.astimezone(zone).isoformat(" ", "seconds").replace("+00:00", " UTC") if at else ""


def dollars(amount: Decimal) -> str:
    return f"−{as_price(-amount)}" if amount < 0 else as_price(amount)


def estimate(spend: Costed) -> str:
    if spend.cost_complete:
        return dollars(spend.total_cost)
    return f"at least {dollars(spend.total_cost)}" if spend.total_cost else "unknown"


def in_words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def lines(*parts: str | None) -> str:
    return "\n".join(filter(None, parts))
