"""Whole numbers in one value, which is fetched far sooner than a row for each."""

import json
from array import array
from collections.abc import Iterable
from typing import Any, TypeAlias

from django.db.models import Aggregate, TextField

Run: TypeAlias = "array[int]"
"""Ascending."""


class Listed(Aggregate):
    """The values that are not null, with commas between."""

    function = "GROUP_CONCAT"
    output_field = TextField()

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        return self.as_sql(compiler, connection, template="STRING_AGG(%(expressions)s::text, ',')")


def run_of(numbers: Iterable[int | None]) -> Run:
    return array("q", sorted(each for each in numbers if each is not None))


def from_listed(listed: str | None) -> Run:
    return array("q", sorted(json.loads(f"[{listed or ''}]")))


def unpacked(packed: bytes) -> Run:
    """A rollup keeps a run as its bytes, so reading it is one copy however long it is."""
    return array("q", packed)
