"""Loading and saving the rows that one batch touches, in a fixed number of queries."""

from collections.abc import Iterable
from typing import TypeVar

from django.db import models

from sessions.tree.models import Item, Merged, Session, Subagent, Task, Turn

Row = TypeVar("Row", bound=models.Model)
Keyed = TypeVar("Keyed", Item, Subagent, Task, Turn)


def load(model: type[Keyed], session: Session, keys: Iterable[str]) -> dict[str, Keyed]:
    return {row.key: row for row in model.objects.filter(session=session, key__in=list(keys))}


def save(model: type[Row], rows: Iterable[Row]) -> None:
    """Insert the new rows and overwrite the others. The caller holds the lock on their session's stream."""
    rows = list(rows)
    for row in rows:
        if isinstance(row, Merged) and "state" in vars(row):
            row.packed_state = row.state.pack()
    columns = [field.name for field in model._meta.fields if not field.primary_key]
    new, known = [row for row in rows if row.pk is None], [row for row in rows if row.pk is not None]
    model._default_manager.bulk_create(new)
    model._default_manager.bulk_create(known, update_conflicts=True, unique_fields=["pk"], update_fields=columns)
