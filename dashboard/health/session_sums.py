"""The `moments` of a scope's sessions: from rollups, and then put right for those that are not in just one."""

from collections.abc import Iterable, Iterator

from django.db.models import F

from dashboard.figures.cover import Cover, cover_of
from dashboard.figures.scope import Scope
from dashboard.figures.steps import StepNumber
from sessions.domain.exact_json import Json
from sessions.projections.daily.models import SessionRollup, SplitSession
from sessions.projections.daily.moments import MOMENTS, moments

_MAX_DAYS = 1000


def session_sums(scope: Scope) -> Json:
    has_rollups = "," not in scope.filters.get("verdict", "") and 0 < scope.length <= _MAX_DAYS
    cover = cover_of(scope) if has_rollups else None
    rows = [*_rolled_up(cover), *_corrections(cover)] if cover and cover.periods else moments(scope.tasks())
    return {name: sum(row[name] for row in rows) for name in MOMENTS}


def _rolled_up(cover: Cover) -> Iterable[Json]:
    rollups = cover.rollups(SessionRollup)
    if "verdict" not in cover.wanted:
        rollups = rollups.filter(verdict="")
    elif not cover.wanted["verdict"]:
        return []
    return rollups.values(*MOMENTS)


def _corrections(cover: Cover) -> Iterator[Json]:
    """Each such session as a whole, less the pieces of it that the rollups have."""
    others = (tasks.values("session") for tasks in cover.other_tasks())
    sessions = SplitSession.objects.filter(period__in=cover.periods).values("session").union(*others, all=True)
    tasks = cover.scope.tasks_among(session__in=sessions)
    for whole in moments(tasks):
        yield whole
        pieces = moments(tasks.filter(cover.in_rollups()), day=StepNumber(cover.scope.day_starts()), own=F("model"))
        yield from ({name: -total for name, total in each.items()} for each in pieces)
