"""The filters of the list of requests, shared by the inbox and the API."""

import time
from dataclasses import dataclass, field
from datetime import date, tzinfo
from typing import Any

import django_filters as filters
from django import forms
from django.http import QueryDict

from approvals.models import ApprovalRequest, Requests, Status
from approvals.policy.conditions import Condition
from sessions.domain.lenient import identifier
from sessions.infrastructure.days import between_days, find_zone
from sessions.projections.search.filters import DayFilter, ZoneFilter, without_empty_values

SECONDS_TO_SIFT = 3
# Any reader can write one, and each loop inside another multiplies the work.
_LONGEST_CONDITION, _MOST_LOOPS = 500, 2


class ConditionField(forms.CharField):
    def clean(self, value: Any) -> Condition | None:
        if not (source := super().clean(value)):
            return None
        try:
            condition = Condition(source)
        except (ValueError, RecursionError) as error:
            problem = str(error) if isinstance(error, ValueError) else "it is nested too deeply"
            raise forms.ValidationError(f"{problem[0].upper()}{problem[1:]}.") from None
        if condition.used - {"args", "tool"}:
            raise forms.ValidationError("It can use only `args` and `tool`.")
        if condition.loops > _MOST_LOOPS:
            raise forms.ValidationError(f"It can loop over lists at most {_MOST_LOOPS} times.")
        return condition


class ConditionFilter(filters.Filter):
    field_class = ConditionField


class RequestFilter(filters.FilterSet):
    """The database cannot apply `where`. Pass the rows of `qs` through `sift` for that."""

    status = filters.ChoiceFilter(choices=Status.choices)
    tool = filters.CharFilter()
    rule = filters.CharFilter()
    agent = filters.CharFilter()
    reviewer = filters.CharFilter("decisions__member__user__username", distinct=True)
    session_id = filters.CharFilter(method="in_session", strip=False)
    to = DayFilter(method="until_day")
    tz = ZoneFilter(method="unfiltered")
    where = ConditionFilter(method="unfiltered", max_length=_LONGEST_CONDITION)

    def __init__(self, query: QueryDict, requests: Requests, zone: tzinfo) -> None:
        super().__init__(without_empty_values(query), requests)
        self.zone = find_zone(self.data.get("tz") or "") or zone

    @property
    def condition(self) -> Condition | None:
        condition: Condition | None = None if "where" in self.errors else self.form.cleaned_data["where"]
        return condition

    def in_session(self, requests: Requests, _: str, key: str) -> Requests:
        return requests.filter(session_id=identifier(key))

    def from_day(self, requests: Requests, _: str, day: date) -> Requests:
        return requests.filter(between_days("created_at", day, None, self.zone))

    def until_day(self, requests: Requests, _: str, day: date) -> Requests:
        return requests.filter(between_days("created_at", None, day, self.zone))

    def unfiltered(self, requests: Requests, *_: object) -> Requests:
        return requests


RequestFilter.base_filters["from"] = DayFilter("created_at", method="from_day")  # `from` cannot be an attribute.


@dataclass
class Sifted:
    ids: list[str] = field(default_factory=list)
    tried: int = 0
    unevaluated: int = 0
    """Those that lack a field which the condition reads, or hold another type there."""
    stopped_after: ApprovalRequest | None = None
    """Set if there are requests left to try."""


def sift(requests: Requests, condition: Condition, most: int | None = None) -> Sifted:
    """Try them in order, until there are enough or the time is up."""
    found, last, deadline = Sifted(), None, time.monotonic() + SECONDS_TO_SIFT
    slim = requests.select_related(None).prefetch_related(None).only("created_at", "tool", "arguments_json")
    for each in slim.iterator(chunk_size=200):
        holds = condition.holds({"args": each.arguments, "tool": each.tool})
        if last and (time.monotonic() >= deadline or (holds and len(found.ids) == most)):
            found.stopped_after = last
            break
        found.ids += [each.pk] if holds else []
        found.tried, found.unevaluated, last = found.tried + 1, found.unevaluated + (holds is None), each
    return found
