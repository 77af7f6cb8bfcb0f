"""The headline figures, each with its trend and the address of its tasks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from django.contrib.humanize.templatetags.humanize import intcomma
from django.template.defaultfilters import pluralize

from dashboard.figures.changes import relative_change
from dashboard.figures.scope import Scope
from dashboard.figures.sparklines import sparkline
from dashboard.health.measures import Health
from dashboard.health.summary import Summary
from dashboard.health.wording import dollars, percent, points
from sessions.domain.rows import Verdict
from sessions.web.display import duration


@dataclass(frozen=True)
class Measure:
    name: str
    read: Callable[[Health], Any]
    say: Callable[[Any], str]
    note: Callable[[Health], str]
    query: dict[str, str] = field(default_factory=dict)
    verdict: str = ""
    """For a share, the verdict of the tasks that it counts."""
    tone: str = ""

    def shown(self, health: Health, least_places: int = 2) -> str:
        value = self.read(health)
        if value is None:
            has_none = not health.ended or (self is COST_PER_SUCCESS and not health.succeeded)
            return "–" if has_none else "unknown"
        if self is COST_PER_SUCCESS:
            return "at least " * (not health.cost_complete) + dollars(value, least_places)
        return self.say(value)

    def address(self, scope: Scope) -> str:
        """Empty if the filters leave out the very tasks that it counts."""
        if not self.verdict:
            return scope.tasks_address(**self.query)
        is_included = self.verdict in scope.asked.getlist("verdict", [self.verdict])
        return scope.tasks_address(verdict=self.verdict) if is_included else ""


class Tile(NamedTuple):
    name: str
    figure: str
    is_lower_bound: bool
    note: str
    address: str
    change: str
    before: str
    trend: str
    tone: str


def _tasks(count: int) -> str:
    return f"{count:,} task{pluralize(count)}"


def _share(name: str, verdict: str, tone: str) -> Measure:
    def note(health: Health) -> str:
        return f"{health.verdicts[verdict]:,} of {health.ended:,} that ended"

    return Measure(name, lambda health: health.share(verdict), percent, note, verdict=verdict, tone=tone)


def _duration(name: str, rank: int) -> Measure:
    def note(health: Health) -> str:
        return f"of {_tasks(len(health.milliseconds))} timed"

    return Measure(name, lambda health: health.seconds_at(rank), duration, note, {"only": "timed", "sort": "duration"})


def _unfinished(health: Health) -> str:
    return f"{health.tasks - health.ended:,} unfinished" if health.ended < health.tasks else "all ended"


def _spent(health: Health) -> str:
    if not (health.total_cost or health.cost_complete):
        return "no cost is known"
    return f"{dollars(health.total_cost)}{'' if health.cost_complete else ' or more'} in all"


TASKS = Measure("Tasks", lambda health: health.tasks, intcomma, _unfinished)
SUCCEEDED = _share("Succeeded", Verdict.COMPLETED.value, "good")
WITH_ERRORS = _share("Completed with errors", Verdict.COMPLETED_WITH_ERRORS.value, "warn")
FAILED = _share("Failed", Verdict.FAILED.value, "bad")
MEDIAN, P95 = _duration("Median duration", 50), _duration("p95 duration", 95)
COST_PER_SUCCESS = Measure(
    "Cost per successful task", lambda health: health.cost_per_success, dollars, _spent, {"sort": "cost"}
)
WAITING = Measure(
    "Waiting for people",
    lambda health: round(health.waiting_seconds),
    duration,
    lambda health: f"in {_tasks(health.waiting_tasks)}",
    {"only": "waited"},
)
MEASURES = (TASKS, SUCCEEDED, WITH_ERRORS, FAILED, MEDIAN, P95, COST_PER_SUCCESS, WAITING)


def tiles(scope: Scope, summary: Summary) -> list[Tile]:
    now, before = summary.whole.total, summary.before
    return [
        Tile(
            each.name,
            each.shown(now).removeprefix("at least "),
            each.shown(now).startswith("at least "),
            each.note(now),
            each.address(scope),
            _change(each, before, now) if before else "",
            each.shown(before) if before else "",
            trend(each, summary.step_names, summary.whole.steps),
            each.tone,
        )
        for each in MEASURES
    ]


def trend(measure: Measure, steps: Sequence[str], healths: Sequence[Health]) -> str:
    """From zero to the highest value, or for the share that succeeded, to all."""
    values = [measure.read(health) if health.tasks else None for health in healths]
    titles = [f"{step}: {measure.shown(each)}" for step, each in zip(steps, healths, strict=True)]
    return sparkline(values, titles, top=1 if measure is SUCCEEDED else None)


def _change(measure: Measure, before: Health, now: Health) -> str:
    old, new = measure.read(before), measure.read(now)
    if old is None or new is None:
        return ""
    return f"{points(new - old)} points" if measure.verdict else relative_change(Decimal(old), Decimal(new))
