"""Answer the domain's queries for a session's rows from the database."""

from typing import Any

from django.db import connection
from django.db.models import Model

from sessions.domain import rows
from sessions.domain.merging import ItemPart
from sessions.domain.state import Query, R, State
from sessions.infrastructure import sql
from sessions.projections.contents import read_parts
from sessions.projections.findings.models import Finding
from sessions.projections.models import Item, ModelChoice, Note, Session, Subagent, Task, Turn, as_row

MODELS: dict[type[rows.Row], type[Model]] = {
    rows.Turn: Turn,
    rows.Task: Task,
    rows.Subagent: Subagent,
    rows.Item: Item,
    rows.Note: Note,
    rows.Finding: Finding,
    rows.ModelChoice: ModelChoice,
}
_TURNS = Turn._meta.db_table


def load_state(session: Session) -> State:
    """The caller holds the session's lock."""
    return State(session.unpacked(rows.Session), None if session.is_empty else _Database(session.pk))


class _Database:
    def __init__(self, session_id: int) -> None:
        self.session_id = session_id

    def find(self, kind: type[R], query: Query) -> list[R]:
        return self._select(kind, query, "")

    def first(self, kind: type[R], query: Query, *, last: bool) -> R | None:
        key = 'key COLLATE "C"' if connection.vendor == "postgresql" else "key"  # The order in which Python has them.
        order = f"ORDER BY dated_at DESC, {key} DESC" if last else f"ORDER BY dated_at, {key}"
        return next(iter(self._select(kind, query, f"{order} LIMIT 1")), None)

    def item_parts(self, items: list[rows.Item]) -> dict[str, list[ItemPart]]:
        return {item.key: parts for item, parts in zip(items, read_parts(items), strict=True)}

    def _select(self, kind: type[R], query: Query, rest: str) -> list[R]:
        model, conditions, values = MODELS[kind], ["session_id = %s"], list[Any]([self.session_id])
        for name, allowed in query.among.items():
            if model is Item and name == "turn_key":
                conditions.append(f"turn_id IN (SELECT id FROM {_TURNS} WHERE session_id = %s AND key IN %s)")
                values.append(self.session_id)
            else:
                conditions.append(f"{name} IN %s" + (" AND call_id != ''" if name == "call_id" else ""))
            values.append(list(allowed))
        for name, excluded in query.excluding.items():
            if None in excluded:
                conditions.append(f"{name} IS NOT NULL")
            elif excluded:
                conditions.append(f"{name} NOT IN %s")
                values.append(list(excluded))
        for test, moment in ((">=", query.since), ("<", query.before)):
            if moment:
                conditions.append(f"{'at' if model is Note else 'dated_at'} {test} %s")
                values.append(moment)
        turn_key = f"(SELECT key FROM {_TURNS} WHERE id = turn_id)" if model is Item else "NULL"
        statement = f"SELECT {sql.columns_of(model)}, {turn_key} FROM {model._meta.db_table} WHERE "
        found = sql.fetch(f"{statement}{' AND '.join(conditions)} {rest}", *values)
        return [as_row(kind, {"turn_key": stored[-1] or ""} | sql.fields_in(model, stored)) for stored in found]
