"""Which tasks a page or route of figures is about. It all lives in the address."""

from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.db.models import Exists, FilteredRelation, OuterRef, Q, QuerySet
from django.http import QueryDict
from django.urls import get_script_prefix, reverse
from django.utils import timezone

from dashboard.figures.waiting import waits_by_task
from sessions.access.models import Project
from sessions.domain.calls import Ending
from sessions.domain.lenient import label
from sessions.domain.prices import ChargeKind
from sessions.domain.rows import Verdict
from sessions.domain.times import END_OF_TIME, quarter_hour_of
from sessions.infrastructure.days import DayField, ZoneField, bounds_of_days, find_zone
from sessions.projections.calls.models import Call
from sessions.projections.costs.models import Charge
from sessions.projections.daily.standing import Standing, standing_of
from sessions.projections.models import Label, Task
from sessions.projections.search.filters import REPEATABLE, SessionFilter, without_empty_values

DEFAULT_DAYS = 30
VERSIONS = ("instructions_version", "tools_version", "skills_version")
SEVERAL = ("model", "tool", "failure", "called", "failing", "only")
"""A task can have several of each, so `also_NAME` asks for a second."""
FILTERS = (
    *("agent", "verdict", "session", "environment", "key", "task_model", "since", "before", *VERSIONS),
    *SEVERAL,
    *(f"also_{name}" for name in SEVERAL),
)
SESSION_FILTERS = (
    *("runtime", "started_from", "started_to", "task_from", "task_to", "session_min_cost", "max_cost"),
    *("q", "repository", "branch", "metadata", "task_verdict"),
)
"""The session list's other filters, which choose whole sessions. On the page of tasks, `min_cost` is a task's."""
PARAMETERS = ("from", "to", "tz", "min_cost", *FILTERS, *SESSION_FILTERS)
NONE = "(none)"
"""As a filter's value, it chooses the tasks that have none."""
_COLUMNS = {
    "agent": "agent",
    "session": "session__key",
    "environment": "session__environment_type",
    "runtime": "session__runtime",
    "key": "key_name",
    "task_model": "model",
    **{name: f"session__{name}" for name in VERSIONS},
}
# The runtime is joined to each task instead, since a list of its sessions is often the whole store.
_BY_LISTING = set(SESSION_FILTERS) - set(_COLUMNS)
_MEASURED = {
    "timed": Q(duration_ms__isnull=False),
    "priced": Q(cost_complete=True, turn_count__gt=0) & ~Q(verdict=Verdict.UNFINISHED),
}


class MomentField(forms.CharField):
    def __init__(self) -> None:
        super().__init__(required=False, strip=False)

    def validate(self, value: str) -> None:
        try:
            if value and not 1970 <= datetime.fromisoformat(value).year < END_OF_TIME.year:
                raise ValueError(value)
        except ValueError:
            raise forms.ValidationError("Write it as 2026-11-03 or 2026-11-03T14:30:00Z.") from None


class PeriodForm(forms.Form):
    to = DayField()
    tz = ZoneField(required=False)
    since = MomentField()
    before = MomentField()
    only = forms.ChoiceField(required=False, choices=[(name, name) for name in ("waited", *_MEASURED)])
    also_only = only


PeriodForm.base_fields["from"] = DayField()  # `from` cannot be an attribute.


