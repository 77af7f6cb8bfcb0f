from collections.abc import Iterable

from sessions.domain.prices import Price, PriceBook
from sessions.infrastructure import sql
from sessions.projections.costs.models import Rate


def price_book(project_id: int, drafts: Iterable[Rate] = ()) -> PriceBook:
    """`drafts` are own prices that are not saved yet."""
    return PriceBook(_published, lambda: [*_own(project_id), *(rate.as_price() for rate in drafts)])


def held_price_book(project_id: int) -> PriceBook:
    """For pricing new work, which a change of prices could not yet see to reprice."""
    return PriceBook(_published, lambda: hold_own_prices(project_id))


def hold_own_prices(project_id: int) -> list[Price]:
    """Return them, and have any change wait until this transaction ends."""
    lock_prices(project_id, shared=True)
    return _own(project_id)


def lock_prices(project_id: int, *, shared: bool = False) -> None:
    sql.lock(f"prices {project_id}", shared=shared)


def _own(project_id: int) -> list[Price]:
    return [rate.as_price() for rate in sql.select(Rate, "project_id = %s ORDER BY id", project_id)]


def _published(subject: str) -> list[Price]:
    rates = sql.select(Rate, "project_id IS NULL AND subject = %s ORDER BY starts_on DESC", subject)
    return [rate.as_price() for rate in rates]
