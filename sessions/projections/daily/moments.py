"""Sums over sessions, of each one's counts and of their squares. The intervals of a comparison are made from them."""

from collections.abc import Sequence
from typing import Any

from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import BigIntegerField, Count, F, FloatField, Q, QuerySet, Sum
from django.db.models.functions import Cast
from django.db.models.lookups import GreaterThan

from sessions.domain.exact_json import Json
from sessions.domain.rows import Verdict
from sessions.projections.models import Task

COUNTS = ("tasks", "ended", "timed", "priced")
MOMENTS = {
    "weight": "1",
    **{name: name for name in ("counted", "subsecond", "cost", *COUNTS)},
    **{f"{name}_squared": f"{name} * {name}" for name in ("cost", *COUNTS)},
    "cost_by_priced": "cost * priced",
}
_ENDED = ~Q(verdict=Verdict.UNFINISHED)
_PRICED = _ENDED & Q(cost_complete=True)
_OF_A_SESSION = {  # They count a column of the index, which on PostgreSQL the id is not.
    "tasks": Count("session"),
    "ended": Count("session", filter=_ENDED),
    "counted": Count("input_tokens"),
    "timed": Count("duration_ms"),
    "subsecond": Count("session", filter=Q(GreaterThan(F("duration_ms") % 1000, 0))),
    "priced": Count("session", filter=_PRICED),
    "cost": Sum(Cast(Cast("total_cost", BigIntegerField()), FloatField()), filter=_PRICED),
}


def moments(tasks: QuerySet[Task], by: Sequence[str] = (), **apart: Any) -> list[Json]:
    """A row for each set of values in `by`. Tasks that differ in those, or in `apart`, count as different sessions."""
    by_session = tasks.filter(turn_count__gt=0).values("session", *by, **apart).annotate(**_OF_A_SESSION)
    try:
        inner, values = by_session.query.sql_with_params()
    except EmptyResultSet:
        return []
    columns = ", ".join([*by, *(f"SUM({each})" for each in MOMENTS.values())])
    grouping = f"GROUP BY {', '.join(by)}" if by else ""
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {columns} FROM ({inner}) AS by_session {grouping}", values)
        rows = [dict(zip([*by, *MOMENTS], row, strict=True)) for row in cursor.fetchall()]
    return [row | {name: _plain(row[name]) for name in MOMENTS} for row in rows if row["weight"]]


def _plain(total: Any) -> float:
    """PostgreSQL adds whole numbers up as decimals."""
    return total if isinstance(total, float) else int(total or 0)
