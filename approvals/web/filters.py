"""The filters of the list of requests, shared by the inbox and the API."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, tzinfo
from typing import Any

import django_filters as filters
from django import forms
from django.http import QueryDict

from approvals.models import ApprovalRequest, Requests, Status
from approvals.policy.cached_conditions import CachedCondition
from approvals.policy.conditions import Condition
from sessions.domain.lenient import identifier
from sessions.infrastructure.days import between_days, find_zone
from sessions.projections.search.filters import DayFilter, ZoneFilter, without_empty_values
from sessions.web.parameters import refuse_unreadable

SECONDS_TO_SIFT = 3
NEWEST_FIRST = ("-created_at", "id")
# Any reader can write one, and each loop inside another multiplies the work.
_MAX_CONDITION_LENGTH, _MAX_LOOPS = 500, 2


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
        if condition.loops > _MAX_LOOPS:
            raise forms.ValidationError(f"It can loop over lists at most {_MAX_LOOPS} times.")
        return condition


class ConditionFilter(filters.Filter):
    field_class = ConditionField


class _CrossFieldChecks(forms.Form):
    def clean(self) -> None:
        if self.cleaned_data.get("only") and not self.data.get("where"):
            self.add_error("only", "It needs a condition in `where`.")
        if (first := self.cleaned_data.get("from")) and (last := self.cleaned_data.get("to")) and last < first:
            self.add_error("to", "It is before the first day.")


class RequestFilter(filters.FilterSet):
    """The database cannot apply `where`. Pass the rows of `qs` through `sift` for that."""

    status = filters.ChoiceFilter(choices=Status.choices)
    tool = filters.CharFilter(method="of_tool")
    rule = filters.CharFilter()
    agent = filters.CharFilter()
    reviewer = filters.CharFilter("decisions__member__user__username", distinct=True)
    session_id = filters.CharFilter(method="in_session", strip=False)
    to = DayFilter(method="until_day")
    tz = ZoneFilter(method="unfiltered")
    where = ConditionFilter(method="unfiltered", max_length=_MAX_CONDITION_LENGTH)
    only = filters.ChoiceFilter(method="unfiltered", choices=[("unevaluated", "unevaluated")])

    class Meta:
        form = _CrossFieldChecks

    def __init__(self, query: QueryDict, requests: Requests, zone: tzinfo) -> None:
        super().__init__(without_empty_values(query), requests)
        self.zone = find_zone(self.data.get("tz") or "") or zone

    @property
    def condition(self) -> Condition | None:
        condition: Condition | None = None if "where" in self.errors else self.form.cleaned_data["where"]
        return condition

    @property
    def only_unevaluated(self) -> bool:
        return bool(self.data.get("only"))

    @property
    def applied(self) -> dict[str, str]:
        return {name: self.data[name] for name in self.filters if self.data.get(name) and name not in self.errors}

    def refuse_if_unreadable(self) -> None:
        refuse_unreadable({name: str(errors[0]) for name, errors in self.errors.items()})

    def of_tool(self, requests: Requests, _: str, name: str) -> Requests:
        return requests.filter(tool__in=requests.tools_named(lambda each: each == name))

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
    unevaluated: list[str] = field(default_factory=list)
    """Those that lack a field which the condition reads, hold another type there, or were erased."""
    erased: int = 0
    stopped_after: ApprovalRequest | None = None
    """Set if there are requests left to try."""


def verdicts(requests: Requests, condition: Condition) -> Iterator[tuple[ApprovalRequest, bool | None]]:
    judge, columns = CachedCondition(condition), ("created_at", "tool", "arguments_json", "digest")
    for each in requests.select_related(None).prefetch_related(None).only(*columns).iterator(chunk_size=200):
        # Erased arguments are unknown, which is not the same as null.
        yield each, judge.holds({"tool": each.tool} | ({} if each.is_erased else {"args": each.arguments}))


def sift(
    requests: Requests, condition: Condition, most: int | None = None, *, only_unevaluated: bool = False
) -> Sifted:
    """Try them in order, until there are enough or the time is up."""
    found, last, deadline = Sifted(), None, time.monotonic() + SECONDS_TO_SIFT
    for each, holds in verdicts(requests, condition):
        wanted = holds is None if only_unevaluated else holds
        if last and (time.monotonic() >= deadline or (wanted and len(found.ids) == most)):
            found.stopped_after = last
            break
        found.ids += [each.pk] if wanted else []
        if holds is None:
            found.unevaluated.append(each.pk)
            found.erased += each.is_erased
        found.tried, last = found.tried + 1, each
    return found
