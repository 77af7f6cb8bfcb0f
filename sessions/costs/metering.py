"""Share an environment's billed minutes among the tasks that used it, whichever sessions they are in."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta

from sessions.costs.book import PriceBook
from sessions.costs.pricing import billed_in_blocks, billed_minutes
from sessions.formats.times import SECOND
from sessions.tree.models import Session, Task


def meter_environment(sessions: list[Session], since: datetime, book: PriceBook) -> Iterator[Task]:
    """Yield, unsaved, the tasks whose share has changed. Each pays for what it adds to the bill before it."""
    tasks = Task.objects.filter(session__in=sessions, started_at__isnull=False)
    before = tasks.filter(dated_at__lt=since).order_by("-dated_at", "-metered_until", "-metered_micros").first()
    active, until = (before.metered_micros, before.metered_until) if before else (None, None)
    session_keys = {session.pk: session.key for session in sessions}
    later = sorted(tasks.filter(dated_at__gte=since), key=lambda t: (t.dated_at, session_keys[t.session_id], t.key))
    for task in later:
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
