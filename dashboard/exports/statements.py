"""A report's monthly statements."""

from collections.abc import Iterator
from datetime import date

from dashboard.costs.statements.adjusting import post_before_reading
from dashboard.costs.statements.months import Month
from dashboard.costs.statements.reading import Statement, statement_of
from dashboard.costs.statements.spreadsheet import rows_of
from dashboard.exports.selection import Selection
from dashboard.exports.totals import Totals
from dashboard.exports.wording import estimate, timestamp


def statement_rows(selection: Selection, _: Totals) -> Iterator[tuple[str, ...]]:
    still_open = "Still open." if post_before_reading(selection.project) else "Still open. Adjustments are pending."
    for statement in _statements(selection):
        name, own, closing = str(statement.month), statement.own, statement.closing
        yield name, "The month's tasks", "", f"Tasks: {own.tasks:,}. Time zone: {statement.zone}.", estimate(own)
        for each in statement.adjustments:
            yield (
                name,
                f"Adjustment for {each.for_month}",
                timestamp(each.at, selection.zone),
                each.reason,
                estimate(each),
            )
        state = f"Closed by {closing.by}." if closing else still_open
        yield name, "Total", timestamp(closing.at if closing else None, selection.zone), state, estimate(statement)


def statement_cells(selection: Selection) -> Iterator[tuple[object, ...]]:
    post_before_reading(selection.project)
    for statement in _statements(selection):
        yield from rows_of(statement)


def _statements(selection: Selection) -> Iterator[Statement]:
    """Yield the statements of the period's months that are closed or carry adjustments."""
    project = selection.project
    kept = {*project.closings.values_list("month", flat=True), *project.adjustments.values_list("month", flat=True)}
    for month in sorted(map(Month.read, kept)):
        if month.last_day >= (selection.first or date.min) and month.first_day <= (selection.last or date.max):
            yield statement_of(project, month)
