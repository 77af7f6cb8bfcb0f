"""Plotly figures. They carry data and layout only: the page adds the colours of its theme."""

from collections.abc import Sequence
from datetime import date
from html import escape
from importlib.metadata import version
from typing import Any

from django.urls import reverse

from dashboard.costs.spending import Period, Row
from sessions.access.models import Project
from sessions.display import cost, usd
from sessions.formats.lenient import label
from sessions.tree.models import Task

PARTS = {"Tokens": "token_cost", "Containers": "container_cost", "Tools": "tool_cost"}
DAY_MILLISECONDS = 86_400_000
DAY_LABELS = 5
Chart = dict[str, Any]


def chart_by_day(project: Project, days: list[Row], period: Period) -> Chart:
    links = [reverse("sessions", args=[project.slug], query={"from": day.key, "to": day.key}) for day in days]
    bars = _stack(days, links, [""] * len(days), x=[day.key for day in days], width=DAY_MILLISECONDS * 0.8)
    x_axis: Chart = {"type": "date", "tickformat": "%-d %b", "showgrid": False}
    if days:
        first = period.first or date.fromisoformat(days[0].key or "")
        last = period.last or date.fromisoformat(days[-1].key or "")
        # Left to itself, Plotly marks hours in a short period, and one month's start in a narrow chart.
        step = (last - first).days // DAY_LABELS + 1
        start, end = ((day - date(1970, 1, 1)).days * DAY_MILLISECONDS for day in (first, last))
        span = [start - DAY_MILLISECONDS // 2, end + DAY_MILLISECONDS // 2]
        x_axis |= {"range": span, "tick0": first.isoformat(), "dtick": step * DAY_MILLISECONDS}
    return _chart(bars, xaxis=x_axis, yaxis=_MONEY_AXIS)


def chart_by_task(tasks: Sequence[Task]) -> Chart:
    # Plotly reads a little HTML in labels, and a task's title is whatever someone typed.
    names = [escape(label(task.display_title, 46), quote=False) for task in tasks]
    places = list(range(len(tasks)))
    bars = _stack(tasks, [task.get_absolute_url() for task in tasks], names, y=places, orientation="h")
    y_axis = {"tickvals": places, "ticktext": names, "autorange": "reversed", "showgrid": False, "zeroline": False}
    return _chart(bars, xaxis=_MONEY_AXIS, yaxis=y_axis, height=90 + 30 * len(tasks))


def _stack(rows: Sequence[Row | Task], links: list[str], names: list[str], **placing: Any) -> list[Chart]:
    amounts_on = "x" if placing.get("orientation") == "h" else "y"
    return [
        {
            "type": "bar",
            "name": part,
            amounts_on: [float(getattr(row, field)) for row in rows],
            "hovertext": [
                f"{name or row.key}<br>{part}: {usd(getattr(row, field))}<br>In all: {cost(row)}"
                for row, name in zip(rows, names, strict=True)
            ],
            "hoverinfo": "text",
            "customdata": links,
            **placing,
        }
        for part, field in PARTS.items()
    ]


_MONEY_AXIS = {"tickprefix": "$", "rangemode": "tozero", "exponentformat": "none"}


def _chart(bars: list[Chart], **layout: Any) -> Chart:
    script = reverse("plotly-script", args=[version("plotly")])
    return {"data": bars, "layout": {"barmode": "stack", **layout}, "script": script}
