"""Replace the rows of the calls and failures that a batch bears on."""

from collections.abc import Sequence

from sessions.domain.exact_json import Json
from sessions.domain.projection import Changes
from sessions.domain.rows import Task
from sessions.domain.state import State
from sessions.infrastructure import sql
from sessions.projections.calls.models import Call, Failure
from sessions.projections.daily.marking import mark_days_of_tasks, mark_stale

Outcomes = Sequence[tuple[State, Changes]]


def forget_calls(batch: Outcomes) -> None:
    """Before the states are saved, while only the rows that were there already have ids."""
    items, tasks, judged, redated = list[int](), list[int](), list[int](), list[Task]()
    for state, changes in batch:
        items += (*state.items.removed_ids(), *(item.id for item in changes.calls.items if item.id))
        tasks += state.tasks.removed_ids()
        judged += (id for key in changes.failed_turns if (id := state.tasks.saved.get(key, {}).get("id")))
        redated += (task for task in state.tasks.with_new("quarter_hour") if task.id)
    mark_days_of_tasks(f"id IN (SELECT task_id FROM {Call._meta.db_table} WHERE item_id IN %s)", items)
    sql.delete(Call, "item_id IN %s", items)
    _forget_failures("item_id IN %s", items)
    for model in (Call, Failure):
        sql.delete(model, "task_id IN %s", tasks)
    for task in redated:
        Failure.objects.filter(task=task.id).update(quarter_hour=task.quarter_hour)
    _forget_failures("item_id IS NULL AND task_id IN %s", judged)


def _forget_failures(where: str, ids: list[int]) -> None:
    mark_stale(sql.fetch(f"DELETE FROM {Failure._meta.db_table} WHERE {where} RETURNING project_id, quarter_hour", ids))


def add_calls(project_id: int, batch: Outcomes) -> None:
    """After the states are saved."""
    calls, failures = list[Json](), list[Json]()
    for state, changes in batch:
        for call in changes.calls.calls:
            place = _place(project_id, state, call.task, call.item.id)
            if call.is_of_a_tool:
                calls.append(place | {"tool": call.tool, "ending": call.ending.value, "duration_ms": call.duration_ms})
            failures += [place | call.failure._asdict()] if call.failure else []
        for key, failed in changes.failed_turns.items():
            if task := state.tasks.held.get(key):
                failures += (_place(project_id, state, task, None) | each._asdict() for each in failed)
    mark_stale((project_id, each["quarter_hour"]) for each in (*calls, *failures))
    sql.insert_fields(Call, calls)
    sql.insert_fields(Failure, failures)


def _place(project_id: int, state: State, task: Task, item_id: int | None) -> Json:
    repeated = {"quarter_hour": task.quarter_hour, "agent": state.session.agent}
    return {"project_id": project_id, "task_id": task.id, "item_id": item_id} | repeated
