"""Loading and saving the rows that one batch touches, in a fixed number of queries."""

from collections.abc import Iterable
from typing import TypeVar

from sessions.infrastructure import sql
from sessions.projections.models import Item, Merged, Session, Subagent, Task, Turn

Keyed = TypeVar("Keyed", Item, Subagent, Task, Turn)


def load(model: type[Keyed], session: Session, keys: Iterable[str]) -> dict[str, Keyed]:
    wanted = [] if session.is_empty else list(set(keys))
    return {row.key: row for row in sql.select(model, "session_id = %s AND key IN %s", session.pk, wanted)}


def save(model: type[sql.Row], rows: Iterable[sql.Row]) -> None:
    """Insert the new rows and overwrite the others. The caller holds the lock on their session's stream."""
    rows = list(rows)
    for row in rows:
        if isinstance(row, Merged) and "state" in vars(row):
            row.packed_state = row.state.pack()
    sql.update(model, [row for row in rows if row.pk is not None])
    sql.insert(model, [row for row in rows if row.pk is None])
