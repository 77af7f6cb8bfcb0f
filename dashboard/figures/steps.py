"""Group rows by days, or by runs of days, in the database."""

from collections.abc import Sequence
from typing import Any

from django.db.models import F, Func, IntegerField


class StepNumber(Func):
    """Of the step that a row is in, given each one's first quarter hour. Days differ in length, so it must search."""

    output_field = IntegerField()

    def __init__(self, starts: Sequence[int]) -> None:
        super().__init__(F("quarter_hour"))
        self.starts = tuple(starts)

    def as_sql(self, compiler: Any, connection: Any, *_: Any, **__: Any) -> Any:
        column, values = compiler.compile(self.source_expressions[0])
        return f"CAST({self._search(column, 0, len(self.starts))} AS integer)", values

    def _search(self, column: str, low: int, high: int) -> str:
        if high - low < 2:
            return str(low)
        middle = (low + high) // 2
        earlier, later = self._search(column, low, middle), self._search(column, middle, high)
        return f"CASE WHEN {column} < {self.starts[middle]:d} THEN {earlier} ELSE {later} END"
