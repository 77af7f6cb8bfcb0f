"""Say that days' rollups are out of date, in the transaction that changes their rows."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain

from sessions.access.models import Project
from sessions.domain.state import State
from sessions.domain.times import quarter_hour_of, start_of_quarter_hour
from sessions.infrastructure import sql
from sessions.infrastructure.days import quarter_hours_of_day
from sessions.projections.daily.models import StaleMark
from sessions.projections.findings.models import Finding
from sessions.projections.models import Session, Task

_MARK = f"""INSERT INTO {StaleMark._meta.db_table} (project_id, quarter_hour)
            SELECT DISTINCT project_id, quarter_hour FROM {Task._meta.db_table} WHERE """
_NEXT_TASK = f"""SELECT quarter_hour FROM {Task._meta.db_table}
                 WHERE project_id = %s AND quarter_hour >= %s ORDER BY quarter_hour LIMIT 1"""


def mark_stale(places: Iterable[tuple[int, int]]) -> None:
    """Each is a project's id and a quarter hour."""
    sql.insert_fields(StaleMark, [{"project_id": project, "quarter_hour": each} for project, each in set(places)])


def mark_days_of_tasks(where: str, *values: object) -> None:
    sql.fetch(_MARK + where, *values)


def mark_days_of_session(session: Session) -> None:
    mark_days_of_tasks("session_id = %s", session.pk)
    mark_stale((session.project_id, quarter_hour_of(at)) for at in session.findings.values_list("at", flat=True))


def mark_every_day(project: Project) -> None:
    """It steps through the indexes a day at a time, so its time does not depend on what the days hold."""
    days = chain(_days_of_tasks(project), _days_of_findings(project))
    mark_stale((project.pk, day.start) for day in days)


def quarter_hours_of_findings(state: State) -> Iterator[int]:
    """Those that saving the state bears on. A finding's rollup knows of its session's tasks and other findings."""
    tasks, findings = state.tasks, state.findings
    has_changed = (
        any(findings.changed())
        or findings.removed_ids()
        or state.session.agent != state.saved_session["agent"]
        or tasks.removed_ids()
        or any(any(tasks.with_new(name)) for name in ("verdict", "model", "cost_by_model"))
        or any(task.cost_by_model for task in tasks.with_new("charges"))
    )
    if has_changed:
        yield from (quarter_hour_of(each.at) for each in findings.all())
        yield from (quarter_hour_of(was["at"]) for was in findings.saved.values())


def _days_of_tasks(project: Project) -> Iterator[range]:
    since = -(2**31)
    while found := sql.fetch(_NEXT_TASK, project.pk, since):
        [(start,)] = found
        yield (day := quarter_hours_of_day(start, project.zone))
        since = max(day.stop, start + 1)


def _days_of_findings(project: Project) -> Iterator[range]:
    since = datetime.min.replace(tzinfo=UTC)
    while found := sql.select(Finding, "project_id = %s AND at >= %s ORDER BY at LIMIT 1", project.pk, since):
        yield (day := quarter_hours_of_day(quarter_hour_of(found[0].at), project.zone))
        since = max(start_of_quarter_hour(day.stop), found[0].at + datetime.resolution)
