"""A rollup has the columns of the rows that it adds up, so that one query can be asked of either."""

from collections.abc import Hashable
from typing import ClassVar

from django.db import models

from sessions.access.models import Project
from sessions.domain.exact_json import Json
from sessions.domain.money import ZERO
from sessions.projections.models import Spend, short_text
from sessions.projections.money import MoneyField

OF_THE_TASK = ("agent", "model", "verdict")
RANKED = ("total_cost", "duration_ms", "input_tokens", "container_minutes")
"""The columns by which pages list the largest tasks."""


class RollupZone(models.Model):
    """The time zone whose days a project's rollups are of. Without this row it has none."""

    project = models.OneToOneField(Project, models.PROTECT, related_name="+")
    name = short_text()


class StaleMark(models.Model):
    """The rollups of the day that holds this quarter hour are out of date.

    Every change adds one. If it relied on one that was there, that could be cleared before the change was committed.
    """

    project = models.ForeignKey(Project, models.PROTECT, related_name="+", db_index=False)
    quarter_hour = models.IntegerField()

    class Meta:
        indexes = [models.Index(fields=["project", "quarter_hour"], name="stale_marks")]


class RolledPeriod(models.Model):
    """A day that has rollups, or a month, whose rollups add up those of its days."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="+", db_index=False)
    start = models.IntegerField()
    stop = models.IntegerField()
    """Quarter hours, as for a range."""
    is_month = models.BooleanField()
    changes = models.BigIntegerField(default=0)
    """How often a day of the month has been rolled up."""
    changes_added = models.BigIntegerField(default=0)
    """How many of those the month's rollups have."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "start", "is_month"], name="one_rolled_period")]
        indexes = [
            models.Index(fields=["start"], condition=models.Q(changes__gt=models.F("changes_added")), name="months_due")
        ]


