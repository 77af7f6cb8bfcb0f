"""Plain SQL for the rows that every batch touches.

The ORM spends several times longer writing a query than the database does running it. Everything else uses the ORM.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, connections, models
from django.db.models.base import ModelState

Row = TypeVar("Row", bound=models.Model)
Column = tuple[str, Callable[[Any], Any] | None]
"""An attribute, and what turns its value into one that the database takes."""

# Both databases allow at least this many values in a statement.
MAX_VALUES = 30_000
LEAST_COPIED = 20
"""From this many rows, PostgreSQL's `COPY` is quicker than an insert, although it takes two statements."""
_json_encoder = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=vars)
_TAKEN_AS_THEY_ARE = (
    models.CharField,
    models.TextField,
    models.IntegerField,
    models.BooleanField,
    models.BinaryField,
    models.ForeignKey,
)


def new(model: type[Row], /, **fields: Any) -> Row:
    """As `model(**fields)`, without asking every field for its default each time."""
    constant, made = _defaults(model)
    row = model.__new__(model)
    vars(row).update(constant, _state=ModelState())
    for name, make in made:
        vars(row)[name] = make()
    for name, value in fields.items():
        setattr(row, name, value)
    return row


def lock(name: str, *, shared: bool = False) -> None:
    """Until the transaction ends. On SQLite a transaction holds the only write lock already."""
    if connection.vendor == "postgresql":
        fetch(f"SELECT pg_advisory_xact_lock{'_shared' * shared}(hashtextextended(%s, 0))", name)


def has_row_locks() -> bool:
    """Without them a transaction holds the only write lock, so nothing changes while it waits for another."""
    return bool(connection.features.has_select_for_update)


def select(model: type[Row], where: str, *values: Any) -> list[Row]:
    """`where` is the rest of the statement. A list stands for `(a, b, c)`, and if one is empty nothing matches."""
    found = fetch(f"SELECT {columns_of(model)} FROM {model._meta.db_table} WHERE {where}", *values)
    return [from_stored(model, stored) for stored in found]


def columns_of(model: type[Row]) -> str:
    return _reading(model)[1]


def fields_in(model: type[Row], stored: Sequence[Any]) -> dict[str, Any]:
    """From the start of a row that was selected with `columns_of`."""
    names, _, readers = _reading(model)
    fields = dict(zip(names, stored, strict=False))
    for name, read in readers:
        fields[name] = read(fields[name])
    return fields


def from_stored(model: type[Row], stored: Sequence[Any]) -> Row:
    return as_saved(model, fields_in(model, stored))


def as_saved(model: type[Row], fields: dict[str, Any]) -> Row:
    row = model.__new__(model)
    vars(row).update(fields, _state=ModelState())
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    return row


def delete(model: type[Row], where: str, *values: Any) -> None:
    """For rows that nothing refers to."""
    fetch(f"DELETE FROM {model._meta.db_table} WHERE {where}", *values)


def fetch(statement: str, *values: Any) -> list[tuple[Any, ...]]:
    """Rows as the database gives them. Values are as for `select`."""
    places, flat = [], list[Any]()
    for value in values:
        if isinstance(value, list):
            if not value:
                return []
            places.append(f"({','.join(['%s'] * len(value))})")
            flat += value
        else:
            places.append("%s")
            flat.append(connection.ops.adapt_datetimefield_value(value) if isinstance(value, datetime) else value)
    with connection.cursor() as cursor:
        cursor.execute(statement % tuple(places), flat)
        return list(cursor.fetchall()) if cursor.description else []


def insert(model: type[Row], rows: Sequence[Row]) -> None:
    """Related rows must have been saved before they were assigned."""
    for row, pk in zip(rows, insert_fields(model, list(map(vars, rows))), strict=True):
        row.pk, row._state.adding, row._state.db = pk, False, DEFAULT_DB_ALIAS


