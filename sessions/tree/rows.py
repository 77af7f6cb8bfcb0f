"""Loading and saving the rows that one batch touches, in a fixed number of queries.

Saving is plain SQL, because the ORM spends longer preparing each value than the database does storing it.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, connections, models

from sessions.tree.models import Item, Merged, Session, Subagent, Task, Turn

Row = TypeVar("Row", bound=models.Model)
Keyed = TypeVar("Keyed", Item, Subagent, Task, Turn)
Column = tuple[str, Callable[[Any], Any] | None]
"""An attribute, and what turns its value into one that the database takes."""

# Both databases allow at least this many values in a statement.
_MOST_VALUES = 30_000
_TAKEN_AS_THEY_ARE = (
    models.CharField,
    models.TextField,
    models.IntegerField,
    models.BooleanField,
    models.BinaryField,
    models.ForeignKey,
)


def load(model: type[Keyed], session: Session, keys: Iterable[str]) -> dict[str, Keyed]:
    wanted = [] if session.is_empty else list(keys)
    return {row.key: row for row in model.objects.filter(session=session, key__in=wanted)} if wanted else {}


def save(model: type[Row], rows: Iterable[Row]) -> None:
    """Insert the new rows and overwrite the others. The caller holds the lock on their session's stream."""
    rows = list(rows)
    for row in rows:
        if isinstance(row, Merged) and "state" in vars(row):
            row.packed_state = row.state.pack()
    update(model, [row for row in rows if row.pk is not None])
    insert(model, [row for row in rows if row.pk is None])


def insert(model: type[Row], rows: Sequence[Row]) -> None:
    """Related rows must have been saved before they were assigned."""
    columns = _columns(model, None)
    names, one_row = ",".join(f'"{name}"' for name, _ in columns), f"({','.join(['%s'] * len(columns))})"
    for start in range(0, len(rows), step := _MOST_VALUES // len(columns)):
        chunk = rows[start : start + step]
        statement = (
            f"INSERT INTO {model._meta.db_table} ({names}) VALUES {','.join([one_row] * len(chunk))} RETURNING id"
        )
        with connection.cursor() as cursor:
            cursor.execute(statement, [value for row in chunk for value in _values(row, columns)])
            for row, (pk,) in zip(chunk, sorted(cursor.fetchall()), strict=True):
                row.pk, row._state.adding, row._state.db = pk, False, DEFAULT_DB_ALIAS


def update(model: type[Row], rows: Sequence[Row], only: tuple[str, ...] | None = None) -> None:
    if rows:
        columns = _columns(model, only)
        assignments = ",".join(f'"{name}"=%s' for name, _ in columns)
        with connection.cursor() as cursor:
            statement = f"UPDATE {model._meta.db_table} SET {assignments} WHERE id=%s"
            cursor.executemany(statement, [[*_values(row, columns), row.pk] for row in rows])


def _values(row: models.Model, columns: list[Column]) -> list[Any]:
    held = vars(row)
    return [held[name] if convert is None or held[name] is None else convert(held[name]) for name, convert in columns]


@cache
def _columns(model: type[models.Model], only: tuple[str, ...] | None) -> list[Column]:
    fields = [field for field in model._meta.fields if not field.primary_key and (only is None or field.name in only)]
    return [(field.attname, _converter(field)) for field in fields]


def _converter(field: "models.Field[Any, Any]") -> Callable[[Any], Any] | None:
    if isinstance(field, _TAKEN_AS_THEY_ARE):
        return None
    if isinstance(field, models.JSONField):
        return json.dumps
    if isinstance(field, models.DateTimeField):
        return connections[DEFAULT_DB_ALIAS].ops.adapt_datetimefield_value
    return field.get_prep_value
