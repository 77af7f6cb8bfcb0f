"""The filters of the session list, shared by the page and the API."""

from datetime import date, tzinfo
from decimal import Decimal

import django_filters as filters
from django import forms
from django.db.models import QuerySet
from django.http import QueryDict

from sessions.access.models import Project
from sessions.domain.lenient import printable
from sessions.domain.rows import Verdict
from sessions.formats.registry import RUNTIMES
from sessions.infrastructure.days import DayField, between_days
from sessions.projections.aliases import own_key
from sessions.projections.models import Label, Session
from sessions.projections.search.index import matching

ORDERS = {
    "newest": ("-started_at", "-id"),
    "oldest": ("started_at", "id"),
    "dearest": ("-total_cost", "-id"),
    "cheapest": ("total_cost", "id"),
    "longest": ("-active_seconds", "-id"),
}
_COST_RANGE = {"min_value": Decimal(0), "max_value": Decimal(10**6)}


class DayFilter(filters.Filter):
    field_class = DayField


class SessionFilter(filters.FilterSet):
    q = filters.CharFilter(method="containing", max_length=500)
    verdict = filters.MultipleChoiceFilter(choices=Verdict.choices, distinct=False, widget=forms.SelectMultiple)
    agent = filters.CharFilter()
    model = filters.CharFilter()
    environment = filters.CharFilter("environment_type")
    runtime = filters.ChoiceFilter(choices=list(RUNTIMES.items()))
    metadata = filters.CharFilter(method="labelled")
    to = DayFilter(method="until_day")
    min_cost = filters.NumberFilter("total_cost", "gte", **_COST_RANGE)
    max_cost = filters.NumberFilter("total_cost", "lte", **_COST_RANGE)
    sort = filters.ChoiceFilter(choices=[(name, name) for name in ORDERS], method="unfiltered")

    def __init__(self, query: QueryDict, project: Project, zone: tzinfo) -> None:
        data = QueryDict(mutable=True)
        for name, values in query.lists():
            data.setlist(printable(name), [printable(value) for value in values if value])
        super().__init__(data, project.sessions.all())
        self.project, self.zone = project, zone

    @property
    def order(self) -> tuple[str, ...]:
        return ORDERS.get(self.data.get("sort"), ORDERS["newest"])

    def filter_queryset(self, queryset: QuerySet[Session]) -> QuerySet[Session]:
        for name, value in self.data.items():
            if name.startswith("metadata.") and value:
                queryset = _with_label(queryset, name=name.removeprefix("metadata."), value=value)
        filtered: QuerySet[Session] = super().filter_queryset(queryset)
        return filtered

    def containing(self, sessions: QuerySet[Session], _: str, query: str) -> QuerySet[Session]:
        found, named = matching(sessions, query), sessions.filter(key=own_key(self.project, query))
        # An OR makes the database sort every match before it can give the first page.
        return found | named if named.exists() else found

    def labelled(self, sessions: QuerySet[Session], _: str, pair: str) -> QuerySet[Session]:
        name, equals, value = pair.partition("=")
        return _with_label(sessions, name=name.strip(), **({"value": value.strip()} if equals else {}))

    def from_day(self, sessions: QuerySet[Session], _: str, day: date) -> QuerySet[Session]:
        return sessions.filter(between_days("started_at", day, None, self.zone))

    def until_day(self, sessions: QuerySet[Session], _: str, day: date) -> QuerySet[Session]:
        return sessions.filter(between_days("started_at", None, day, self.zone))

    def unfiltered(self, sessions: QuerySet[Session], *_: str) -> QuerySet[Session]:
        return sessions


SessionFilter.base_filters["from"] = DayFilter("started_at", method="from_day")  # `from` cannot be an attribute.


def _with_label(sessions: QuerySet[Session], **label: str) -> QuerySet[Session]:
    return sessions.filter(pk__in=Label.objects.filter(**label).values("session"))
