"""Make the rollups of the days that are out of date, and then of their months.

Rows are read outside any transaction, since on SQLite one holds up every writer.
"""

from datetime import tzinfo

from django.db import transaction
from django.db.models import F, Q
from django.dispatch import Signal
from django.utils import timezone

from sessions.access.models import Project
from sessions.domain.times import quarter_hour_of
from sessions.infrastructure import sql
from sessions.infrastructure.days import days_holding, quarter_hours_of_month
from sessions.projections.daily import models
from sessions.projections.daily.adding import added_up, columns_of
from sessions.projections.daily.gathering import Rollups, rollups_of_day
from sessions.projections.daily.labels import lacking_keys
from sessions.projections.daily.marking import mark_every_day
from sessions.projections.daily.models import RolledPeriod, Rollup, RollupZone, StaleMark

_ROLLUPS: tuple[type[Rollup], ...] = (
    *(models.TaskRollup, models.LabelRollup, models.SessionRollup, models.SplitSession),
    *(models.CallRollup, models.ChargeRollup, models.FailureRollup, models.FindingRollup),
)

day_rolled_up = Signal()
"""Sent with `project` and `day`, its quarter hours, in the transaction that clears the day's marks."""


def roll_up_stale_days() -> None:
    zones = dict(RollupZone.objects.values_list("project", "name"))
    for project in Project.objects.all():
        zone = project.zone
        if zones.get(project.pk) != str(zone):
            _start_again(project, zone)
        stale = StaleMark.objects.filter(project=project).values_list("quarter_hour", flat=True).distinct()
        for day in reversed(days_holding(stale, zone)):
            _roll_up_day(project, zone, day)
    # The present month would be made again every minute, and be out of date before anyone read it.
    is_wanted = Q(stop__lte=quarter_hour_of(timezone.now())) | Q(changes_added__gt=0)
    for month in RolledPeriod.objects.filter(is_wanted, changes__gt=F("changes_added")).order_by("-start"):
        _roll_up_month(month)


@transaction.atomic
def _start_again(project: Project, zone: tzinfo) -> None:
    _lock(project.pk)
    if RollupZone.objects.filter(project=project, name=str(zone)).exists():
        return  # Another worker has.
    for model in _ROLLUPS:
        sql.delete(model, "project_id = %s", project.pk)
    sql.delete(RolledPeriod, "project_id = %s", project.pk)
    mark_every_day(project)
    RollupZone.objects.update_or_create(project=project, defaults={"name": str(zone)})


def _roll_up_day(project: Project, zone: tzinfo, day: range) -> None:
    within = StaleMark.objects.filter(project=project, quarter_hour__gte=day.start, quarter_hour__lt=day.stop)
    if not (marks := list(within.values_list("pk", flat=True))):
        return
    rollups = rollups_of_day(project, day)
    with transaction.atomic():
        _lock(project.pk)
        is_same_zone = RollupZone.objects.filter(project=project, name=str(zone)).exists()
        if not (is_same_zone and set(marks) <= {*within.values_list("pk", flat=True)}):
            return  # Another worker has been here since, and may have read later rows.
        _replace(_period(project, day, is_month=False), rollups)
        month = _period(project, quarter_hours_of_month(day.start, zone), is_month=True)
        RolledPeriod.objects.filter(pk=month.pk).update(changes=F("changes") + 1)
        for start in range(0, len(marks), sql.MAX_VALUES):
            sql.delete(StaleMark, "id IN %s", marks[start : start + sql.MAX_VALUES])
        day_rolled_up.send(Project, project=project, day=day)


def _roll_up_month(month: RolledPeriod) -> None:
    within = RolledPeriod.objects.filter(project=month.project_id, start__gte=month.start, start__lt=month.stop)
    days = list(within.filter(is_month=False).values_list("pk", flat=True))
    rows = {
        model: list(model._default_manager.filter(period__in=days).values("period", *columns_of(model)))
        for model in _ROLLUPS
    }
    rows[models.LabelRollup] += list(lacking_keys(rows[models.LabelRollup], rows[models.TaskRollup]))
    rollups = {model: list(added_up(model, each)) for model, each in rows.items()}
    with transaction.atomic():
        _lock(month.project_id)
        if RolledPeriod.objects.filter(pk=month.pk, changes=month.changes).update(changes_added=month.changes):
            _replace(month, rollups)


def _lock(project_id: int) -> None:
    sql.lock(f"rollups {project_id}")


def _period(project: Project, span: range, *, is_month: bool) -> RolledPeriod:
    return RolledPeriod.objects.get_or_create(project=project, start=span.start, stop=span.stop, is_month=is_month)[0]


def _replace(period: RolledPeriod, rollups: Rollups) -> None:
    place = {"project_id": period.project_id, "period_id": period.pk, "quarter_hour": period.start}
    for model, rows in rollups.items():
        sql.delete(model, "period_id = %s", period.pk)
        sql.insert_fields(model, [row | place for row in rows])
