"""A figure is a chart with the table that it is drawn from, which can also be downloaded."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from html import escape
from importlib.metadata import version
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.http import content_disposition_header
from django.utils.safestring import mark_safe

from sessions.infrastructure.spreadsheets import write_csv
from sessions.web.display import places_for, usd
from sessions.web.rendering import render

Chart = dict[str, Any]


class Line(NamedTuple):
    name: str
    address: str
    cells: Sequence[Decimal | int | str | None]
    why: str = ""
    """The address of a page that explains the line."""


@dataclass
class Figure:
    name: str
    title: str
    headings: Sequence[str]
    lines: list[Line]
    traces: list[Chart]
    layout: Chart
    shown: int = 400
    """How many lines the page's table holds. The download has them all."""

    @property
    def chart(self) -> Chart:
        """Data and layout only: the page adds the colours of its theme."""
        return {
            "data": self.traces,
            "layout": self.layout,
            "script": reverse("plotly-script", args=[version("plotly")]),
        }

    @property
    def table(self) -> list[Line]:
        lines = self.lines[: self.shown]
        places = places_for(cell for line in lines for cell in line.cells if isinstance(cell, Decimal))
        return [line._replace(cells=[_shown(cell, places) for cell in line.cells]) for line in lines]

    @property
    def table_rows(self) -> str:
        """As HTML. A year has thousands of cells, which a template is slow to draw."""
        return mark_safe("".join(map(_row, self.table)))


def render_figures(request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
    """The page, or with `?csv=NAME`, the table of the figure that has that name."""
    for figure in context.values():
        if isinstance(figure, Figure) and figure.name == request.GET.get("csv"):
            headers = {"Content-Disposition": content_disposition_header(True, f"watchbill-{figure.name}.csv")}
            response: Any = HttpResponse(content_type="text/csv; charset=utf-8", headers=headers)
            write_csv(response, figure.headings, ([line.name, *line.cells] for line in figure.lines))
            return response  # type: ignore[no-any-return]
    return render(request, template, context)


def _row(line: Line) -> str:
    name = escape(line.name)
    heading = f'<a href="{escape(line.address)}">{name}</a>' if line.address else name
    if line.why:
        heading += f' · <a href="{escape(line.why)}" aria-label="Why {name} differs">Why?</a>'
    cells = "".join(f'<td class="figure">{escape(str(cell))}</td>' for cell in line.cells)
    return f'<tr><td class="line-name">{heading}</td>{cells}</tr>'


def _shown(cell: Decimal | int | str | None, places: int) -> str:
    if isinstance(cell, Decimal):
        return usd(cell, places)
    return "unknown" if cell is None else f"{cell:,}" if isinstance(cell, int) else cell
