"""Read one day's rows, and make its rollups from them."""

import json
from collections import defaultdict
from collections.abc import Iterator

from django.db.models import Count, F, Max, Min, Q, QuerySet

from sessions.access.models import Project
from sessions.domain.exact_json import Json
from sessions.domain.money import ZERO, to_units
from sessions.domain.prices import ChargeKind
from sessions.domain.times import quarter_hour_of, start_of_quarter_hour
from sessions.projections.calls.models import Failure
from sessions.projections.daily import models
from sessions.projections.daily.adding import added_up, columns_of
from sessions.projections.daily.labels import label_rows
from sessions.projections.daily.models import OF_THE_TASK, RANKED, Rollup
from sessions.projections.daily.moments import moments
from sessions.projections.daily.number_lists import Listed, from_listed
from sessions.projections.daily.rows import DOUBTS, TASKS_OWN, billed_rows, call_rows, doubt_rows
from sessions.projections.findings.models import Finding
from sessions.projections.models import Task

Rollups = dict[type[Rollup], list[Json]]


def rollups_of_day(project: Project, day: range) -> Rollups:
    tasks = project.tasks.filter(quarter_hour__gte=day.start, quarter_hour__lt=day.stop)
    each_task = list(_tasks(tasks))
    rows: dict[type[Rollup], Iterator[Json]] = {
        models.TaskRollup: iter(each_task),
        models.LabelRollup: label_rows(tasks, each_task),
        models.SessionRollup: _sessions(tasks),
        models.SplitSession: _split_sessions(tasks, day),
        models.CallRollup: _calls(tasks),
        models.ChargeRollup: _charges(tasks),
        models.FailureRollup: _failures(tasks),
        models.FindingRollup: _findings(project, day),
    }
    return {model: list(added_up(model, each)) for model, each in rows.items()}


def _tasks(tasks: QuerySet[Task]) -> Iterator[Json]:
    own = {*columns_of(models.TaskRollup)} & {field.name for field in Task._meta.fields}
    for task in doubt_rows(tasks).values("session", "duration_ms", *own, *DOUBTS):
        task |= {"weight": 1, "durations": [task["duration_ms"]], "costs": [to_units(task["total_cost"])]}
        yield task | {f"most_{name}": task[name] for name in RANKED}


def _sessions(tasks: QuerySet[Task]) -> Iterator[Json]:
    yield from moments(tasks, OF_THE_TASK)
    yield from (row | {"verdict": ""} for row in moments(tasks, ("agent", "model")))


def _split_sessions(tasks: QuerySet[Task], day: range) -> Iterator[Json]:
    sessions = Task.objects.filter(session__in=tasks.values("session")).values("session")
    reach = sessions.annotate(first=Min("quarter_hour"), last=Max("quarter_hour"), models=Count("model", distinct=True))
    for row in reach.filter(Q(first__lt=day.start) | Q(last__gte=day.stop) | Q(models__gt=1)):
        yield {"session": row["session"], "weight": 1}


def _calls(tasks: QuerySet[Task]) -> Iterator[Json]:
    """There are many more of these, and no sum can overflow, so the database adds them up."""
    groups = call_rows(tasks).values("tool", "ending", **TASKS_OWN)
    for group in groups.annotate(count=Count("*"), numbers=Listed("duration_ms")):
        yield group | {"weight": group["count"], "durations": from_listed(group["numbers"])}


def _charges(tasks: QuerySet[Task]) -> Iterator[Json]:
    seen = set()
    for charge in billed_rows(tasks).values("task", "quantity", "amount", *models.ChargeRollup.SAME):
        paying = charge["task"], charge["kind"], charge["subject"]
        yield charge | {"weight": 1, "tasks": int(paying not in seen)}
        seen.add(paying)


def _failures(tasks: QuerySet[Task]) -> Iterator[Json]:
    seen, columns = set(), ("task", "group", "tool", "pattern", "at", "task__total_cost", "task__cost_complete")
    for row in Failure.objects.filter(task__in=tasks).values(*columns, *(f"task__{name}" for name in OF_THE_TASK)):
        failure: Json = {name.removeprefix("task__"): value for name, value in row.items()}
        is_first = (failure["task"], failure["group"]) not in seen
        seen.add((failure["task"], failure["group"]))
        yield failure | {
            "weight": 1,
            "first_at": failure["at"],
            "last_at": failure["at"],
            "tasks": int(is_first),
            "incomplete_tasks": int(is_first and not failure["cost_complete"]),
            "total_cost": failure["total_cost"] if is_first else ZERO,
        }


def _findings(project: Project, day: range) -> Iterator[Json]:
    start, stop = map(start_of_quarter_hour, (day.start, day.stop))
    found = project.findings.filter(at__gte=start, at__lt=stop)
    series, is_acknowledged = ("session", "rule", "is_acknowledged"), Q(acknowledged_at__isnull=False)
    earlier = Finding.objects.filter(session__in=found.values("session"), at__lt=start)
    latest = earlier.annotate(is_acknowledged=is_acknowledged).values_list(*series).annotate(Max("at"))
    follows = {tuple(names): quarter_hour_of(at) for *names, at in latest}
    kinds, seen = _task_kinds(found), set()
    rows = found.annotate(is_acknowledged=is_acknowledged, agent=F("session__agent"))
    for finding in map(dict, rows.values(*series, "agent", "severity", "at", "total_cost", "cost_complete")):
        names = tuple(map(finding.get, series))
        yield finding | {
            "weight": 1,
            "task_kinds": kinds.get(finding["session"], "[]"),
            "follows": follows.get(names),
            "sessions": int(names not in seen),
            "first_at": finding["at"],
            "last_at": finding["at"],
        }
        seen.add(names)


def _task_kinds(findings: QuerySet[Finding]) -> dict[int, str]:
    """A task has the models by which a filter would choose it."""
    kinds = defaultdict[int, set[tuple[str, str]]](set)
    tasks = Task.objects.filter(session__in=findings.values("session"))
    mixed = tasks.filter(cost_by_model__isnull=False, charges__kind=ChargeKind.TOKENS)
    for rows, column in ((tasks, "model"), (mixed, "charges__subject")):
        for session, verdict, model in rows.values_list("session", "verdict", column):
            kinds[session].add((verdict, model))
    return {session: json.dumps(sorted(pairs)) for session, pairs in kinds.items()}
