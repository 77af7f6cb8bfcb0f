"""Which of a project's days and months have rollups that are up to date."""

from typing import NamedTuple

from sessions.access.models import Project
from sessions.infrastructure import sql
from sessions.infrastructure.days import days_holding, find_zone
from sessions.projections.daily.models import RolledPeriod, RollupZone, StaleMark

ALL_TIME = range(-(2**31), 2**31 - 1)
_ZONE = f"SELECT name FROM {RollupZone._meta.db_table} WHERE project_id = %s"
_MARKS = f"""SELECT DISTINCT quarter_hour FROM {StaleMark._meta.db_table}
             WHERE project_id = %s AND quarter_hour >= %s AND quarter_hour < %s"""
_PERIODS = f"""SELECT id, start, stop, is_month FROM {RolledPeriod._meta.db_table}
               WHERE project_id = %s AND start >= %s AND start < %s AND changes = changes_added"""


class Standing(NamedTuple):
    zone: str | None
    stale_days: list[range]
    periods: list[tuple[int, int, int, bool]]
    """The id, start, stop and `is_month` of each. One that has a stale day must not be read."""


def standing_of(project: Project, within: range = ALL_TIME) -> Standing:
    names = [name for (name,) in sql.fetch(_ZONE, project.pk)]
    if not (names and (zone := find_zone(names[0]))):
        return Standing(None, [], [])
    # In this order, because clearing a day's marks puts its month out of date.
    marks = sql.fetch(_MARKS, project.pk, within.start, within.stop)
    periods = sql.fetch(_PERIODS, project.pk, within.start, within.stop)
    return Standing(names[0], days_holding((each for (each,) in marks), zone), periods)
