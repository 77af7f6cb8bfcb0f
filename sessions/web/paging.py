"""Cursors. One names the last row seen rather than a count of rows, so that new rows do not shift the pages."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

from django.core import signing
from django.db.models import Model, Q, QuerySet
from ninja import Field, Schema

from sessions.infrastructure.errors import Refused

Row = TypeVar("Row", bound=Model)
Rows = TypeVar("Rows", bound=QuerySet[Any])
Each = TypeVar("Each")


class Sliceable(Protocol[Each]):
    def __len__(self) -> int: ...
    def __getitem__(self, places: slice, /) -> list[Each]: ...


class Paging(Schema):
    limit: int = Field(100, ge=1, le=1000)
    cursor: str = ""

    def of_rows(self, rows: QuerySet[Row], order: Sequence[str]) -> tuple[list[Row], str | None]:
        """Return a page of rows, and the next cursor. `order` must tell every two rows apart."""
        return self.of_fetched(list(self.past_cursor(rows, order)[: self.limit + 1]), order)

    def of_fetched(self, page: list[Row], order: Sequence[str]) -> tuple[list[Row], str | None]:
        """From the rows past the cursor: one more than the limit, if there are so many."""
        return (page, None) if len(page) <= self.limit else (page[:-1], cursor_after(page[-2], order))

    def past_cursor(self, rows: Rows, order: Sequence[str]) -> Rows:
        if self.cursor:
            columns, after = [name.removeprefix("-") for name in order], Q()
            last = dict(zip(columns, self._read_cursor(_salt(rows.model, order)), strict=True))
            for index, (name, column) in enumerate(zip(order, columns, strict=True)):
                ties = {each: last[each] for each in columns[:index]}
                after |= Q(**ties, **{f"{column}__{'lt' if name.startswith('-') else 'gt'}": last[column]})
            # The first test follows from the second, and tells the database where in an index to start.
            rows = rows.filter(
                Q(**{f"{columns[0]}__{'lte' if order[0][0] == '-' else 'gte'}": last[columns[0]]}), after
            )
        return rows.order_by(*order)

    @property
    def end(self) -> int:
        """How many of a list are on this page or before it."""
        return int(self._read_cursor("list") if self.cursor else 0) + self.limit

    def of_list(self, rows: Sliceable[Each]) -> tuple[list[Each], str | None]:
        end = self.end
        return rows[end - self.limit : end], signing.dumps(end, salt="list") if end < len(rows) else None

    def _read_cursor(self, salt: str) -> Any:
        try:
            return signing.loads(self.cursor, salt=salt)
        except signing.BadSignature:
            raise Refused("The cursor is not one that this list gave, in this order.") from None


def cursor_after(row: Model, order: Sequence[str]) -> str:
    return signing.dumps([str(getattr(row, name.removeprefix("-"))) for name in order], salt=_salt(type(row), order))


def _salt(model: type[Model], order: Sequence[str]) -> str:
    return f"{model._meta.label} {order}"
