"""Numbered pages of a list that is too long to count for each of them."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from django.core.paginator import Page, Paginator
from django.db.models import Model, QuerySet

from sessions.projections.search.finding import Leading

Row = TypeVar("Row", bound=Model)

LAST = "last"
_LONGEST_NUMBER = 9


class _PagesSoFar(Paginator):  # type: ignore[type-arg]
    def __init__(self, found: Leading, size: int) -> None:
        super().__init__(found.ids, size)
        self.more_than = 0 if found.is_all else (len(found.ids) - 1) // size * size
        """What to say in place of `count`, if the list was not read to its end."""


def long_page(leading: Callable[[int | None], Leading], rows: QuerySet[Row], asked: str | None, size: int) -> Page[Row]:
    """`leading` gives at least so many of the list's ids, or all for None. A page past the end is the last."""
    asked = asked if asked == LAST or (asked and asked.isdecimal()) else "1"
    number = None if asked == LAST or len(asked) > _LONGEST_NUMBER else max(int(asked), 1)
    pages = _PagesSoFar(leading(number and number * size + 1), size)
    page: Page[Any] = pages.get_page(number or pages.num_pages)
    page.object_list = rows_with(rows, list(page))
    return page


def rows_with(rows: QuerySet[Row], ids: Sequence[Any]) -> list[Row]:
    """In the order of the ids."""
    found = {row.pk: row for row in rows.filter(pk__in=ids).order_by()}
    return [found[id] for id in ids if id in found]
