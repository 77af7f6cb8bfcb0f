"""Read everything that a report will say into files, a chunk of sessions at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeVar

from dashboard.exports import chunks
from dashboard.exports.models import Format, Report, ReportedSession
from dashboard.exports.sections import SECTIONS, Row, Section
from dashboard.exports.selection import Selection
from dashboard.exports.spool import Spool
from dashboard.exports.tables import TABLES, Cells, Table
from dashboard.exports.totals import Totals

T = TypeVar("T")
Progress = Callable[[str, int, int], None]
"""Takes the stage, how much of it is done, and its total. It raises if the report is no longer wanted."""


@dataclass
class Gathered:
    selection: Selection
    keys: Spool[str]
    totals: Totals
    sections: dict[Section, Spool[Row]]
    tables: dict[Table, Spool[Cells]]

    @property
    def counts(self) -> dict[str, int]:
        sections = {section.name: len(rows) for section, rows in self.sections.items()}
        return {"sessions": self.totals.sessions} | sections | {each.name: len(n) for each, n in self.tables.items()}


def gather(report: Report, folder: Path, progress: Progress) -> Gathered:
    selection = Selection.from_json(report.project, report.scope)
    sections = () if report.format == Format.CSV else SECTIONS
    tables = TABLES if report.format in (Format.CSV, Format.BUNDLE) else ()
    found = Gathered(
        selection,
        _record_sessions(report, selection, Spool(folder / "keys")),
        Totals(),
        {section: Spool(folder / f"{section.name}.section") for section in sections},
        {table: Spool(folder / f"{table.name}.table") for table in tables},
    )
    for keys in _batches(found.keys, chunks.SESSIONS_PER_CHUNK):
        progress("Reading sessions", found.totals.sessions, len(found.keys))
        chunk = chunks.Chunk(selection, keys)
        found.totals.add(chunk)
        for section, rows in found.sections.items():
            rows.extend(section.of_chunk(chunk) if section.of_chunk else ())
        for table, cells in found.tables.items():
            cells.extend(table.of_chunk(chunk) if table.of_chunk else ())
    for section, rows in found.sections.items():
        rows.extend(section.of_whole(selection, found.totals) if section.of_whole else ())
    for table, cells in found.tables.items():
        cells.extend(table.of_whole(selection) if table.of_whole else ())
    return found


def tracked(rows: Spool[T], stage: str, progress: Progress, every: int = 1000) -> Iterator[T]:
    for done, row in enumerate(rows):
        if done % every == 0:
            progress(stage, done, len(rows))
        yield row


def _record_sessions(report: Report, selection: Selection, keys: Spool[str]) -> Spool[str]:
    """Fix the sessions, and record them before any is read, so that an erasure from now on finds this report."""
    keys.extend(selection.sessions().order_by("started_at", "pk").values_list("key", flat=True).iterator())
    report.covered.all().delete()
    for batch in _batches(keys, 400):
        ReportedSession.objects.bulk_create(ReportedSession(report=report, key=key) for key in batch)
    return keys


def _batches(keys: Iterable[str], size: int) -> Iterator[list[str]]:
    remaining = iter(keys)
    while batch := list(islice(remaining, size)):
        yield batch
