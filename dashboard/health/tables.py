"""The chart of tasks by verdict, and the table of agents."""

from collections.abc import Sequence
from datetime import date, timedelta
from decimal import Decimal
from operator import attrgetter
from typing import NamedTuple

from dashboard.figures.charts import COUNT_AXIS, DAY_MILLISECONDS, Series, bars, day_axis
from dashboard.figures.figure import Chart, Figure, Line
from dashboard.figures.scope import Scope
from dashboard.health.measures import Health
from dashboard.health.summary import Summary
from dashboard.health.tiles import MEASURES, SUCCEEDED, trend
from dashboard.health.wording import NO_AGENT, days_of
from sessions.domain.rows import Verdict
from sessions.web.display.amounts import places_for

COLOURS = {
    Verdict.COMPLETED: "--succeeded",
    Verdict.COMPLETED_WITH_ERRORS: "--containers",
    Verdict.FAILED: "--bad",
    Verdict.CANCELLED: "--edge",
    Verdict.UNFINISHED: "--busy",
}


class AgentRow(NamedTuple):
    name: str
    address: str
    trend: str
    cells: list[tuple[str, str]]
    """Each figure, with the address of its tasks."""


def agent_address(scope: Scope, agent: str) -> str:
    """The name is a parameter, since a path cannot hold every name."""
    return scope.where("agent", agent).address("agents")


def agent_rows(scope: Scope, summary: Summary, most: int) -> list[AgentRow]:
    busiest = sorted(summary.agents.items(), key=lambda pair: (-pair[1].total.tasks, pair[0]))[:most]
    places = places_for(series.total.cost_per_success or Decimal(0) for _, series in busiest)
    return [
        AgentRow(
            agent or NO_AGENT,
            agent_address(scope, agent),
            trend(SUCCEEDED, summary.step_names, series.steps),
            [(each.shown(series.total, places), each.address(scope.where("agent", agent))) for each in MEASURES],
        )
        for agent, series in busiest
    ]


def by_verdict(summary: Summary, marked_days: Sequence[date] = ()) -> Figure:
    steps, days = summary.steps, summary.steps[0].length
    busy = [(step, health) for step, health in zip(steps, summary.whole.steps, strict=True) if health.tasks]
    healths = [health for _, health in busy]
    lines = [Line(days_of(step), step.tasks_address(), _cells(health)) for step, health in busy]
    placing = {"x": [str(step.first) for step, _ in busy], "width": DAY_MILLISECONDS * (days - 0.2)}
    traces = []
    for verdict in filter(summary.whole.total.verdicts.get, COLOURS):
        links = [
            line._replace(address=step.tasks_address(verdict=verdict))
            for (step, _), line in zip(busy, lines, strict=True)
        ]
        traces += bars([_series(verdict)], healths, links, offset=-0.4 * DAY_MILLISECONDS, **placing)
    first, last = map(attrgetter("first"), (steps[0], steps[-1]))
    layout: Chart = {
        "barmode": "stack",
        "xaxis": day_axis(first, last + timedelta(steps[-1].length - 1)),
        "yaxis": COUNT_AXIS,
    }
    layout |= {"showlegend": True, "height": 220, "annotations": [_mark(day) for day in dict.fromkeys(marked_days)]}
    headings = ["Day", "Tasks", *(each.label for each in COLOURS), "Median seconds", "p95 seconds"]
    headings += ["Cost per success", "Tasks of incomplete cost"]
    return Figure(
        "by-verdict", "Tasks by day" if days == 1 else f"Tasks in each {days:,} days", headings, lines, traces, layout
    )


def _series(verdict: Verdict) -> Series:
    return Series(verdict.label, COLOURS[verdict], lambda health: health.verdicts[verdict])


def _cells(health: Health) -> list[Decimal | int | str | None]:
    seconds = (health.seconds_at(rank) for rank in (50, 95))
    cost = health.cost_per_success
    return [
        health.tasks,
        *(health.verdicts[each] for each in COLOURS),
        *(None if each is None else f"{each:.1f}" for each in seconds),
        cost and round(cost, 12) if health.succeeded else "–",
        health.incomplete_tasks,
    ]


def _mark(day: date) -> Chart:
    return {"x": str(day), "y": 1, "yref": "paper", "yanchor": "top", "yshift": 8, "text": "◆", "showarrow": False}
