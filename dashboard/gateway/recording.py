"""Commit exchanges through the one ingest path. Those that arrive together share a transaction."""

import asyncio
import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from django.db import InterfaceError, OperationalError
from django.utils import timezone

from dashboard.gateway.admission import Admitted
from dashboard.gateway.database import query
from dashboard.gateway.errors import session_erased, unreadable_reply
from sessions.access.models import ApiKey
from sessions.domain.exact_json import Json
from sessions.domain.records import Channel, Origin, Record
from sessions.domain.times import to_micros
from sessions.formats.envelopes import unwrap
from sessions.formats.reader import Found, Refusal
from sessions.ingest.storing import Ingested, ingest
from sessions.projections.backlog import project_streams

EXCHANGES_PER_COMMIT = 20
GATHER_SECONDS = 0.005
"""How long an exchange waits for others to share its commit, if the last commit had company."""
PROJECTION_SECONDS = 0.5
Observed = tuple[int, Json]
"""A record, and when it was seen."""
logger = logging.getLogger(__name__)


def observed(body: Json) -> Observed:
    return to_micros(timezone.now()), body


@dataclass
class _Waiting:
    admitted: Admitted
    response_id: str
    records: list[Record]
    outcome: asyncio.Future[Ingested] = field(default_factory=asyncio.Future)


class Recorder:
    def __init__(self) -> None:
        self._waiting: list[_Waiting] = []
        self._arrived = asyncio.Event()
        self._expected: dict[int, int] = {}
        """For the key of the last commit, how many exchanges were in it or came during it."""
        self._behind: set[int] = set()
        """The streams that are still to be projected."""
        self._writing: asyncio.Task[None] | None = None
        self._projecting: asyncio.Task[None] | None = None

    async def commit(self, admitted: Admitted, response_id: str, seen: list[Observed]) -> None:
        records = [_record(admitted, response_id, *each) for each in seen]
        self._waiting.append(waiting := _Waiting(admitted, records[0].response_id or "", records))
        self._arrived.set()
        if not self._writing or self._writing.done():
            self._writing = asyncio.create_task(self._write_all())
        if (outcome := await asyncio.shield(waiting.outcome)).erased:
            raise session_erased(outcome.session_key)

    async def _write_all(self) -> None:
        while self._waiting:
            key = self._waiting[0].admitted.key
            await self._gather(key)
            group = self._waiting_with(key)[:EXCHANGES_PER_COMMIT]
            self._waiting = [each for each in self._waiting if not any(each is taken for taken in group)]
            await self._write(group)
            self._expected = {key.pk: min(len(group) + len(self._waiting_with(key)), EXCHANGES_PER_COMMIT)}

    def _waiting_with(self, key: ApiKey) -> list[_Waiting]:
        return [each for each in self._waiting if each.admitted.key.pk == key.pk]

    async def _gather(self, key: ApiKey) -> None:
        """Wait briefly for more exchanges to share the commit.

        A transaction costs several times what one more exchange in it does. A lone caller never waits.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(GATHER_SECONDS):
                while len(self._waiting) < self._expected.get(key.pk, 0):
                    self._arrived.clear()
                    await self._arrived.wait()

    async def _write(self, group: list[_Waiting]) -> None:
        batch, admitted = defaultdict[str, list[Record]](list), group[-1].admitted
        for each in group:
            batch[each.response_id] += each.records
        try:
            origin = Origin(Channel.GATEWAY, admitted.key.actor)
            outcomes = await query(ingest, admitted.project, batch, origin, deferred=True)
        except Exception as error:
            for each in group:
                # Anything but the database's absence may be one exchange's fault.
                if len(group) > 1 and not isinstance(error, InterfaceError | OperationalError):
                    await self._write([each])
                else:
                    each.outcome.set_exception(error)
            return
        for each in group:
            each.outcome.set_result(outcomes[each.response_id])
        self._behind.update(outcome.behind for outcome in outcomes.values() if outcome.behind)
        if not self._projecting or self._projecting.done():
            self._projecting = asyncio.create_task(self._project())

    async def _project(self) -> None:
        while self._behind:
            await asyncio.sleep(PROJECTION_SECONDS)
            behind, self._behind = sorted(self._behind), set()
            try:
                await query(project_streams, behind)
            except Exception as error:
                logger.warning("Exchanges could not be projected (%s). A sweep will do it.", type(error).__name__)


def _record(admitted: Admitted, response_id: str, at: int, body: Json) -> Record:
    envelope = {"session_id": admitted.session_id, "response_id": response_id, "event": body}
    found = next(unwrap(Found(0, envelope, 0)), None)
    if found is None or isinstance(found, Refusal):
        raise unreadable_reply(f"The upstream's reply cannot be recorded ({found and found.reason.rstrip('.')})")
    found.record.at = at
    return found.record
