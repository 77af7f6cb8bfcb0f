"""Share an environment's billed minutes among the tasks that used it, whichever sessions they are in."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise

from sessions.domain.pricing import billed_in_blocks, billed_minutes
from sessions.domain.times import SECOND, to_datetime
from sessions.infrastructure import sql
from sessions.projections.costs.book import PriceBook
from sessions.projections.costs.models import ContainerUse, MeteringDue
from sessions.projections.models import Session, Task


def meter_environment(sessions: list[Session], since: datetime, book: PriceBook) -> Iterator[Task]:
    """Yield, unsaved, the tasks whose share has changed. Each pays for what it adds to the bill before it."""
    keys = {session.pk: session.key for session in sessions}
    started = "session_id IN %s AND started_at IS NOT NULL AND dated_at"
    latest_first = "ORDER BY dated_at DESC, metered_until DESC, metered_micros DESC"
    before = sql.select(Task, f"{started} < %s {latest_first} LIMIT 1", list(keys), since)
    later = sql.select(Task, f"{started} >= %s", list(keys), since)
    later.sort(key=lambda task: (task.dated_at, keys[task.session_id], task.key))
    return share_minutes(later, before[0] if before else None, book)


def is_alone(session: Session) -> bool:
    """In its environment, as far as this transaction can see."""
    others = f"SELECT 1 FROM {Session._meta.db_table} WHERE project_id = %s AND environment_key = %s AND id != %s"
    return not sql.fetch(f"{others} LIMIT 1", session.project_id, session.environment_key, session.pk)


def share_minutes(tasks: list[Task], before: Task | None, book: PriceBook) -> Iterator[Task]:
    active, until = (before.metered_micros, before.metered_until) if before else (None, None)
    for task in sorted(tasks, key=lambda each: each.dated_at):
        start = max(task.dated_at, until or task.dated_at)
        until = max(start, task.ended_at or start)
        in_blocks = billed_in_blocks(task, book)
        billed = 0 if active is None else billed_minutes(active / SECOND, in_blocks=in_blocks)
        worked = math.ceil((active or 0) / SECOND / 60)
        active = (active or 0) + (until - start) // timedelta(microseconds=1)
        minutes = billed_minutes(active / SECOND, in_blocks=in_blocks) - billed
        share = (minutes, minutes - (math.ceil(active / SECOND / 60) - worked), active, until)
        if share != (task.container_minutes, task.minimum_minutes, task.metered_micros, task.metered_until):
            task.container_minutes, task.minimum_minutes, task.metered_micros, task.metered_until = share
            yield task


def meter_container(id: str, sessions: list[Session], book: PriceBook) -> Iterator[Task]:
    """The same for a Responses container, which is in use only while one of its responses runs."""
    tasks = list(Task.objects.filter(session__in=sessions, container_uses__key=id).order_by("dated_at", "key"))
    memory = next(filter(None, (task.containers[id][0] for task in tasks)), "")
    active = billed = 0
    edges: list[int] = []
    for place, task in enumerate(tasks):
        worked = math.ceil(active / SECOND / 60)
        active += sum(_cover(edges, start, end) for start, end in task.containers[id][1])
        minutes = max(0, billed_minutes(active / SECOND, in_blocks=billed_in_blocks(task, book)) - billed)
        billed += minutes
        share = [minutes, minutes - (math.ceil(active / SECOND / 60) - worked), memory, place > 0]
        if share != task.container_shares.get(id):
            task.container_shares[id] = share
            yield task


def _cover(edges: list[int], start: int, end: int) -> int:
    """Add a span to the disjoint spans whose starts and ends are `edges`, and return how much of it is new."""
    if end <= start:
        return 0
    first, last = bisect_left(edges, start), bisect_right(edges, end)
    # The stretches between these points are alternately covered and not. An odd place is inside a span.
    stretches = list(pairwise([start, *edges[first:last], end]))
    edges[first:last] = [edge for edge, place in ((start, first), (end, last)) if place % 2 == 0]
    return sum(until - since for since, until in stretches[first % 2 :: 2])


def note_containers(project_id: int, tasks: list[Task]) -> None:
    """For tasks, now saved, whose use of containers has changed."""
    if not tasks:
        return
    uses = ContainerUse.objects.filter(task__in=tasks)
    ids = {*uses.values_list("key", flat=True), *(id for task in tasks for id in task.containers)}
    uses.delete()
    ContainerUse.objects.bulk_create(ContainerUse(task=task, key=id) for task in tasks for id in task.containers)
    due = (
        MeteringDue(project_id=project_id, environment_key=ContainerUse.PREFIX + id, since=to_datetime(0)) for id in ids
    )
    MeteringDue.objects.bulk_create(due)
