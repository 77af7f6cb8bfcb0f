"""A report as one CSV file a table, with a note that says what they cover."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from dashboard.exports.cover import ABOUT_CHECKPOINT, PURPOSE, Cover
from dashboard.exports.gathering import Gathered, Progress, tracked
from dashboard.exports.spool import Spool
from dashboard.exports.tables import Cells, Table
from sessions.domain.lenient import printable
from sessions.infrastructure.spreadsheets import write_csv

EXCEL_CELL = 32_767
EXCEL_ROWS = 1_048_576
# Excel counts in UTF-16, where a character can take two places.
PART = 16_000
LONG_CELLS = "long_cells.csv"
_HOW_TO_READ = (
    "Times are UTC, unless they state an offset. Amounts are estimates in US dollars. An empty figure is unknown, and "
    "not zero. Text that a spreadsheet would take for a formula or a number has an apostrophe put before it. A cell "
    f"too long for Excel says so at its start, and {LONG_CELLS} has all of it, in parts."
)


def write_tables(cover: Cover, found: Gathered, folder: Path, progress: Progress) -> dict[str, Path]:
    """Return the files by name."""
    counts, parts = {}, Spool[Cells](folder / "long_cells.table")

    def write(name: str, headings: str, rows: Iterable[Cells]) -> None:
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            counts[name] = write_csv(file, headings.split(), rows)

    for table, rows in found.tables.items():
        name = f"{table.name}.csv"
        write(name, table.headings, _split_long_cells(table, tracked(rows, f"Writing {name}", progress), parts))
    if parts:
        write(LONG_CELLS, "file row column part text", parts)
    (folder / "about.txt").write_text(printable(_about(cover, counts)), encoding="utf-8")
    return {name: folder / name for name in ("about.txt", *counts)}


def _split_long_cells(table: Table, rows: Iterable[Cells], parts: Spool[Cells]) -> Iterator[Cells]:
    headings = table.headings.split()
    for number, row in enumerate(rows, 2):  # As Excel numbers them, below the headings.
        cells = list(row)
        for index, cell in enumerate(row):
            if isinstance(cell, str) and len((text := printable(cell)).encode("utf-16-le")) // 2 >= EXCEL_CELL:
                where, starts = (f"{table.name}.csv", number, headings[index]), range(0, len(text), PART)
                parts.extend((*where, part, text[start : start + PART]) for part, start in enumerate(starts, 1))
                cells[index] = f"[The first {PART:,} of {len(text):,} characters. See {LONG_CELLS}.] {text[:PART]}"
        yield tuple(cells)


def _about(cover: Cover, counts: dict[str, int]) -> str:
    too_many = " (more than Excel opens: use Power Query, or a shorter period)"
    files = (f"{name}: {count:,}{too_many * (count >= EXCEL_ROWS)}" for name, count in counts.items())
    paragraphs = (
        cover.title,
        PURPOSE,
        "\n".join(f"{name}: {value}" for name, value in cover.summary),
        "\n".join(("Rows", *files)),
        _HOW_TO_READ,
        "\n".join(("Checkpoint", ABOUT_CHECKPOINT, *(f"{name}: {value}" for name, value in cover.sealed))),
        cover.note,
    )
    return "\n\n".join(paragraphs)
