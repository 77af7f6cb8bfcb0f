"""Have requests that arrive together share a transaction, and project what they stored a little later."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Generic, TypeVar

GATHER_SECONDS = 0.005
"""How long a request waits for others to share its commit, if the last commit had company."""
PROJECTION_SECONDS = 0.5
logger = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(eq=False)
class _Waiting(Generic[Item, Result]):
    sender: Hashable
    item: Item
    result: asyncio.Future[Result] = field(default_factory=asyncio.Future)


class GroupCommit(Generic[Item, Result]):
    """Writes one group at a time. A group is of one sender's items."""

    def __init__(self, write: Callable[[list[Item]], Awaitable[Sequence[Result | Exception]]], size: int) -> None:
        """`write` gives each item's result or error. If it raises, that is the error of them all."""
        self._write, self._size = write, size
        self._waiting: list[_Waiting[Item, Result]] = []
        self._arrived = asyncio.Event()
        self._expected: dict[Hashable, int] = {}
        """For the sender of the last commit, how many items were in it or came during it."""
        self._writing: asyncio.Task[None] | None = None

    async def submit(self, sender: Hashable, item: Item) -> Result:
        self._waiting.append(waiting := _Waiting[Item, Result](sender, item))
        self._arrived.set()
        if not self._writing or self._writing.done():
            self._writing = asyncio.create_task(self._write_all())
        return await asyncio.shield(waiting.result)

    async def _write_all(self) -> None:
        while self._waiting:
            sender = self._waiting[0].sender
            await self._gather(sender)
            group = self._waiting_from(sender)[: self._size]
            self._waiting = [each for each in self._waiting if each not in group]
            try:
                results = await self._write([each.item for each in group])
            except Exception as error:
                results = [error] * len(group)
            for each, result in zip(group, results, strict=True):
                if isinstance(result, Exception):
                    each.result.set_exception(result)
                else:
                    each.result.set_result(result)
            self._expected = {sender: min(len(group) + len(self._waiting_from(sender)), self._size)}

    def _waiting_from(self, sender: Hashable) -> list[_Waiting[Item, Result]]:
        return [each for each in self._waiting if each.sender == sender]

    async def _gather(self, sender: Hashable) -> None:
        """Wait briefly for more items to share the commit.

        A transaction costs several times what one more item in it does. A lone caller never waits.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(GATHER_SECONDS):
                while len(self._waiting) < self._expected.get(sender, 0):
                    self._arrived.clear()
                    await self._arrived.wait()


class Backlog:
    """Streams that were appended to and not projected. Projecting many requests at once costs far less."""

    def __init__(self, project: Callable[[list[int]], Awaitable[None]]) -> None:
        self._project, self._behind = project, set[int]()
        self._projecting: asyncio.Task[None] | None = None
        self.at_rest = asyncio.Event()
        """Clear while some are being projected."""
        self.at_rest.set()

    def add(self, stream_ids: Iterable[int]) -> None:
        self._behind.update(stream_ids)
        if self._behind and (not self._projecting or self._projecting.done()):
            self._projecting = asyncio.create_task(self._project_all())

    async def _project_all(self) -> None:
        while self._behind:
            await asyncio.sleep(PROJECTION_SECONDS)
            behind, self._behind = sorted(self._behind), set()
            self.at_rest.clear()
            try:
                await self._project(behind)
            except Exception as error:
                logger.warning("Records could not be projected (%s). A sweep will do it.", type(error).__name__)
            finally:
                self.at_rest.set()