class Rollup(models.Model):
    """Rows of one period that agree in `SAME`, and in `kind_of`.

    Of the other columns it keeps the sum, unless they are in `LEAST` or `MOST`, or are packed lists.
    """

    SAME: ClassVar[tuple[str, ...]]
    LEAST: ClassVar[tuple[str, ...]] = ()
    MOST: ClassVar[tuple[str, ...]] = ()

    project = models.ForeignKey(Project, models.PROTECT, related_name="+", db_index=False)
    period = models.ForeignKey(RolledPeriod, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    quarter_hour = models.IntegerField()
    """The period's first."""
    weight = models.IntegerField(default=0)
    """How many rows it stands for."""

    class Meta:
        abstract = True
        indexes = [models.Index(fields=["period"], name="%(class)s_by_period")]

    @staticmethod
    def kind_of(row: Json) -> Hashable:
        """What queries test in a row, and must find the same in the sum."""
        return None


class OfTasks(Rollup):
    agent = short_text()
    model = short_text()
    verdict = short_text()

    class Meta(Rollup.Meta):
        abstract = True


class OfSpending(OfTasks, Spend):
    turn_count = models.IntegerField(default=0)
    cache_savings = MoneyField(default=ZERO)
    delegated_cost = MoneyField(default=ZERO)
    minimum_cost = MoneyField(default=ZERO)

    class Meta(Rollup.Meta):
        abstract = True

    @staticmethod
    def kind_of(row: Json) -> Hashable:
        return row["turn_count"] > 0, row["input_tokens"] is None, row["token_cost"] > 0, row["total_cost"] > 0


class TaskRollup(OfSpending):
    SAME = (*OF_THE_TASK, "cost_complete")
    MOST = tuple(f"most_{name}" for name in RANKED)

    most_total_cost = MoneyField()
    most_duration_ms = models.BigIntegerField(null=True)
    most_input_tokens = models.BigIntegerField(null=True)
    most_container_minutes = models.BigIntegerField()
    uncounted = models.IntegerField()
    unmetered = models.IntegerField()
    delegating = models.IntegerField()
    auto_tier = models.IntegerField()
    """How many tasks have each of `rows.DOUBTS`."""
    page_visits = models.BigIntegerField()
    durations = models.BinaryField()
    """Each task's, so that percentiles stay exact. Lists come last, so that SQLite need not read past them."""
    costs = models.BinaryField()


class LabelRollup(OfSpending):
    """A period that has rows for a key of metadata has all of its tasks in them."""

    SAME = (*OF_THE_TASK, "cost_complete", "name", "value")

    name = short_text()
    value = models.CharField(null=True)  # noqa: DJ001 - It is empty for the tasks that lack the key.
    """Null in a row that says only that the key is not rolled up."""

    class Meta:
        indexes = [models.Index(fields=["period", "name", "value"], name="labelrollup_by_period")]


class SessionRollup(OfTasks):
    """The sums of `moments`, over each session's tasks of one day and model. An empty verdict stands for all."""

    SAME = OF_THE_TASK

    counted = models.BigIntegerField()
    subsecond = models.BigIntegerField()
    tasks = models.BigIntegerField()
    tasks_squared = models.BigIntegerField()
    ended = models.BigIntegerField()
    ended_squared = models.BigIntegerField()
    timed = models.BigIntegerField()
    timed_squared = models.BigIntegerField()
    priced = models.BigIntegerField()
    priced_squared = models.BigIntegerField()
    cost = models.FloatField()
    cost_squared = models.FloatField()
    cost_by_priced = models.FloatField()


class SplitSession(Rollup):
    """It has tasks on several days or models, so `SessionRollup` counts it several times.

    Of any two of its days, at least the one that was rolled up later lists it.
    """

    SAME = ("session",)

    session = models.BigIntegerField()


class CallRollup(OfTasks):
    SAME = (*OF_THE_TASK, "tool", "ending")

    tool = short_text()
    ending = models.SmallIntegerField()
    durations = models.BinaryField()


class ChargeRollup(OfTasks):
    SAME = (*OF_THE_TASK, "kind", "subject", "meter", "has_rate", "long_tier", "ended_on")

    kind = short_text()
    subject = short_text()
    meter = short_text()
    has_rate = models.BooleanField()
    long_tier = short_text()
    ended_on = models.DateField(null=True)
    """Both are as `rows.billed_rows` gives them."""
    tasks = models.IntegerField()
    """A task counts in only one of a subject's rows."""
    quantity = models.BigIntegerField()
    amount = MoneyField()

    @staticmethod
    def kind_of(row: Json) -> Hashable:
        return bool(row["quantity"] > 0)


class FailureRollup(OfTasks):
    SAME = (*OF_THE_TASK, "group")
    LEAST, MOST = ("first_at", "tool", "pattern"), ("last_at",)

    group = models.CharField(max_length=16)
    first_at = models.DateTimeField()
    last_at = models.DateTimeField()
    tasks = models.IntegerField()
    incomplete_tasks = models.IntegerField()
    total_cost = MoneyField()
    """These three count each task once."""
    tool = short_text()
    pattern = short_text()

    class Meta:
        indexes = [models.Index(fields=["period", "group"], name="failurerollup_by_period")]


class FindingRollup(Rollup):
    """Its period is that of the findings themselves, and not of their sessions' tasks."""

    SAME = ("rule", "severity", "agent", "is_acknowledged", "cost_complete", "task_kinds", "follows")
    LEAST, MOST = ("first_at",), ("last_at",)

    rule = short_text()
    severity = short_text()
    agent = short_text()
    is_acknowledged = models.BooleanField()
    cost_complete = models.BooleanField()
    task_kinds = models.TextField()
    """In JSON, each pair of a verdict and a model that some task of the session has."""
    follows = models.IntegerField(null=True)
    """The quarter hour of the session's last such finding on an earlier day."""
    sessions = models.IntegerField()
    """A session counts on each day that it has one. In a longer span, count those that follow nothing in the span."""
    first_at = models.DateTimeField()
    last_at = models.DateTimeField()
    total_cost = MoneyField()