@dataclass(frozen=True)
class Scope:
    """Both days are included, and either may be open."""

    project: Project
    first: date | None
    last: date | None
    zone: tzinfo
    filters: dict[str, str] = field(default_factory=dict)
    """Several verdicts have commas between them."""
    labels: tuple[str, ...] = ()
    """Keys of metadata to group by. The first one's value is in `label_0__value`."""
    sessions: list[int] | None = None
    """The ids of a few of the project's sessions, to which it is kept."""
    standing: Standing | None = field(default=None, compare=False, repr=False)
    """Set by `for_one_reply`."""

    @classmethod
    def read(cls, project: Project, query: QueryDict) -> tuple["Scope", dict[str, str]]:
        """Return it with the parameters that could not be read, which are left out."""
        data = without_empty_values(query)
        form = PeriodForm(data)
        problems = {name: str(errors[0]) for name, errors in form.errors.items()}
        zone = find_zone(form.cleaned_data.get("tz") or project.reporting_zone) or UTC
        given = {label(name): values[-1] for name, values in data.lists() if values}
        given |= {name: ",".join(data.getlist(name)) for name in REPEATABLE}
        least = given.get("min_cost", "")
        if given.setdefault("session_min_cost", least) != least and least:
            problems["min_cost"] = "It is the same filter as session_min_cost."
        key, equals, value = given.get("metadata", "").partition("=")
        if equals and not value.strip():
            problems["metadata"] = "Write it as key=value, or as the key alone."
        elif equals and f"metadata.{key.strip()}" not in given:
            given |= {f"metadata.{key.strip()}": value.strip(), "metadata": ""}
        filters = {
            name: each
            for name, each in given.items()
            if each and name not in problems and (name in FILTERS + SESSION_FILTERS or name.startswith("metadata."))
        }
        scope = cls(project, form.cleaned_data.get("from"), form.cleaned_data.get("to"), zone, filters)
        for name, errors in scope._sessions().errors.items() if filters else ():
            problems[name] = str(errors[0])
            del filters["session_min_cost" if name == "min_cost" else name]
        return scope, problems

    @property
    def asked(self) -> QueryDict:
        """The filters, with each of several verdicts apart."""
        query = QueryDict(mutable=True)
        for name, value in self.filters.items():
            query.setlist(name, value.split(",") if name in REPEATABLE else [value])
        return query

    @property
    def today(self) -> date:
        return timezone.localdate(timezone=self.zone)

    def or_recent(self) -> "Scope":
        """With no days given: the last 30, or for a project that holds only older captures, its own last 30."""
        if self.first or self.last:
            return self
        latest = self.project.tasks.filter(dated_at__lte=timezone.now()).order_by("dated_at").values("dated_at").last()
        last = latest["dated_at"].astimezone(self.zone).date() if latest else self.today
        return self.recent_to(last)

    def recent_to(self, last: date) -> "Scope":
        last = self.today if (self.today - last).days < DEFAULT_DAYS else last
        return self.during(last - timedelta(days=DEFAULT_DAYS - 1), last)

    def for_one_reply(self) -> "Scope":
        """It, and the scopes made from it, look only once at which rollups are up to date. So it must not be kept."""
        return replace(self, standing=standing_of(self.project))

    def during(self, first: date | None, last: date | None) -> "Scope":
        return replace(self, first=first, last=last)

    def unfiltered(self) -> "Scope":
        return replace(self, filters={})

    def all_time(self) -> "Scope":
        """The whole project."""
        return Scope(self.project, None, None, self.project.zone, standing=self.standing)

    def where(self, name: str, value: str | None) -> "Scope":
        return replace(self, filters=self.filters | {name: value or NONE})

    def narrowed(self, name: str, value: str | None) -> "Scope":
        """Those of these tasks that have the value too. A filter that chose them by another must stay."""
        is_second = name in SEVERAL and self.filters.get(name, value) != value
        return self.where(f"also_{name}" if is_second else name, value)

    @property
    def length(self) -> int:
        """In days, or 0 if either end is open."""
        return max(0, (self.last - self.first).days + 1) if self.first and self.last else 0

    def day_starts(self) -> list[int]:
        """The first quarter hour of each day."""
        days = (self.first + timedelta(number) for number in range(self.length) if self.first)
        return [quarter_hour_of(bounds_of_days(day, None, self.zone)["gte"]) for day in days]

    def previous(self) -> "Scope | None":
        """As many days again, just before."""
        if not self.first or not 0 < self.length < self.first.toordinal():
            return None
        return self.during(self.first - timedelta(self.length), self.first - timedelta(1))

    @property
    def query(self) -> dict[str, str]:
        days = {"from": self.first, "to": self.last}
        zone = {"tz": str(self.zone)} if str(self.zone) != self.project.reporting_zone else {}
        return {name: day.isoformat() for name, day in days.items() if day} | zone | self.filters

    def tasks_address(self, **more: str) -> str:
        """The page that lists exactly these tasks, or those of them that `more` chooses."""
        scope = self
        for name in SEVERAL:
            if value := more.pop(name, ""):
                scope = scope.narrowed(name, value)
        return scope.address("tasks", **more)

    def address(self, route: str, **more: str) -> str:
        """Of one of the project's pages, with this scope."""
        path = _path(route, self.project.slug, get_script_prefix())
        query = "&".join(map(_encoded, (self.query | more).items()))
        return f"{path}?{query}" if query else path

    def tasks(self) -> QuerySet[Task]:
        if self.sessions is not None:
            return self.tasks_among(session__in=self.sessions)
        return self._chosen_from(self.project.tasks.all())

    def tasks_among(self, **few: Any) -> QuerySet[Task]:
        """The lookups must keep to the project. Naming that too would tempt SQLite to read all of the days' tasks."""
        return self._chosen_from(Task.objects.filter(**few))

    def tasks_of_several_models(self) -> QuerySet[Task]:
        kept = {} if self.sessions is None else {"session__in": self.sessions}
        return self.tasks_among(pk__in=self._mixed().values("pk"), **kept)

    def charges_of_several_models(self) -> QuerySet[Charge]:
        """For the tokens of such tasks in its days, whatever its filters."""
        return Charge.objects.filter(task__in=self._mixed(), kind=ChargeKind.TOKENS)

    def _mixed(self) -> QuerySet[Task]:
        """They have an index of their own, which SQLite passes over if the same query has other filters."""
        if self.standing and not self.standing.may_mix_models:
            return Task.objects.none()
        return self.project.tasks.filter(cost_by_model__isnull=False, **self.quarter_hours())

    def _chosen_from(self, tasks: QuerySet[Task]) -> QuerySet[Task]:
        chosen = [self._having(name, value) for name, value in self.filters.items() if name not in _BY_LISTING]
        if len(chosen) < len(self.filters):
            chosen.append(Q(session__in=self._sessions().qs))
        labels = {
            f"label_{place}": FilteredRelation("session__labels", condition=Q(session__labels__name=name))
            for place, name in enumerate(self.labels)
        }
        return tasks.filter(*chosen, **self.quarter_hours()).alias(**labels)

    def quarter_hours(self) -> dict[str, int]:
        """The lookups that choose its days."""
        bounds = bounds_of_days(self.first, self.last, self.zone)
        return {f"quarter_hour__{test}": quarter_hour_of(moment) for test, moment in bounds.items()}

    def _having(self, name: str, value: str) -> Q:
        name = name.removeprefix("also_")
        if name == "failure":
            return Q(pk__in=self.project.failures.filter(group=value).values("task"))
        if name in ("called", "failing"):
            calls = Call.objects.filter(task=OuterRef("pk"), tool=value)
            return Q(Exists(calls.filter(ending=Ending.FAILED) if name == "failing" else calls))
        if name in ("since", "before"):
            return _started(name, self.moment(value))
        if name == "only":
            return _MEASURED.get(value) or Q(pk__in=self.waits())
        if name == "model":
            model = "" if value == NONE else value
            return Q(model=model) | Q(pk__in=self.charges_of_several_models().filter(subject=model).values("task"))
        return _matching(name, value)

    def moment(self, stated: str) -> datetime:
        """One that states no zone is in the scope's."""
        moment = datetime.fromisoformat(stated)
        return moment if moment.tzinfo else moment.replace(tzinfo=self.zone)

    def waits(self) -> dict[int, float]:
        """Seconds spent waiting for people, by task. It holds other tasks too."""
        return waits_by_task(self.project, bounds_of_days(self.first, None, self.zone).get("gte"))

    def _sessions(self) -> SessionFilter:
        query, asked = QueryDict(mutable=True), self.asked
        for name in SESSION_FILTERS:
            query.setlist(name.removeprefix("session_"), asked.getlist(name))
        return SessionFilter(query, self.project, self.zone)


