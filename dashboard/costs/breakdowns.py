"""The figures of the cost page: by day, by group, by task, the spread, and one task's parts."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from itertools import pairwise
from typing import Any

from django.db.models import Q
from django.urls import reverse

from dashboard.costs.amounts import known
from dashboard.costs.change.periods import change_address
from dashboard.costs.spending import Row, spending
from dashboard.figures.charts import COUNT_AXIS, DAY_MILLISECONDS, MONEY_AXIS, Series, as_text, bars, day_axis, ranking
from dashboard.figures.figure import Chart, Figure, Line
from dashboard.figures.percentiles import Amounts
from dashboard.figures.rollups import all_of, task_parts
from dashboard.figures.scope import Scope
from sessions.domain import rows
from sessions.domain.money import ZERO, exact
from sessions.domain.prices import ChargeKind
from sessions.domain.pricing import Bill
from sessions.domain.rows import Verdict
from sessions.projections.costs.book import price_book
from sessions.projections.models import Task, as_row
from sessions.web.display import priced_thing, usd

GROUPS_CHARTED = 12
MEASURED = Q(turn_count__gt=0) & (Q(cost_complete=True) | Q(total_cost__gt=ZERO))
COST = [
    Series("Tokens", "--tokens", lambda row: known(row.token_cost, row)),
    Series("Containers", "--containers", lambda row: row.container_cost),
    Series("Tools", "--tools", lambda row: row.tool_cost),
]
MEASURES = {
    "cost": COST,
    "tokens": [
        Series(
            "Uncached input", "--tokens", lambda row: row.usage and row.usage.input_tokens - row.usage.cached_tokens
        ),
        Series("Cached input", "--cached", lambda row: row.usage and row.usage.cached_tokens),
        Series("Output", "--tools", lambda row: row.usage and row.usage.output_tokens),
    ],
    "minutes": [Series("Container minutes", "--containers", lambda row: row.container_minutes)],
}
HEADINGS = (
    "Tokens",
    "Containers",
    "Tools",
    "Total",
    "High estimate",
    "Input tokens",
    "Cached",
    "Output tokens",
    "Minutes",
)


def tasks_address(scope: Scope, **more: str) -> str:
    return scope.tasks_address(sort="cost", **more)


def by_day(scope: Scope, days: list[Row], measure: str = "cost") -> Figure:
    dates = [date.fromisoformat(row.key or "") for row in days]
    lines = [
        _sum_line(row, str(day), scope.during(day, day))._replace(why=change_address(scope.during(day, day)))
        for row, day in zip(days, dates, strict=True)
    ]
    traces = bars(MEASURES[measure], days, lines, x=[line.name for line in lines], width=DAY_MILLISECONDS * 0.8)
    span = day_axis(scope.first or min(dates, default=scope.today), scope.last or max(dates, default=scope.today))
    layout = {"barmode": "stack", "xaxis": span, "yaxis": _axis(measure), "showlegend": measure == "tokens"}
    return Figure("by-day", "By day", ["Day", "Tasks", *HEADINGS, "Incomplete tasks"], lines, traces, layout)


def by_group(scope: Scope, rows: list[Row], group: str, measure: str) -> Figure:
    series, noun = MEASURES[measure], group.removeprefix("metadata.")
    rows = sorted(rows, key=lambda row: -sum(each.read(row) or 0 for each in series))
    lines = [_sum_line(row, group_name(group, row.key), scope.narrowed(group, row.key)) for row in rows]
    ranked = [pair for pair in zip(rows, lines, strict=True) if pair[0].key or group != "tool"]
    charted = ranked[:GROUPS_CHARTED]
    traces, layout = ranking(series, [row for row, _ in charted], [line for _, line in charted], _axis(measure))
    title = f"By {noun}" + (f": the top {GROUPS_CHARTED} of {len(ranked):,}" if len(ranked) > GROUPS_CHARTED else "")
    return Figure("by-group", title, [noun.capitalize(), "Tasks", *HEADINGS, "Incomplete tasks"], lines, traces, layout)


def by_task(tasks: Sequence[Task], title: str, measure: str = "cost") -> Figure:
    lines = [
        Line(
            task.display_title,
            parts_address(task),
            [*cells_of(task), "yes" if task.cost_complete else "no", task.session.key, task.key],
        )
        for task in tasks
    ]
    traces, layout = ranking(MEASURES[measure], tasks, lines, _axis(measure))
    return Figure("by-task", title, ["Task", *HEADINGS, "Complete", "Session", "Task id"], lines, traces, layout)


def shares_of_filters(scope: Scope) -> dict[str, Row | None]:
    """A filter chooses whole tasks. These are the parts of them that are the chosen model's and tool's own."""
    return {group: _share_of_filter(scope, group) for group in ("model", "tool")}


def _share_of_filter(scope: Scope, group: str) -> Row | None:
    rows = spending(scope, group) if group in scope.filters else []
    return next((row for row in rows if row.key == scope.filters[group] and len(rows) > 1), None)


def parts_address(task: Task) -> str:
    return reverse("session-costs", args=[task.session.project.slug, task.session.key], query={"task": task.key})


def known_costs(scope: Scope) -> Amounts:
    """Ascending. A task of which nothing is known is left out, since it would count as free."""
    return Amounts(all_of([part.filter(MEASURED) for part in task_parts(scope)], "costs"))


def spread(scope: Scope, ascending: Amounts) -> Figure:
    """Costs run over several orders of magnitude, so each band is two or so times the one before."""
    steps = [ZERO, *(digit * Decimal(10) ** power for power in range(-3, 8) for digit in (1, 2, 5))]
    least, most = (ascending[0], ascending[-1]) if ascending else (ZERO, -1)
    bands = [(low, high) for low, high in pairwise(steps) if high > least and low <= most]
    edges = [*(low for low, _ in bands), *(high for _, high in bands[-1:])]
    counts = [more - fewer for fewer, more in pairwise(map(ascending.count_below, edges))]
    lines = [
        Line(f"{usd(low)} to under {usd(high)}", tasks_address(scope, min_cost=exact(low), under=exact(high)), [count])
        for (low, high), count in zip(bands, counts, strict=True)
    ]
    traces = bars([Series("Tasks", "--accent", int)], counts, lines, x=[place + 0.5 for place in range(len(bands))])
    every = len(bands) // 7 + 1
    ticks = {"tickvals": list(range(0, len(edges), every)), "ticktext": list(map(usd, edges[::every]))}
    layout = {
        "xaxis": ticks | {"showgrid": False, "zeroline": False, "range": [0, len(bands)]},
        "yaxis": COUNT_AXIS | ({"dtick": 1} if max(counts, default=0) < 6 else {}),
        "bargap": 0.06,
        "height": 220,
    }
    return Figure("spread", "Cost per task", ["Cost", "Tasks"], lines, traces, layout)


def parts_of(task: Task) -> Figure:
    stored = task.token_cost
    delegated = Bill(task.session.row, as_row(rows.Task, vars(task)), price_book(task.project_id)).by_subagent()
    names = dict(task.session.subagents.filter(key__in=delegated).values_list("key", "name"))
    parts = [("Root agent", "--tokens", max(ZERO, stored - sum(delegated.values())))]
    parts += [(f"Subagent {names.get(key) or key}", "--cached", cost) for key, cost in delegated.items()]
    for charge in task.charges.exclude(kind=ChargeKind.TOKENS).order_by("pk"):
        colour = "--tools" if charge.kind == ChargeKind.TOOLS else "--containers"
        parts.append((priced_thing(charge.subject), colour, charge.amount))
    lines = [Line(name, "", [known(cost, task)]) for name, _, cost in parts]
    treemap = {
        "type": "treemap",
        "ids": [str(place) for place in range(len(parts))],
        "labels": [as_text(name) for name, _, _ in parts],
        "parents": [""] * len(parts),
        "values": [float(cost) for _, _, cost in parts],
        "text": [usd(cost) for _, _, cost in parts],
        "meta": [colour for _, colour, _ in parts],
        "hoverinfo": "label+text",
        "pathbar": {"visible": False},
        "tiling": {"pad": 0},
        "marker": {"pad": dict.fromkeys("tlrb", 0)},
        "textposition": "middle center",
    }
    layout = {"height": 260, "margin": dict.fromkeys("tlrb", 0), "uniformtext": {"minsize": 11, "mode": "hide"}}
    return Figure("parts", task.display_title, ["Part", "Cost"], lines, [treemap], layout)


def _axis(measure: str) -> Chart:
    return MONEY_AXIS if measure == "cost" else COUNT_AXIS


def group_name(group: str, key: str | None) -> str:
    if key is None:
        return "Not a tool: tokens and containers" if group == "tool" else "None or unknown"
    return Verdict.label_of(key) if group == "verdict" else key


def _sum_line(row: Row, name: str, scope: Scope) -> Line:
    return Line(name, tasks_address(scope), [row.tasks, *cells_of(row), row.incomplete_tasks])


def cells_of(spend: Any) -> list[Any]:
    money = [known(spend.token_cost, spend), spend.container_cost, spend.tool_cost]
    money += [known(spend.total_cost, spend), known(spend.high_cost, spend)]
    return [*money, *(spend.usage[:3] if spend.usage else [None] * 3), spend.container_minutes]
