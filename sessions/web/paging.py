"""Cursors. One names the last row seen rather than a count of rows, so that new rows do not shift the pages."""

from collections.abc import Sequence
from typing import Any, TypeVar

from django.core import signing
from django.db.models import Model, Q, QuerySet
from ninja import Field, Schema

from sessions.infrastructure.errors import Refused

Row = TypeVar("Row", bound=Model)
Each = TypeVar("Each")


class Paging(Schema):
    limit: int = Field(100, ge=1, le=1000)
    cursor: str = ""

    def of_rows(self, rows: QuerySet[Row], order: Sequence[str]) -> tuple[list[Row], str | None]:
        """`order` must tell every two rows apart."""
        columns, salt = [name.removeprefix("-") for name in order], f"{rows.model._meta.label} {order}"
        if self.cursor:
            last, after = dict(zip(columns, self._read_cursor(salt), strict=True)), Q()
            for index, (name, column) in enumerate(zip(order, columns, strict=True)):
                ties = {each: last[each] for each in columns[:index]}
                after |= Q(**ties, **{f"{column}__{'lt' if name.startswith('-') else 'gt'}": last[column]})
            rows = rows.filter(after)
        page = list(rows.order_by(*order)[: self.limit + 1])
        if len(page) <= self.limit:
            return page, None
        return page[:-1], signing.dumps([str(getattr(page[-2], column)) for column in columns], salt=salt)

    def of_list(self, rows: list[Each]) -> tuple[list[Each], str | None]:
        start = self._read_cursor("list") if self.cursor else 0
        end = start + self.limit
        return rows[start:end], signing.dumps(end, salt="list") if end < len(rows) else None

    def _read_cursor(self, salt: str) -> Any:
        try:
            return signing.loads(self.cursor, salt=salt)
        except signing.BadSignature:
            raise Refused("The cursor is not one that this list gave, in this order.") from None
