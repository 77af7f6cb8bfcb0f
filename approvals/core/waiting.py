"""Wait for a request to change status, in a coroutine that holds no thread and no database connection."""

import asyncio
import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime

from channels.db import database_sync_to_async
from channels.layers import get_channel_layer
from django.utils import timezone

from approvals.models import ApprovalRequest
from sessions.infrastructure.live import group_name

POLL_SECONDS = 2.0
"""Between queries for the changes that no push announced, such as those of another process when there is no Redis."""
REJOIN_SECONDS = 30
"""Redis forgets who is listening when it restarts."""
logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Waiter:
    project_id: int
    status: str
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once the request is past its deadline, or the project has none with this id and status."""
    checked: bool = False
    """Until the request has been looked up, an unset `changed` says nothing."""


class Waiters:
    """The callers waiting in one event loop. They share one query, and one subscription for each project."""

    def __init__(self) -> None:
        self._waiters: dict[str, set[Waiter]] = {}
        self._stale: set[str] = set()
        """The ids of the requests to read next."""
        self._any_stale = asyncio.Event()
        self._listeners: dict[int, asyncio.Task[None]] = {}
        self._checker: asyncio.Task[None] | None = None
        self._read = database_sync_to_async(_read, thread_sensitive=False, executor=ThreadPoolExecutor(1, "waiters"))

    @contextmanager
    def watch(self, project_id: int, request_id: str, status: str) -> Iterator[Waiter]:
        self._waiters.setdefault(request_id, set()).add(waiter := Waiter(project_id, status))
        if project_id not in self._listeners:
            self._listeners[project_id] = asyncio.create_task(self._listen(project_id))
        if self._checker is None or self._checker.done():
            self._checker = asyncio.create_task(self._check_while_needed())
        self._mark_stale(request_id)
        try:
            yield waiter
        finally:
            self._waiters[request_id].remove(waiter)
            if not self._waiters[request_id]:
                del self._waiters[request_id]

    def _mark_stale(self, *request_ids: str) -> None:
        self._stale.update(each for each in request_ids if each in self._waiters)
        if self._stale:
            self._any_stale.set()

    async def _check_while_needed(self) -> None:
        clock = asyncio.get_running_loop().time
        poll_at = clock() + POLL_SECONDS
        while self._listeners:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(poll_at):
                    await self._any_stale.wait()
            if clock() >= poll_at:
                poll_at = clock() + POLL_SECONDS
                self._stale.update(self._waiters)
                needed = {waiter.project_id for waiters in self._waiters.values() for waiter in waiters}
                for project_id in self._listeners.keys() - needed:
                    self._listeners.pop(project_id).cancel()
            request_ids, self._stale = self._stale, set()
            self._any_stale.clear()
            try:
                await self._check(request_ids)
            except Exception as error:
                logger.warning("Awaited requests could not be read (%s). The wait goes on.", type(error).__name__)

    async def _check(self, request_ids: set[str]) -> None:
        found, now = await self._read(request_ids), timezone.now()
        for request_id in request_ids:
            project_id, status, deadline = found.get(request_id, (None, None, None))
            seconds_left = (deadline - now).total_seconds() if deadline else float("inf")
            if 0 < seconds_left < 2 * POLL_SECONDS:  # The poll will see a later deadline again.
                asyncio.get_running_loop().call_later(seconds_left + 0.002, self._mark_stale, request_id)
            for waiter in self._waiters.get(request_id, ()):
                waiter.checked = True
                if seconds_left <= 0 or (waiter.project_id, waiter.status) != (project_id, status):
                    waiter.changed.set()

    async def _listen(self, project_id: int) -> None:
        layer, group = get_channel_layer(), group_name(project_id)
        channel = await layer.new_channel()
        try:
            while True:
                try:
                    await layer.group_add(group, channel)
                    self._mark_stale(*self._waiters)  # A push may have come before the subscription.
                    with suppress(TimeoutError):
                        async with asyncio.timeout(REJOIN_SECONDS):
                            while True:
                                topics = (await layer.receive(channel))["topics"]
                                self._mark_stale(*(topic.removeprefix("approval/") for topic in topics))
                except Exception as error:
                    logger.info("Decisions are not being pushed (%s). The poll finds them.", type(error).__name__)
                    await asyncio.sleep(POLL_SECONDS)
        finally:
            with suppress(Exception):
                await layer.group_discard(group, channel)


def _read(request_ids: set[str]) -> dict[str, tuple[int, str, datetime | None]]:
    rows = ApprovalRequest.objects.filter(pk__in=request_ids).values_list("id", "project", "status", "deadline")
    return {row[0]: row[1:] for row in rows}
