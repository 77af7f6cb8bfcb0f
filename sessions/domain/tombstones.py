"""What survives of a session's tasks when it is erased: ids, quantities, charges and container intervals."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from sessions.domain.exact_json import Json
from sessions.domain.facts import SessionErased, Stage
from sessions.domain.lazy_packing import structure
from sessions.domain.merging import merge
from sessions.domain.money import exact
from sessions.domain.records import Entry
from sessions.domain.rows import Erasure, Task
from sessions.domain.state import State
from sessions.domain.times import milliseconds_between

# Tombstones are kept for good, so a name here must never change its meaning.
_TASK_FIELDS = (
    *("requests", "containers", "container_shares", "extras", "unpriced"),
    *("key", "status", "verdict", "turn_count", "dated_at", "started_at", "ended_at", "seconds", "model", "tier"),
    *("cache_ttl", "input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens", "usage_complete", "checked"),
    *("subagents_added", "usage_by_model", "usage_by_subagent", "calls", "searches", "page_visits"),
    *("container_minutes", "key_name"),
)


def remains_of_task(task: Task, charges: Iterable[Any]) -> Json:
    fields = {name: getattr(task, name) for name in _TASK_FIELDS}
    return {name: value.isoformat() if isinstance(value, datetime) else value for name, value in fields.items()} | {
        "fees": [["Fee", amount] for _, amount in task.fees],
        "charges": [
            {"kind": each.kind, "meter": each.meter, "quantity": each.quantity, "amount": exact(each.amount)}
            for each in charges
        ],
    }


def restore(state: State, entry: Entry, erased: SessionErased) -> list[Task]:
    """Return its tasks, which are still to be priced."""
    session = state.session
    session.erased_at, session.erasure = entry.observed_at, Erasure(erased.reason, entry.origin.actor)
    session.facts, session.ranks = merge(session.facts, session.ranks, erased.facts, (Stage.FINAL, 0, 0, 0))
    session.first_seen = erased.first_seen or session.first_seen
    kept = ({name: task[name] for name in (*_TASK_FIELDS, "fees") if name in task} for task in erased.tasks)
    tasks = [state.tasks.add(structure(fields | {"erased": True}, Task)) for fields in kept]
    for task in tasks:
        # An end that equals the start may only have stood in for one that was not known.
        task.duration_ms = milliseconds_between(task.started_at, task.ended_at) or None
    return tasks
