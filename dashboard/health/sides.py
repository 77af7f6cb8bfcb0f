"""Which two selections of tasks an address asks to compare."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from heapq import nsmallest

from django import forms
from django.db.models import Count, Sum
from django.http import QueryDict
from django.utils import dateformat

from dashboard.figures.rollups import task_parts
from dashboard.figures.scope import VERSIONS, MomentField, Scope
from dashboard.health.wording import days_of
from sessions.domain.lenient import identifier, label, printable
from sessions.domain.times import END_OF_TIME, EPOCH
from sessions.infrastructure.days import DayField
from sessions.projections.models import Label

PARAMETERS = ("shown", "by", "a", "b", "at", "other_from", "other_to")
KINDS = {
    "period": "Against another period",
    "date": "Before and after a date",
    "agent": "Two agents",
    "model": "Two models",
}
MAX_CHOICES = 200


class TimesForm(forms.Form):
    other_from = DayField()
    other_to = DayField()
    at = MomentField()


@dataclass
class Sides:
    by: str
    scopes: list[Scope] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    values: list[str] = field(default_factory=list)
    """Those that could be compared, if they had to be looked up."""
    at: datetime | None = None
    problems: dict[str, str] = field(default_factory=dict)

    @property
    def noun(self) -> str:
        return noun_for(self.by)

    @property
    def labels(self) -> list[str]:
        """A value such as 2 means little without its key."""
        key = "" if self.by in KINDS else f"{self.noun}: "
        return [key + (name or "None") for name in self.names]

    def describe(self, side: int) -> str:
        """As the subject of a sentence."""
        name = self.labels[side]
        if self.by in ("period", "date"):
            return f"Tasks {'of ' * (self.by == 'period')}{name[0].lower()}{name[1:]}"
        return f"Tasks with {self.noun} “{label(self.names[side], 60)}”"


def noun_for(by: str) -> str:
    return by.removeprefix("metadata.") if by.startswith("metadata.") else by.replace("_", " ")


def read_sides(scope: Scope, query: QueryDict) -> Sides:
    by, form = label(query.get("by")) or "period", TimesForm(query)
    sides = Sides(by, problems={name: str(errors[0]) for name, errors in form.errors.items()})
    if not (by in KINDS or by in VERSIONS or by.startswith("metadata.")):
        sides.by, sides.problems["by"] = "period", "Choose period, date, agent, model or metadata.KEY."
    if sides.by == "period":
        days = form.cleaned_data.get("other_from"), form.cleaned_data.get("other_to")
        sides.scopes = [scope.during(*days) if any(days) else scope.previous() or scope, scope]
        sides.names = [days_of(each) for each in sides.scopes]
    elif sides.by == "date":
        _around(sides, scope, form.cleaned_data.get("at") or "")
    else:
        if by in scope.filters:
            sides.problems[by] = f"Two values of {sides.noun} are being compared."
        # The form sends the two agents along when its reader turns to models, and the other way round.
        is_same_kind = query.get("shown", by) == by
        asked = [_value(by, query.get(side, "")) if is_same_kind else "" for side in "ab"]
        sides.values = [] if all(asked) else values_of(scope, by)
        usual = (each for each in sides.values if each not in asked)
        values = [each or next(usual, "") for each in asked]
        if by.startswith("metadata.") and not any(asked) and all(values):
            values.sort(key=lambda each: (len(each), each))  # So that version 1 comes before version 2.
        sides.scopes, sides.names = [scope.where(by, each) for each in values], values
    return sides


def values_of(scope: Scope, by: str) -> list[str]:
    """The busiest first."""
    counts = Counter[str]()
    if by.startswith("metadata."):
        labels = Label.objects.filter(name=by.removeprefix("metadata."), session__in=scope.tasks().values("session"))
        counts.update(dict(labels.values_list("value").annotate(count=Count("pk"))))
    else:
        column = by if by in ("agent", "model") else f"session__{by}"
        for part in task_parts(scope, column):
            counts.update(dict(part.values_list(column).annotate(count=Sum("weight"))))
    return nsmallest(MAX_CHOICES, filter(None, counts), key=lambda value: (-counts[value], value))


def _value(by: str, given: str) -> str:
    return printable(given) if by.startswith("metadata.") else identifier(given)


def _around(sides: Sides, scope: Scope, stated: str) -> None:
    """By default, the middle of the period."""
    middle = scope.first + timedelta(scope.length // 2) if scope.first else scope.last or scope.today
    stated = stated or min(max(middle, EPOCH.date()), END_OF_TIME.date()).isoformat()
    sides.at = at = scope.moment(stated).astimezone(scope.zone)
    for name, narrowest in (("before", min), ("since", max)):
        sides.scopes.append(scope.where(name, narrowest(stated, scope.filters.get(name, stated), key=scope.moment)))
    said = dateformat.format(at, "j M Y" if at.time() == time() else "j M Y, H:i")
    sides.names = [f"Before {said}", f"From {said}"]
