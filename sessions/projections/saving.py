"""Write what has changed in some sessions' states, in a number of statements that does not grow with them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from django.db.models import Model

from sessions.domain import exact_json, rows
from sessions.domain.exact_json import Json
from sessions.domain.lazy_packing import packer
from sessions.domain.lenient import label, printable, text
from sessions.domain.state import State, Table
from sessions.infrastructure import sql
from sessions.infrastructure.compression import compress
from sessions.projections.calls.models import Failure
from sessions.projections.costs.models import Charge, ContainerUse
from sessions.projections.daily.marking import mark_days_of_tasks, mark_stale, quarter_hours_of_findings
from sessions.projections.findings.models import SkillUse
from sessions.projections.loading import MODELS
from sessions.projections.models import Label, Merged, Session

Saving = Sequence[tuple[Session, State]]

_NOT_PROJECTED = ("id", "project", "stream", "key", "merge_fault")
_SESSION_FIELDS = tuple(field.name for field in Session._meta.fields if field.name not in _NOT_PROJECTED)
_PACKERS = {
    kind: packer(kind, leaving_out={field.name for field in model._meta.fields})
    for kind, model in (MODELS | {rows.Session: Session}).items()
    if issubclass(model, Merged)
}
_PARTS_OF_TASKS: dict[str, type[Model]] = {"charges": Charge, "skill_uses": SkillUse, "containers": ContainerUse}


def save_states(batch: Saving) -> None:
    """Each `Session` is brought up to date too. A state cannot be used again afterwards."""
    mark_stale((session.project_id, each) for session, state in batch for each in _changed_quarter_hours(state))
    mark_days_of_tasks("session_id IN %s", [each.pk for each, state in batch if _regroups_tasks(each, state)])
    _delete_parts_of_tasks(batch)
    _save(batch, lambda state: state.turns)
    _save(batch, lambda state: state.tasks)
    _save(batch, lambda state: state.subagents)
    _save(batch, lambda state: state.items)
    _save(batch, lambda state: state.notes)
    _save(batch, lambda state: state.findings)
    _save(batch, lambda state: state.model_choices)
    _add_parts_of_tasks(batch)
    _save_labels(batch)
    _rename_agents(batch)
    changed = [(session, state) for session, state in batch if vars(state.session) != state.saved_session]
    for session, state in changed:
        fields = _fields(state.session)
        vars(session).update({name: fields[name] for name in _SESSION_FIELDS}, row=state.session)
    sql.update(Session, [session for session, _ in changed], _SESSION_FIELDS)


def item_fields(item: rows.Item, state: State) -> Json:
    turn = state.turns.held.get(item.turn_key)  # An item that has changed turns has had the new one fetched.
    return vars(item) | {"turn_id": turn.id} if turn else vars(item)


def _save(batch: Saving, table_of: Callable[[State], Table[Any]]) -> None:
    model, changed = MODELS[table_of(batch[0][1]).kind], []
    for session, state in batch:
        owner = {"session_id": session.pk, "project_id": session.project_id, "agent": state.session.agent}
        for row in table_of(state).changed():
            changed.append((row, owner | (item_fields(row, state) if isinstance(row, rows.Item) else _fields(row))))
    sql.delete(model, "id IN %s", [id for _, state in batch for id in table_of(state).removed_ids()])
    sql.update_fields(model, [fields for row, fields in changed if row.id])
    new = [(row, fields) for row, fields in changed if not row.id]
    for (row, _), id in zip(new, sql.insert_fields(model, [fields for _, fields in new]), strict=True):
        row.id = id


def _fields(row: rows.Row) -> Json:
    pack = _PACKERS.get(type(row))
    return vars(row) | {"packed_state": compress(exact_json.dumps(pack(row)).encode())} if pack else vars(row)


def _delete_parts_of_tasks(batch: Saving) -> None:
    for name, model in _PARTS_OF_TASKS.items():
        ids = [id for _, state in batch for id in state.tasks.removed_ids()]
        for _, state in batch:
            ids += (task.id for task in state.tasks.with_new(name) if task.id)
        sql.delete(model, "task_id IN %s", ids)


def _add_parts_of_tasks(batch: Saving) -> None:
    for name, model in _PARTS_OF_TASKS.items():
        parts = [
            {"task_id": task.id} | ({"key": part} if isinstance(part, str) else part._asdict())
            for _, state in batch
            for task in state.tasks.with_new(name)
            for part in getattr(task, name) or ()
        ]
        sql.insert_fields(model, parts)


def _changed_quarter_hours(state: State) -> Iterator[int]:
    """Where each task or finding that changed was, and where it is."""
    yield from quarter_hours_of_findings(state)
    saved, changed = state.tasks.saved, {task.identity: task for task in state.tasks.changed()}
    yield from (task.quarter_hour for task in changed.values())
    yield from (was["quarter_hour"] for key, was in saved.items() if key in changed or key not in state.tasks.held)


def _regroups_tasks(session: Session, state: State) -> bool:
    """Whether it has changed in something that rollups know its saved tasks by."""
    old, new = state.saved_session, state.session
    before = old["agent"], old["environment_type"], old["facts"].metadata
    return not session.is_empty and before != (new.agent, new.environment_type, new.facts.metadata)


def _rename_agents(batch: Saving) -> None:
    """Of the tasks and failures that were not saved just now."""
    for session, state in batch:
        if state.session.agent != state.saved_session["agent"] and not session.is_empty:
            session.tasks.update(agent=state.session.agent)
            Failure.objects.filter(task__session=session).update(agent=state.session.agent)


def _save_labels(batch: Saving) -> None:
    old = {session.pk: state.saved_session["facts"].metadata for session, state in batch}
    new = {session.pk: state.session.facts.metadata for session, state in batch}
    changed = [pk for pk in new if new[pk] != old[pk]]
    sql.delete(Label, "session_id IN %s", [pk for pk in changed if old[pk]])
    labels = [
        {"session_id": pk, "name": name, "value": printable(text(value) or exact_json.dumps(value))[:512]}
        for pk in changed
        # Two long names can be cut to the same, and a task must be in one group only.
        for name, value in {label(key): each for key, each in (new[pk] or {}).items()}.items()
    ]
    sql.insert_fields(Label, labels)
