"""Commit exchanges through the one ingest path. Those that arrive together share a transaction."""

from collections import defaultdict
from typing import NamedTuple

from django.db import InterfaceError, OperationalError
from django.utils import timezone

from dashboard.config.group_commit import Backlog, GroupCommit
from dashboard.gateway.admission import Admitted
from dashboard.gateway.database import query
from dashboard.gateway.errors import session_erased, unreadable_reply
from sessions.domain.exact_json import Json
from sessions.domain.records import Channel, Origin, Record
from sessions.domain.times import to_micros
from sessions.formats.envelopes import unwrap
from sessions.formats.reader import Found, Refusal
from sessions.ingest.storing import Ingested, ingest
from sessions.projections.backlog import project_streams

EXCHANGES_PER_COMMIT = 20
Observed = tuple[int, Json]
"""A record, and when it was seen."""


def observed(body: Json) -> Observed:
    return to_micros(timezone.now()), body


class _Exchange(NamedTuple):
    admitted: Admitted
    response_id: str
    records: list[Record]


class Recorder:
    def __init__(self) -> None:
        self._commits = GroupCommit[_Exchange, Ingested](self._write, EXCHANGES_PER_COMMIT)
        self._backlog = Backlog(lambda stream_ids: query(project_streams, stream_ids))

    async def commit(self, admitted: Admitted, response_id: str, seen: list[Observed]) -> None:
        records = [_record(admitted, response_id, *each) for each in seen]
        exchange = _Exchange(admitted, records[0].response_id or "", records)
        if (outcome := await self._commits.submit(admitted.key.pk, exchange)).erased:
            raise session_erased(outcome.session_key)

    async def _write(self, group: list[_Exchange]) -> list[Ingested | Exception]:
        batch, admitted = defaultdict[str, list[Record]](list), group[-1].admitted
        for each in group:
            batch[each.response_id] += each.records
        try:
            origin = Origin(Channel.GATEWAY, admitted.key.actor)
            outcomes = await query(ingest, admitted.project, batch, origin, deferred=True)
        except Exception as error:
            if len(group) == 1 or isinstance(error, InterfaceError | OperationalError):
                return [error] * len(group)
            # Anything but the database's absence may be one exchange's fault.
            return [(await self._write([each]))[0] for each in group]
        self._backlog.add(outcome.behind for outcome in outcomes.values() if outcome.behind)
        return [outcomes[each.response_id] for each in group]


def _record(admitted: Admitted, response_id: str, at: int, body: Json) -> Record:
    envelope = {"session_id": admitted.session_id, "response_id": response_id, "event": body}
    found = next(unwrap(Found(0, envelope, 0)), None)
    if found is None or isinstance(found, Refusal):
        raise unreadable_reply(f"The upstream's reply cannot be recorded ({found and found.reason.rstrip('.')})")
    found.record.at = at
    return found.record
