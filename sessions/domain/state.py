"""The state that a projection starts from. A long session is never read whole: rows are fetched when asked for."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, Protocol, TypeVar

from sessions.domain.merging import ItemPart
from sessions.domain.rows import Finding, Item, ModelChoice, Note, Row, Session, Subagent, Task, Turn

R = TypeVar("R", bound=Row)
Values = Mapping[str, Collection[Any]]


@dataclass(frozen=True)
class Query:
    among: Values = field(default_factory=dict)
    """For each of these fields, the values that it may have."""
    excluding: Values = field(default_factory=dict)
    since: datetime | None = None
    before: datetime | None = None
    """Both bound `dated_at`."""

    def matches(self, row: Any) -> bool:
        return (
            all(getattr(row, name) in values for name, values in self.among.items())
            and not any(getattr(row, name) in values for name, values in self.excluding.items())
            and (self.since is None or row.dated_at >= self.since)
            and (self.before is None or row.dated_at < self.before)
        )


class Storage(Protocol):
    """Where a session's saved rows are read from."""

    def find(self, kind: type[R], query: Query) -> list[R]: ...

    def first(self, kind: type[R], query: Query, *, last: bool) -> R | None:
        """By `dated_at`, then by key."""

    def item_parts(self, items: list[Item]) -> dict[str, list[ItemPart]]: ...


class Table(Generic[R]):
    """One kind of a session's rows, as they are now. Without a storage, it holds them all."""

    def __init__(self, kind: type[R], storage: Storage | None, *, is_small: bool = False) -> None:
        self.kind, self._storage, self._is_small = kind, storage, is_small
        self.held: dict[str, R] = {}
        self.saved: dict[str, dict[str, Any]] = {}
        """The fields of each row that was fetched, as they were then."""
        self._fetched_keys: set[str] = set()

    def with_keys(self, keys: Collection[str]) -> dict[str, R]:
        """By identity."""
        if missing := set(keys) - self._fetched_keys:
            self._fetch(Query({"key": missing}))
            self._fetched_keys |= missing
        if self.kind.identity is Row.identity:
            return {key: self.held[key] for key in keys if key in self.held}
        return {identity: row for identity, row in self.held.items() if row.key in keys}

    def find(self, query: Query) -> list[R]:
        if all(query.among.values()):
            self._fetch(query)
        return list(filter(query.matches, self.held.values()))

    def where(self, **among: Collection[Any]) -> list[R]:
        return self.find(Query({name: set(values) for name, values in among.items()}))

    def all(self) -> list[R]:
        self._fetch(None)
        return list(self.held.values())

    def first(self, query: Query, *, last: bool = False) -> R | None:
        if self._is_small:
            self._fetch(None)
        elif self._storage:
            unseen = {**query.excluding, "id": [fields["id"] for fields in self.saved.values()]}
            row = self._storage.first(self.kind, Query(query.among, unseen, query.since, query.before), last=last)
            self._hold([row] if row else [])
        found: list[Any] = list(filter(query.matches, self.held.values()))
        return (max if last else min)(found, key=lambda row: (row.dated_at, row.key), default=None)

    def add(self, row: R) -> R:
        """It replaces any fetched row that has its identity."""
        row.id = self.saved.get(row.identity, {}).get("id")
        self.held[row.identity] = row
        return row

    def remove(self, row: R) -> None:
        del self.held[row.identity]

    def changed(self) -> Iterator[R]:
        """With the new ones, which have no id."""
        return (row for identity, row in self.held.items() if vars(row) != self.saved.get(identity))

    def with_new(self, name: str) -> Iterator[R]:
        """The rows in which this field has changed."""
        return (row for key, row in self.held.items() if getattr(row, name) != self.saved.get(key, {}).get(name))

    def removed_ids(self) -> list[int]:
        return [fields["id"] for identity, fields in self.saved.items() if identity not in self.held]

    def _fetch(self, query: Query | None) -> None:
        if self._storage:
            query = None if self._is_small else query
            self._hold(self._storage.find(self.kind, query or Query()))
            self._storage = self._storage if query else None

    def _hold(self, rows: list[R]) -> None:
        for row in rows:
            if row.identity not in self.saved and row.identity not in self.held:
                self.held[row.identity], self.saved[row.identity] = row, dict(vars(row))


SMALL_SESSION_ITEMS, SMALL_SESSION_TASKS = 200, 5
"""Up to these, reading all of a table once is quicker than several queries."""


class State:
    def __init__(self, session: Session, storage: Storage | None = None) -> None:
        self.session, self.saved_session, self._storage = session, dict(vars(session)), storage
        is_small = session.item_count <= SMALL_SESSION_ITEMS and session.task_count <= SMALL_SESSION_TASKS
        self.tasks = Table(Task, storage, is_small=is_small)
        self.turns = Table(Turn, storage, is_small=is_small)
        self.subagents = Table(Subagent, storage)
        self.items = Table(Item, storage)
        self.notes = Table(Note, storage)
        self.findings = Table(Finding, storage, is_small=True)
        self.model_choices = Table(ModelChoice, storage)
        self.parts: dict[str, list[ItemPart]] = {}
        """By item, of those that have been read or merged."""

    def read_parts(self, items: list[Item]) -> None:
        if self._storage and (unread := [item for item in items if item.key not in self.parts]):
            self.parts |= self._storage.item_parts(unread)

    def notes_of(self, *kinds: str, **among: Collection[Any]) -> list[Note]:
        """Oldest first."""
        found = self.notes.where(kind=set(kinds) & set(self.session.note_kinds), **among)
        return sorted(found, key=lambda note: (note.at, note.key))


WITH_TURNS = Query(excluding={"turn_count": [0]})
