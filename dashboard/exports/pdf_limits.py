"""A PDF is built in memory, so its size is limited. One past the limit is refused whole."""

from dashboard.exports.gathering import Gathered
from dashboard.exports.selection import Selection
from sessions.infrastructure.errors import TooLarge

MAX_ROWS = 20_000
MAX_CHARACTERS = 5_000_000
_INSTEAD = "Choose HTML or CSV, which have no limit, or a shorter period."


def require_few_enough_rows(selection: Selection) -> None:
    """Quick enough to answer the request, though it counts only the sections that grow with the sessions."""
    sessions = selection.sessions()
    _require_rows(
        selection.tasks().filter(session__in=sessions).count()
        + selection.requests().filter(session_id__in=sessions.values("key")).count()
        + selection.project.findings.filter(session__in=sessions).count()
    )


def require_small_enough(found: Gathered) -> None:
    _require_rows(sum(map(len, found.sections.values())))
    characters = sum(len(cell) for rows in found.sections.values() for row in rows for cell in row)
    if characters > MAX_CHARACTERS:
        raise TooLarge(
            f"A PDF holds up to {MAX_CHARACTERS:,} characters, and this one needs {characters:,}. {_INSTEAD}"
        )


def _require_rows(rows: int) -> None:
    if rows > MAX_ROWS:
        raise TooLarge(f"A PDF holds up to {MAX_ROWS:,} rows, and this one needs at least {rows:,}. {_INSTEAD}")
