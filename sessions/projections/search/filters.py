"""The filters of the session list, shared by the pages, the API, costs and reports."""

from collections.abc import Sequence
from datetime import date, tzinfo
from decimal import Decimal
from functools import cached_property
from typing import Any

import django_filters as filters
from django import forms
from django.db.models import Q, QuerySet
from django.http import QueryDict
from django.utils import timezone

from sessions.access.models import Project
from sessions.domain.lenient import printable
from sessions.domain.repositories import BRANCH, REPOSITORY, repository_name
from sessions.domain.rows import Verdict
from sessions.domain.times import quarter_hour_of
from sessions.formats.registry import RUNTIMES
from sessions.infrastructure.days import DayField, ZoneField, between_days, bounds_of_days, find_zone
from sessions.projections.aliases import session_named
from sessions.projections.models import SILENCE_BEFORE_CUT_OFF, Label, Session
from sessions.projections.search.finding import Search

ORDERS = {
    "newest": ("-started_at", "-id"),
    "oldest": ("started_at", "id"),
    "dearest": ("-total_cost", "-id"),
    "cheapest": ("total_cost", "id"),
    "longest": ("-active_seconds", "-id"),
}
CUT_OFF = "cut_off"
TASK_VERDICTS = [*Verdict.choices(), (CUT_OFF, "Cut off")]
REPEATABLE = ("verdict", "task_verdict")
"""These take several values, any of which will do."""
_COST_RANGE = {"min_value": Decimal(0), "max_value": Decimal(10**6)}


class DayFilter(filters.Filter):
    field_class = DayField


class ZoneFilter(filters.Filter):
    field_class = ZoneField


def without_empty_values(query: QueryDict) -> QueryDict:
    """And without characters that a database would refuse."""
    data = QueryDict(mutable=True)
    for name, values in query.lists():
        data.setlist(printable(name), [printable(value) for value in values if value])
    return data


