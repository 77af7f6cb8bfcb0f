"""Spending by each key of metadata, except those for which a rollup would be nearly as large as the tasks."""

from collections import defaultdict
from collections.abc import Iterator

from django.db.models import QuerySet

from sessions.domain.exact_json import Json
from sessions.infrastructure import sql
from sessions.projections.daily.models import LabelRollup
from sessions.projections.models import Label, Task

MAX_KEYS, MAX_VALUES, TASKS_PER_VALUE = 20, 50, 5
"""In a day. A key can have more values if each has so many tasks."""


def label_rows(tasks: QuerySet[Task], each_task: list[Json]) -> Iterator[Json]:
    """`each_task` has the same tasks' columns."""
    keys = defaultdict[str, dict[int, str]](dict)
    labels = Label.objects.filter(session__in=tasks.values("session"))
    for name, session, value in labels.values_list("name", "session", "value"):
        keys[name][session] = value
    most_values = max(MAX_VALUES, len(each_task) // TASKS_PER_VALUE)
    few = [name for name, values in keys.items() if len(set(values.values())) <= most_values]
    rolled = sorted(few, key=lambda name: (-len(keys[name]), name))[:MAX_KEYS]
    for name in keys.keys() - rolled:
        yield vars(sql.new(LabelRollup, name=name, value=None))
    for name in rolled:
        yield from (task | {"name": name, "value": keys[name].get(task["session"], "")} for task in each_task)


def lacking_keys(label_rollups: list[Json], task_rollups: list[Json]) -> Iterator[Json]:
    """For a month: the tasks of the days on which no session had one of its keys."""
    days = defaultdict(set)
    for row in label_rollups:
        days[row["name"]].add(row["period"])
    not_rolled = {row["name"] for row in label_rollups if row["value"] is None}
    for name in days.keys() - not_rolled:
        yield from (row | {"name": name, "value": ""} for row in task_rollups if row["period"] not in days[name])