@lru_cache(maxsize=256)
def _path(route: str, slug: str, prefix: str) -> str:
    """A page has a link or two for each of its days, and `reverse` is slow."""
    return reverse(route, args=[slug])


@lru_cache(maxsize=1024)
def _encoded(parameter: tuple[str, str]) -> str:
    return urlencode([parameter])


def _started(side: str, moment: datetime) -> Q:
    """The index has only the quarter hour, which settles it for nearly every task."""
    quarter = quarter_hour_of(moment)
    if side == "since":
        return Q(quarter_hour__gte=quarter) & (Q(quarter_hour__gt=quarter) | Q(dated_at__gte=moment))
    return Q(quarter_hour__lte=quarter) & (Q(quarter_hour__lt=quarter) | Q(dated_at__lt=moment))


def _matching(name: str, value: str) -> Q:
    wanted = "" if value == NONE else value
    if name in _COLUMNS:
        return Q(**{_COLUMNS[name]: wanted})
    if name == "verdict":
        return Q(verdict__in=wanted.split(","))
    if name == "tool":
        subjects = [wanted, f"function/{wanted}", f"mcp/{wanted}"]
        charges = Charge.objects.filter(task=OuterRef("pk"))
        return Q(Exists(charges.filter(kind=ChargeKind.TOOLS, subject__in=subjects))) if wanted else Q()
    labels = Label.objects.filter(name=name.removeprefix("metadata."))
    return (
        Q(session__in=labels.filter(value=wanted).values("session"))
        if wanted
        else ~Q(session__in=labels.exclude(value="").values("session"))
    )