def insert_fields(model: type[Row], rows: Sequence[Mapping[str, Any]], *, if_new: bool = False) -> list[int]:
    """Return the new rows' ids. With `if_new`, a row that a unique constraint refuses is left out."""
    if len(rows) >= LEAST_COPIED and not if_new and connection.vendor == "postgresql":
        return _copy(model, rows)
    columns, ids = _columns(model, None), []
    names, one_row = ",".join(f'"{name}"' for name, _ in columns), f"({','.join(['%s'] * len(columns))})"
    for start in range(0, len(rows), step := MAX_VALUES // len(columns)):
        chunk = rows[start : start + step]
        statement = f"INSERT INTO {model._meta.db_table} ({names}) VALUES {','.join([one_row] * len(chunk))}"
        statement += " ON CONFLICT DO NOTHING" * if_new + " RETURNING id"
        with connection.cursor() as cursor:
            cursor.execute(statement, [value for row in chunk for value in _values(row, columns)])
            ids += sorted(pk for (pk,) in cursor.fetchall())
    return ids


def _copy(model: type[Row], rows: Sequence[Mapping[str, Any]]) -> list[int]:
    """`COPY` returns nothing, so the ids are drawn first."""
    table, columns = model._meta.db_table, _columns(model, None)
    draw = "SELECT nextval((SELECT pg_get_serial_sequence(%s, 'id')::regclass)) FROM generate_series(1, %s)"
    ids, names = sorted(id for (id,) in fetch(draw, table, len(rows))), ",".join(f'"{name}"' for name, _ in columns)
    statement = f"COPY {table} ({names},id) FROM STDIN"
    with connection.wrap_database_errors, connection.cursor() as cursor, cursor.copy(statement) as copy:
        for row, id in zip(rows, ids, strict=True):
            copy.write_row([*_values(row, columns), id])
    return ids


def update(model: type[Row], rows: Sequence[Row], only: tuple[str, ...] | None = None) -> None:
    update_fields(model, list(map(vars, rows)), only)


def update_fields(model: type[Row], rows: Sequence[Mapping[str, Any]], only: tuple[str, ...] | None = None) -> None:
    if rows:
        columns = _columns(model, only)
        assignments = ",".join(f'"{name}"=%s' for name, _ in columns)
        with connection.cursor() as cursor:
            statement = f"UPDATE {model._meta.db_table} SET {assignments} WHERE id=%s"
            cursor.executemany(statement, [[*_values(row, columns), row["id"]] for row in rows])


def _values(row: Mapping[str, Any], columns: list[Column]) -> list[Any]:
    return [row[name] if convert is None or row[name] is None else convert(row[name]) for name, convert in columns]


@cache
def _defaults(model: type[models.Model]) -> tuple[dict[str, Any], list[tuple[str, Callable[[], Any]]]]:
    fields = model._meta.fields
    made = [(field.attname, field.default) for field in fields if field.has_default() and callable(field.default)]
    return {field.attname: field.get_default() for field in fields}, made


@cache
def _reading(model: type[models.Model]) -> tuple[list[str], str, list[tuple[str, Callable[[Any], Any]]]]:
    """The attributes, their columns, and the ORM's own conversions for those that need one."""
    database, readers = connections[DEFAULT_DB_ALIAS], []
    for field in model._meta.fields:
        column = field.get_col(model._meta.db_table)
        for convert in (*database.ops.get_db_converters(column), *column.get_db_converters(database)):
            readers.append((field.attname, _applied_to(convert, column, database)))
    names = [field.attname for field in model._meta.fields]
    return names, ",".join(f'{model._meta.db_table}."{name}"' for name in names), readers


def _applied_to(convert: Callable[..., Any], *context: Any) -> Callable[[Any], Any]:
    return lambda value: None if value is None else convert(value, *context)


@cache
def _columns(model: type[models.Model], only: tuple[str, ...] | None) -> list[Column]:
    fields = [field for field in model._meta.fields if not field.primary_key and (only is None or field.name in only)]
    return [(field.attname, _converter(field)) for field in fields]


def _converter(field: "models.Field[Any, Any]") -> Callable[[Any], Any] | None:
    if isinstance(field, _TAKEN_AS_THEY_ARE):
        return None
    if isinstance(field, models.JSONField):
        return _as_json
    if isinstance(field, models.DateTimeField):
        return _as_sqlite_time if connection.vendor == "sqlite" else None
    return field.get_prep_value


def _as_json(value: Any) -> str:
    return "[]" if value == () else _json_encoder.encode(value)


def _as_sqlite_time(moment: datetime) -> str:
    """As Django writes it, without its checks."""
    return moment.astimezone(UTC).isoformat(" ").removesuffix("+00:00")