class SessionFilter(filters.FilterSet):
    q = filters.CharFilter(method="unfiltered", max_length=500)
    verdict = filters.MultipleChoiceFilter(choices=Verdict.choices, distinct=False, widget=forms.SelectMultiple)
    task_verdict = filters.MultipleChoiceFilter(choices=TASK_VERDICTS, method="unfiltered", widget=forms.SelectMultiple)
    task_from = DayFilter(method="unfiltered")
    task_to = DayFilter(method="unfiltered")
    agent = filters.CharFilter()
    model = filters.CharFilter()
    environment = filters.CharFilter("environment_type")
    runtime = filters.ChoiceFilter(choices=list(RUNTIMES.items()))
    metadata = filters.CharFilter(method="labelled")
    repository = filters.CharFilter(method="in_repository")
    branch = filters.CharFilter(method="on_branch")
    to = DayFilter(method="until_day")
    # The same as `from` and `to`, for costs and reports, where those are the days of the work.
    started_from = DayFilter(method="from_day")
    started_to = DayFilter(method="until_day")
    tz = ZoneFilter(method="unfiltered")
    min_cost = filters.NumberFilter("total_cost", "gte", **_COST_RANGE)
    max_cost = filters.NumberFilter("total_cost", "lte", **_COST_RANGE)
    sort = filters.ChoiceFilter(choices=[(name, name) for name in ORDERS], method="unfiltered")

    def __init__(self, query: QueryDict, project: Project, zone: tzinfo) -> None:
        super().__init__(without_empty_values(query), project.sessions.all())
        self.project, self.zone = project, find_zone(self.data.get("tz") or "") or zone

    @property
    def order(self) -> tuple[str, ...]:
        return ORDERS.get(self.data.get("sort"), ORDERS["newest"])

    @property
    def applied(self) -> QueryDict:
        """The parameters that have an effect."""
        applied = QueryDict(mutable=True)
        for name, values in self.data.lists():
            if values and name not in self.errors and (name in self.filters or name.startswith("metadata.")):
                applied.setlist(name, values if name in REPEATABLE else values[-1:])
        return applied

    @cached_property
    def search(self) -> Search | None:
        if "q" in self.errors or not (query := self.form.cleaned_data["q"]):
            return None
        return Search(query, named=session_named(self.project, query))

    def filter_queryset(self, queryset: QuerySet[Session]) -> QuerySet[Session]:
        return self.search.narrow(self.before_search) if self.search else self.before_search

    @cached_property
    def before_search(self) -> QuerySet[Session]:
        """The sessions that pass every other filter. A list gives these to `leading`, which is quicker than `qs`."""
        self.is_valid()
        queryset = self.queryset.all()
        for name, value in self.data.items():
            if name.startswith("metadata.") and value:
                queryset = _with_label(queryset, name=name.removeprefix("metadata."), value=value)
        filtered: QuerySet[Session] = super().filter_queryset(queryset)
        verdicts, first, last = [self.form.cleaned_data.get(name) for name in ("task_verdict", "task_from", "task_to")]
        return filtered.filter(having_task(self.project, verdicts or (), first, last, zone=self.zone))

    def labelled(self, sessions: QuerySet[Session], _: str, pair: str) -> QuerySet[Session]:
        name, equals, value = pair.partition("=")
        return _with_label(sessions, name=name.strip(), **({"value": value.strip()} if equals else {}))

    def in_repository(self, sessions: QuerySet[Session], _: str, address: str) -> QuerySet[Session]:
        """The host and the owner can be left out."""
        name, labels = repository_name(address), Label.objects.filter(name=REPOSITORY)
        return sessions.filter(pk__in=labels.filter(Q(value=name) | Q(value__endswith=f"/{name}")).values("session"))

    def on_branch(self, sessions: QuerySet[Session], _: str, branch: str) -> QuerySet[Session]:
        return _with_label(sessions, name=BRANCH, value=branch)

    def from_day(self, sessions: QuerySet[Session], _: str, day: date) -> QuerySet[Session]:
        return sessions.filter(between_days("started_at", day, None, self.zone))

    def until_day(self, sessions: QuerySet[Session], _: str, day: date) -> QuerySet[Session]:
        return sessions.filter(between_days("started_at", None, day, self.zone))

    def unfiltered(self, sessions: QuerySet[Session], *_: str) -> QuerySet[Session]:
        return sessions


SessionFilter.base_filters["from"] = DayFilter("started_at", method="from_day")  # `from` cannot be an attribute.


def having_task(project: Project, verdicts: Sequence[str], first: date | None, last: date | None, *, zone: tzinfo) -> Q:
    """Choose sessions of the project. The verdict and the days must be those of one task."""
    if not (verdicts or first or last):
        return Q()
    bounds = bounds_of_days(first, last, zone)
    days = {f"quarter_hour__{test}": quarter_hour_of(moment) for test, moment in bounds.items()}
    tasks = project.tasks.filter(turn_count__gt=0, **days).values("session")
    if not verdicts:
        return Q(pk__in=tasks)
    # With an OR in place of this union, the database would read every session.
    others: list[QuerySet[Any, Any]] = []
    if CUT_OFF in verdicts:
        active = Q(session__last_active_at__gte=timezone.now() - SILENCE_BEFORE_CUT_OFF)
        others.append(tasks.filter(~active, verdict=Verdict.UNFINISHED))
    if Verdict.FAILED in verdicts:  # A session can fail before its first task.
        failed = project.sessions.filter(verdict=Verdict.FAILED, task_count=0)
        others.append(failed.filter(between_days("started_at", first, last, zone)).values("pk"))
    return Q(pk__in=tasks.filter(verdict__in=verdicts).union(*others, all=True))


def _with_label(sessions: QuerySet[Session], **label: str) -> QuerySet[Session]:
    return sessions.filter(pk__in=Label.objects.filter(**label).values("session"))
