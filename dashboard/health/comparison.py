"""Whether two selections of tasks differ by more than chance would make them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from dashboard.figures.scope import Scope
from dashboard.health import intervals
from dashboard.health.intervals import Estimate
from dashboard.health.measures import Health, measure
from dashboard.health.session_sums import session_sums
from sessions.domain.money import dollars
from sessions.domain.rows import Verdict
from sessions.projections.daily.moments import COUNTS

FEWEST_SESSIONS = 10
CLOSE_SHARES, CLOSE_RATIO = 0.1, 0.25
"""Two sides are called alike only if the interval rules out a larger difference than this."""
Conclusion = Literal["better", "worse", "no_clear_difference", "too_few"]


@dataclass
class Sample:
    """One side. Each size is an effective one, since a session's tasks are not independent."""

    scope: Scope
    health: Health
    sessions: int
    counted: int
    """How many of its tasks have token counts."""
    in_whole_seconds: bool
    size: float
    ended_size: float
    timed_size: float
    priced_size: float
    cost: Estimate | None
    """Of a task that has ended and whose whole cost is known."""


@dataclass
class Contrast:
    name: str
    sides: list[Estimate | None]
    difference: Estimate | None
    conclusion: Conclusion

    @property
    def is_clear(self) -> bool:
        return self.conclusion in ("better", "worse")


def sample_of(scope: Scope) -> Sample:
    sums = session_sums(scope)
    sizes = {name: intervals.effective_size(sums[name], sums[f"{name}_squared"]) for name in COUNTS}
    cost = None
    if sizes["priced"]:
        squares = {"squares": sums["cost_squared"], "task_squares": sums["priced_squared"]}
        units = intervals.mean(sums["cost"], sums["priced"], products=sums["cost_by_priced"], **squares)
        cost = Estimate(*(each * float(dollars(1)) for each in units))
    return Sample(
        scope,
        measure(scope)[()],
        sessions=sums["weight"],
        counted=sums["counted"],
        in_whole_seconds=not sums["subsecond"],
        size=sizes["tasks"],
        ended_size=sizes["ended"],
        timed_size=sizes["timed"],
        priced_size=sizes["priced"],
        cost=cost,
    )


def contrasts(samples: list[Sample]) -> list[Contrast]:
    def of(name: str, estimate: Callable[[Sample], Estimate | None], size: str, **how: Any) -> Contrast:
        smallest = min(getattr(each, size) for each in samples)
        return contrast(name, [estimate(each) for each in samples], smallest, **how)

    return [
        of("succeeded", _share(Verdict.COMPLETED), "ended_size", is_share=True, more_is_better=True),
        of("completed_with_errors", _share(Verdict.COMPLETED_WITH_ERRORS), "ended_size", is_share=True),
        of("failed", _share(Verdict.FAILED), "ended_size", is_share=True),
        of("p50_seconds", _duration(50), "timed_size"),
        of("p95_seconds", _duration(95), "timed_size"),
        of("cost_per_task", lambda sample: sample.cost, "priced_size"),
    ]


def contrast(
    name: str, sides: list[Estimate | None], size: float, *, is_share: bool = False, more_is_better: bool = False
) -> Contrast:
    first, second = sides
    if not (first and second):
        return Contrast(name, sides, None, "too_few")
    change = intervals.difference(first, second)
    # Rounding can leave a hair's difference between amounts that are all the same.
    least, close = 1e-9 * first.value, CLOSE_SHARES if is_share else CLOSE_RATIO * first.value
    if size < FEWEST_SESSIONS:
        return Contrast(name, sides, change, "too_few")
    if change.low > least or change.high < -least:
        return Contrast(name, sides, change, "better" if (change.value > 0) == more_is_better else "worse")
    return Contrast(name, sides, change, "no_clear_difference" if max(-change.low, change.high) <= close else "too_few")


def _share(verdict: str) -> Callable[[Sample], Estimate | None]:
    def estimate(sample: Sample) -> Estimate | None:
        value = sample.health.share(verdict)
        return intervals.share(value, sample.ended_size) if value is not None and sample.ended_size else None

    return estimate


def _duration(percent: int) -> Callable[[Sample], Estimate | None]:
    def estimate(sample: Sample) -> Estimate | None:
        value, durations = sample.health.seconds_at(percent), sample.health.milliseconds
        if value is None or not sample.timed_size:
            return None
        _, low, high = intervals.quantile(value * 1000, durations, percent / 100, sample.timed_size)
        # A capture that has only whole seconds can make a change of a few milliseconds look like a certain second.
        rounding = 0.5 if sample.in_whole_seconds else 0
        return Estimate(value, max(0, low / 1000 - rounding), high / 1000 + rounding)

    return estimate
