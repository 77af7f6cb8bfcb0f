"""Post the difference between what a closed month costs now, and how much of it is on statements.

Only sums are compared. A rebuild, a join or an erasure replaces tasks, and posts nothing if they cost the same.
"""

from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from dashboard.costs.statements.counting import count
from dashboard.costs.statements.figures import Figures, Kind, differences
from dashboard.costs.statements.models import Booked, Closing, calendar_of, lock_statements
from dashboard.costs.statements.months import Period
from sessions.access.models import Project
from sessions.domain.money import exact
from sessions.domain.prices import Meter
from sessions.domain.times import quarter_hour_of, start_of_quarter_hour
from sessions.infrastructure.full_disk import unless_disk_is_full
from sessions.log.segments import WATCHBILL, log_administration
from sessions.projections.daily.models import StaleMark

ADJUSTED = "statement.adjusted"
_KIND_OF_METER: dict[str, Kind] = {Meter.CALL: Kind.TOOLS, Meter.MINUTE: Kind.CONTAINERS, Meter.BLOCK: Kind.CONTAINERS}


def post_due_adjustments() -> None:
    due = Booked.objects.filter(due=True).values_list("closing__project", flat=True)
    changing = StaleMark.objects.values_list("project", flat=True).distinct()
    for project in Project.objects.filter(pk__in={*changing, *due}):
        post_adjustments(project)


def post_before_reading(project: Project) -> bool:
    """Return whether the statements are up to date. They can be read on a full disk, where nothing can be posted."""
    with unless_disk_is_full():
        return post_adjustments(project)
    return False


def post_adjustments(project: Project) -> bool:
    """Return False if a month had to wait for repricing or metering to finish. It stays due."""
    closings = list(project.closings.order_by("month"))
    # In this order, because rolling a day up turns its marks into `due`.
    changed = {each.pk for each in closings if _has_stale_days(project, each.period)}
    changed.update(Booked.objects.filter(closing__project=project, due=True).values_list("closing", flat=True))
    posted = [_post(project, each) for each in closings if each.pk in changed]
    return all(posted)


def mark_due(project: Project, day: range, **_: Any) -> None:
    """Every change to a task marks its day as stale. This remembers that, once the day's marks are cleared."""
    start, end = map(start_of_quarter_hour, (day.start, day.stop))
    Booked.objects.filter(closing__in=project.closings.filter(starts_at__lt=end, ends_at__gt=start)).update(due=True)


def newest_rate(project: Project) -> int:
    return project.rates.aggregate(newest=Max("pk"))["newest"] or 0


def _has_stale_days(project: Project, period: Period) -> bool:
    start, end = map(quarter_hour_of, period)
    return StaleMark.objects.filter(project=project, quarter_hour__gte=start, quarter_hour__lt=end).exists()


@transaction.atomic
def _post(project: Project, closing: Closing) -> bool:
    lock_statements(project)
    # Locked before the count, so that `mark_due` for a change that the count misses comes after `due` is cleared.
    booked = Booked.objects.select_for_update().get(closing=closing)
    rates = list(project.rates.filter(pk__gt=booked.last_rate))
    figures, settled = count(project, closing.period)
    if not settled:
        return False
    last_day = (closing.ends_at - datetime.resolution).date()  # In UTC, as the days of prices are.
    repriced = {_KIND_OF_METER.get(each.meter, Kind.TOKENS) for each in rates if each.starts_on <= last_day}
    now = timezone.now()
    for amount, reason, incomplete_tasks in differences(Figures.from_json(booked.figures), figures, repriced):
        adjustment = project.adjustments.create(
            month=str(calendar_of(project).open_month_at(now)),
            for_month=closing.month,
            amount=exact(amount),
            incomplete_tasks=incomplete_tasks,
            reason=reason,
            at=now,
        )
        log_administration(project, ADJUSTED, by=WATCHBILL, month=adjustment.month, **adjustment.as_json())
    booked.figures, booked.due = figures.as_json(), False
    booked.last_rate = max([booked.last_rate, *(each.pk for each in rates)])
    booked.save()
    return True
