"""Small batches that wait for the same sender's last transaction share its next, and so its queries and its sync."""

import threading
from concurrent.futures import Future
from dataclasses import dataclass, field

from django.db import InterfaceError, OperationalError, connection

from sessions.access.models import Project
from sessions.domain.records import Origin, Record
from sessions.ingest.storing import Ingested, ingest

MAX_RECORDS = 1000
MAX_SESSIONS = 25

Batch = dict[str, list[Record]]
Outcomes = dict[str, Ingested]


@dataclass(eq=False)
class _Waiting:
    batch: Batch
    woken: threading.Event = field(default_factory=threading.Event)
    """Once it has a result, or is first in line."""
    result: Future[Outcomes | None] = field(default_factory=Future)


_lines: dict[tuple[int, Origin], list[_Waiting]] = {}
_lock = threading.Lock()


def ingest_together(project: Project, batch: Batch, origin: Origin) -> Outcomes:
    """As `ingest`. The thread that is first in line stores for those behind it."""
    if connection.in_atomic_block or not _fit_together([batch]):
        return ingest(project, batch, origin)
    mine, sender = _Waiting(batch), (project.pk, origin)
    with _lock:
        (line := _lines.setdefault(sender, [])).append(mine)
        if line[0] is mine:
            mine.woken.set()
    mine.woken.wait()
    if not mine.result.done():
        group = _group_from(line)
        try:
            _store(project, group, origin)
        finally:
            _leave(sender, group)
    return mine.result.result() or ingest(project, batch, origin)


def _group_from(line: list[_Waiting]) -> list[_Waiting]:
    with _lock:
        size = 1
        while size < len(line) and _fit_together([each.batch for each in line[: size + 1]]):
            size += 1
        return line[:size]


def _fit_together(batches: list[Batch]) -> bool:
    """Two that name one session go apart, so that each is told rightly which of its records were repeats."""
    keys = [key for batch in batches for key in batch]
    records = sum(len(records) for batch in batches for records in batch.values())
    return len(keys) == len(set(keys)) <= MAX_SESSIONS and records <= MAX_RECORDS


def _store(project: Project, group: list[_Waiting], origin: Origin) -> None:
    try:
        outcomes = ingest(project, {key: records for each in group for key, records in each.batch.items()}, origin)
    except Exception as error:
        # Anything but the database's absence may be one batch's fault. Each then tries alone.
        if len(group) == 1 or isinstance(error, InterfaceError | OperationalError):
            for each in group:
                each.result.set_exception(error)
    else:
        for each in group:
            each.result.set_result({key: outcomes[key] for key in each.batch})


def _leave(sender: tuple[int, Origin], group: list[_Waiting]) -> None:
    with _lock:
        del (line := _lines[sender])[: len(group)]
        if not line:
            del _lines[sender]
        for each in group:
            if not each.result.done():
                each.result.set_result(None)
        for each in (*group, *line[:1]):
            each.woken.set()
