"""Add up the tasks of a period as they now stand."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import Q, QuerySet, Sum, Value

from dashboard.costs.statements.figures import Figures, Kind
from dashboard.costs.statements.months import Month, Period
from dashboard.figures.rollups import Parts, charge_parts, task_parts
from dashboard.figures.scope import Scope
from sessions.access.models import Project
from sessions.domain.exact_json import Json
from sessions.domain.money import ZERO
from sessions.domain.prices import Meter
from sessions.domain.times import quarter_hour_of
from sessions.projections.costs.models import Charge, MeteringDue, RepricingDue
from sessions.projections.daily.rows import task_rows
from sessions.projections.models import Session
from sessions.projections.money import money_sum, summed

_COUNTS = {
    "number": Sum("weight", filter=Q(turn_count__gt=0)),
    "incomplete": Sum("weight", filter=Q(cost_complete=False)),
    **{f"all_{name}": Sum(name) for name in ("input_tokens", "cached_tokens", "output_tokens", "container_minutes")},
}
_OF_TASKS, _OF_FEES = _COUNTS | money_sum("token_cost", "container_cost", "tool_cost"), money_sum("amount")
_UNSETTLED = f"""
    EXISTS (SELECT 1 FROM {MeteringDue._meta.db_table} WHERE project_id = %s AND since < %s)
    OR EXISTS (SELECT 1 FROM {RepricingDue._meta.db_table}
               WHERE (SELECT project_id FROM {Session._meta.db_table} WHERE id = session_id) = %s)"""


class Count(NamedTuple):
    figures: Figures
    settled: bool
    """False while tasks wait to be repriced, or for their share of a container. The figures are then half way."""


def count(project: Project, period: Period) -> Count:
    """For posting or closing. It is one statement, so that on PostgreSQL too all of it is read at one moment."""
    start, end = map(quarter_hour_of, period)
    tasks = project.tasks.filter(quarter_hour__gte=start, quarter_hour__lt=end)
    fees = Charge.objects.filter(meter=Meter.REPORTED, task__in=tasks.filter(tool_cost__gt=ZERO))
    of_tasks, task_values = _summing(task_rows(tasks), _OF_TASKS).query.sql_with_params()
    of_fees, fee_values = _summing(fees, _OF_FEES).query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT {_UNSETTLED}, tasks.*, fees.* FROM ({of_tasks}) AS tasks, ({of_fees}) AS fees",
            [project.pk, connection.ops.adapt_datetimefield_value(period.end), project.pk, *task_values, *fee_values],
        )
        unsettled, *sums = cursor.fetchone()
    return Count(_figures([dict(zip([*_OF_TASKS, *_OF_FEES], sums, strict=True))]), not unsettled)


def figures_so_far(project: Project, month: Month, period: Period) -> Figures:
    """For showing an open month. It has the same figures, from rollups."""
    scope = Scope(project, month.first_day, month.last_day, project.zone)
    first, last = scope.quarter_hours().values()
    if [first, last + 1] != [*map(quarter_hour_of, period)]:  # It meets a month that was closed in another zone.
        return count(project, period).figures
    fees: Parts = [part.filter(meter=Meter.REPORTED) for part in charge_parts(scope)]
    queries = [*(_summing(each, _OF_TASKS) for each in task_parts(scope)), *(_summing(each, _OF_FEES) for each in fees)]
    return _figures([row for query in queries for row in query])


def _summing(rows: QuerySet[Any], sums: Json) -> QuerySet[Any]:
    """As `aggregate`, but it is not run yet."""
    one_row: QuerySet[Any] = rows.values(everything=Value(1)).annotate(**sums).values(*sums)
    return one_row


def _figures(rows: Sequence[Json]) -> Figures:
    sums = {name: sum(int(row.get(name) or 0) for row in rows) for name in (*_OF_TASKS, *_OF_FEES)}
    tokens, containers, tools, fees = (
        summed(sums, each) for each in ("token_cost", "container_cost", "tool_cost", "amount")
    )
    costs = {Kind.TOKENS: tokens, Kind.CONTAINERS: containers, Kind.TOOLS: tools - fees, Kind.FEES: fees}
    number, incomplete, read, cached, written, minutes = (sums[name] for name in _COUNTS)
    return Figures(number, incomplete, read, cached, written, minutes, costs)
