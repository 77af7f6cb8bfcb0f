"""Share an environment's billed minutes among the tasks that used it, whichever sessions they are in."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from sessions.domain.prices import PriceBook
from sessions.domain.pricing import billed_in_blocks, billed_minutes
from sessions.domain.rows import ContainerShare, Task
from sessions.domain.state import Query, State
from sessions.domain.times import SECOND


def meter_environment(states: Sequence[State], since: datetime, book: PriceBook) -> Iterator[tuple[State, Task]]:
    """Yield the tasks whose share has changed. Each pays for what it adds to the bill before it."""
    earlier, later = list[Task](), list[tuple[State, Task]]()
    for state in sorted(states, key=lambda each: each.session.key):
        tasks = [task for task in state.tasks.find(Query(since=since)) if task.started_at]
        later += [(state, task) for task in sorted(tasks, key=lambda task: task.key)]
        earlier += filter(None, [state.tasks.first(Query(excluding={"started_at": [None]}, before=since), last=True)])
    before = max(
        earlier, key=lambda each: (each.metered_until or each.dated_at, each.metered_micros or 0), default=None
    )
    active, until = (before.metered_micros, before.metered_until) if before else (None, None)
    for state, task in sorted(later, key=lambda each: each[1].dated_at):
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
            yield state, task


def meter_container(id: str, users: list[tuple[State, Task]], book: PriceBook) -> Iterator[tuple[State, Task]]:
    """The same for a Responses container, which is in use only while one of its responses runs."""
    users = sorted(users, key=lambda each: (each[1].dated_at, each[1].key))
    memory = next(filter(None, (task.containers[id].memory for _, task in users)), "")
    active = billed = 0
    edges: list[int] = []
    for place, (state, task) in enumerate(users):
        worked = math.ceil(active / SECOND / 60)
        active += sum(_cover(edges, start, end) for start, end in task.containers[id].spans)
        minutes = max(0, billed_minutes(active / SECOND, in_blocks=billed_in_blocks(task, book)) - billed)
        billed += minutes
        share = ContainerShare(minutes, minutes - (math.ceil(active / SECOND / 60) - worked), memory, place > 0)
        if share != task.container_shares.get(id):
            task.container_shares = task.container_shares | {id: share}
            yield state, task


def _cover(edges: list[int], start: int, end: int) -> int:
    """Add a span to the disjoint spans whose starts and ends are `edges`, and return how much of it is new."""
    if end <= start:
        return 0
    first, last = bisect_left(edges, start), bisect_right(edges, end)
    # The stretches between these points are alternately covered and not. An odd place is inside a span.
    stretches = list(pairwise([start, *edges[first:last], end]))
    edges[first:last] = [edge for edge, place in ((start, first), (end, last)) if place % 2 == 0]
    return sum(until - since for since, until in stretches[first % 2 :: 2])
