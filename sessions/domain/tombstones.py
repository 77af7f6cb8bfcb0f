"""What survives a session's erasure: ids, quantities, charges, container intervals, and who decided what."""

from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from typing import Any

from sessions.domain.exact_json import Json
from sessions.domain.facts import Stage
from sessions.domain.lenient import mapping
from sessions.formats.actions import without_content
from sessions.formats.envelopes import Record
from sessions.log.models import Channel
from sessions.log.segments import Entry, Origin
from sessions.projections.models import Session, Task
from sessions.projections.money import exact

# Tombstones are kept for good, so a name here must never change its meaning.
_TASK_FIELDS = (
    *("requests", "containers", "container_shares"),
    *("key", "status", "verdict", "turn_count", "dated_at", "started_at", "ended_at", "seconds", "model", "tier"),
    *("cache_ttl", "input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens", "usage_complete", "checked"),
    *(
        "subagents_added",
        "usage_by_model",
        "usage_by_subagent",
        "calls",
        "searches",
        "page_visits",
        "container_minutes",
    ),
)
_SETTINGS = {"agent": ("id", "name", "model", "service_tier"), "environment": ("id", "type", "container_size")}
_KEPT_ACTS = ("approval.", "finding.", "turn.", "budget.")


def remains_of(session: Session, acts: Iterable[Entry]) -> Json:
    state = session.state
    described = {name: state.get(name) for name in ("runtime", "status", "created_at", "first_seen", "usage")}
    described |= {name: {each: mapping(state.get(name)).get(each) for each in kept} for name, kept in _SETTINGS.items()}
    kept_acts = [
        {
            "record": act.ordinal,
            "at": act.observed[0],
            "actor": act.origin.actor,
            "act": without_content(act.record.body),
        }
        for act in acts
        if act.record.body["type"].startswith(_KEPT_ACTS)
    ]
    tasks = session.tasks.filter(turn_count__gt=0).prefetch_related("charges").order_by("dated_at", "key")
    return {"session": described, "tasks": [_task_remains(task) for task in tasks], "acts": kept_acts}


def actions_in(tombstone: Entry) -> list[Entry]:
    kept = tombstone.record.body["acts"]
    return [
        Entry(Record(each["act"], each["at"]), each["record"], Origin(Channel.ACT, each["actor"]), each["at"])
        for each in kept
    ]


def restore(session: Session, tombstone: Entry) -> list[Task]:
    """Return its tasks, to be charged and saved."""
    remains = tombstone.record.body
    session.erased_at = tombstone.observed_at
    erasure = {"reason": remains["reason"], "by": tombstone.origin.actor}
    session.state.see(remains["session"] | {"erasure": erasure}, [Stage.FINAL])
    tasks = []
    for kept in remains["tasks"]:
        fields = {name: Task._meta.get_field(name).to_python(kept[name]) for name in _TASK_FIELDS if name in kept}  # type: ignore[union-attr]
        tasks.append(Task(session=session, project_id=session.project_id, erased=True, fees=kept["fees"], **fields))
    return tasks


def _task_remains(task: Task) -> Json:
    columns = ("kind", "meter", "quantity", "amount")
    charges = [{name: _plain(getattr(charge, name)) for name in columns} for charge in task.charges.all()]
    fees = [["Fee", amount] for _, amount in task.fees]
    return {name: _plain(getattr(task, name)) for name in _TASK_FIELDS} | {"fees": fees, "charges": charges}


def _plain(value: Any) -> Any:
    return value.isoformat() if isinstance(value, datetime) else exact(value) if isinstance(value, Decimal) else value
