from collections.abc import Iterable

from sessions.domain.prices import Price, PriceBook
from sessions.infrastructure import sql
from sessions.projections.costs.models import Rate


def price_book(project_id: int, drafts: Iterable[Rate] = ()) -> PriceBook:
    """`drafts` are own prices that are not saved yet."""

    def own() -> list[Price]:
        return [rate.as_price() for rate in (*sql.select(Rate, "project_id = %s ORDER BY id", project_id), *drafts)]

    return PriceBook(_published, own)


def _published(subject: str) -> list[Price]:
    rates = sql.select(Rate, "project_id IS NULL AND subject = %s ORDER BY starts_on DESC", subject)
    return [rate.as_price() for rate in rates]
