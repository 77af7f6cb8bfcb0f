"""The tasks with the most of something, found without reading the others."""

from django.db.models import F, QuerySet

from dashboard.figures.cover import Cover, cover_of, one_of
from dashboard.figures.scope import Scope
from sessions.infrastructure.days import quarter_hours_of_day
from sessions.projections.daily.models import TaskRollup
from sessions.projections.models import Task

_MAX_SOUGHT, _MAX_DAYS = 500, 100


def largest_tasks(scope: Scope, column: str, count: int) -> QuerySet[Task]:
    """At least the first `count`, in order, and with unknowns last. The column is one of those that are `RANKED`."""
    order = F(column).desc(nulls_last=True), "pk"
    cover = cover_of(scope, by_day=True) if 0 < count <= _MAX_SOUGHT else None
    if not (cover and (parts := _holding_the_largest(cover, column, count))):
        return scope.tasks().order_by(*order)
    ids = [pk for part in parts for pk in part.order_by(*order).values_list("pk", flat=True)[:count]]
    return Task.objects.filter(pk__in=ids).order_by(*order)


def _holding_the_largest(cover: Cover, column: str, count: int) -> list[QuerySet[Task]]:
    """Each rollup has a task as large as its `most`, so the last of the largest rollups sets a floor."""
    scope, most = cover.scope, f"most_{column}"
    rollups = cover.rollups(TaskRollup).exclude(**{most: None})
    largest = list(rollups.order_by(f"-{most}").values_list(most, "quarter_hour")[: 2 * count])
    if len(largest) < count:
        return []
    floor = largest[count - 1][0]
    starts = {start for value, start in largest if value >= floor}
    if len(starts) > _MAX_DAYS or largest[-1][0] == floor:  # More may be level with it, on any day.
        parts = [scope.tasks()]
    else:
        quarter_hours = [each for start in starts for each in quarter_hours_of_day(start, scope.zone)]
        rolled = scope.during(None, None).tasks().filter(cover.in_rollups(), quarter_hour__in=one_of(quarter_hours))
        parts = [rolled, *cover.other_tasks()]
    return [part.filter(**{f"{column}__gte": floor}) for part in parts]
