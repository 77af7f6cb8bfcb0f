"""Which of a project's days and months have rollups that are up to date."""

from typing import NamedTuple

from sessions.access.models import Project
from sessions.infrastructure import sql
from sessions.infrastructure.days import days_holding, find_zone
from sessions.projections.daily.models import RolledPeriod, RollupZone, StaleMark
from sessions.projections.models import Task

ALL_TIME = range(-(2**31), 2**31 - 1)
_MIXED = f"""SELECT 1 FROM {Task._meta.db_table}
             WHERE project_id = %s AND cost_by_model IS NOT NULL ORDER BY quarter_hour LIMIT 1"""
_ZONE = f"SELECT name, ({_MIXED}) FROM {RollupZone._meta.db_table} WHERE project_id = %s"
_MARKS = f"""SELECT DISTINCT quarter_hour FROM {StaleMark._meta.db_table}
             WHERE project_id = %s AND quarter_hour >= %s AND quarter_hour < %s"""
_PERIODS = f"""SELECT id, start, stop, is_month FROM {RolledPeriod._meta.db_table}
               WHERE project_id = %s AND start >= %s AND start < %s AND changes = changes_added"""


class Standing(NamedTuple):
    zone: str | None
    stale_days: list[range]
    periods: list[tuple[int, int, int, bool]]
    """The id, start, stop and `is_month` of each. One that has a stale day must not be read."""
    may_mix_models: bool = True
    """False if no task has a subagent with a model of its own. Rollups leave those out, so it saves many queries."""


def standing_of(project: Project, within: range = ALL_TIME) -> Standing:
    [(name, mixed)] = sql.fetch(_ZONE, project.pk, project.pk) or [(None, None)]
    if not (name and (zone := find_zone(name))):
        return Standing(None, [], [])
    # In this order, because clearing a day's marks puts its month out of date.
    marks = sql.fetch(_MARKS, project.pk, within.start, within.stop)
    periods = sql.fetch(_PERIODS, project.pk, within.start, within.stop)
    return Standing(name, days_holding((each for (each,) in marks), zone), periods, bool(mixed))
