"""What a report is about: a period, the session list's filters, one session, or any of these together."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, tzinfo

from django.db.models import Q, QuerySet
from django.http import QueryDict

from approvals.models import ApprovalRequest
from sessions.access.models import Project
from sessions.domain.exact_json import Json
from sessions.domain.lenient import label, printable
from sessions.infrastructure.days import between_days, find_zone
from sessions.infrastructure.errors import Refused
from sessions.projections.aliases import own_key
from sessions.projections.models import Session, Task
from sessions.projections.search.filters import REPEATABLE, SessionFilter

_NOT_FILTERS = ("from", "to", "tz", "sort", "session_id")


@dataclass(frozen=True)
class Selection:
    """Both days are included, and either may be open."""

    project: Project
    zone: tzinfo
    first: date | None
    last: date | None
    session_id: str
    filters: dict[str, list[str]]

    @classmethod
    def read(cls, project: Project, query: QueryDict) -> "Selection":
        """Read a selection from a query.

        Anything that cannot be read is refused, since leaving it out would widen the report.
        """
        found = SessionFilter(query, project, project.zone)
        if not found.is_valid():
            raise Refused(" ".join(f"{name}: {errors[0]}" for name, errors in found.errors.items()))
        filters = {name: values for name, values in found.data.lists() if values and name not in _NOT_FILTERS}
        for name, values in found.data.lists():
            if name in filters and name not in found.filters and not name.startswith("metadata."):
                raise Refused(f"{label(name, 40)!r} is not a filter of the session list.")
            if len(values) > 1 and name not in REPEATABLE:
                raise Refused(f"{label(name, 40)} takes one value.")
        first, last = found.form.cleaned_data["from"], found.form.cleaned_data["to"]
        if first and last and first > last:
            raise Refused("The period ends before it starts.")
        session_id = own_key(project, printable(query.get("session_id", "")).strip())
        if session_id and not project.sessions.filter(key=session_id).exists():
            raise Refused(f"{project.slug} has no session {label(session_id)}.")
        return cls(project, found.zone, first, last, session_id, filters)

    @classmethod
    def from_json(cls, project: Project, scope: Json) -> "Selection":
        first, last = (date.fromisoformat(scope[end]) if scope[end] else None for end in ("from", "to"))
        return cls(project, find_zone(scope["tz"]) or UTC, first, last, scope["session_id"] or "", scope["filters"])

    def as_json(self) -> Json:
        return {
            "from": self.first and self.first.isoformat(),
            "to": self.last and self.last.isoformat(),
            "tz": str(self.zone),
            "session_id": self.session_id or None,
            "filters": self.filters,
        }

    def __str__(self) -> str:
        subject = f"Session {self.session_id}" if self.session_id else "Sessions" if self.filters else "All sessions"
        terms = " and ".join(f"{name} is {' or '.join(values)}" for name, values in self.filters.items())
        days = " ".join(f"{word} {day}" for word, day in (("from", self.first), ("to", self.last)) if day)
        if not days and any(name.endswith(("_from", "_to")) for name in self.filters):
            return f"{subject} where {terms} ({self.zone})"
        return f"{subject}{terms and f' where {terms}'}, {f'{days} ({self.zone})' if days else 'at any time'}"

    def during(self, column: str) -> Q:
        return between_days(column, self.first, self.last, self.zone)

    def overlaps(self, start: datetime, end: datetime | None) -> bool:
        """Whether any of this span, which may still be open, is in the period."""
        too_late = self.last and start.astimezone(self.zone).date() > self.last
        too_early = self.first and end and end.astimezone(self.zone).date() < self.first
        return not (too_late or too_early)

    def includes(self, moment: datetime) -> bool:
        return self.overlaps(moment, moment)

    def sessions(self) -> QuerySet[Session]:
        """Select the sessions. A long session belongs to every period in which something happened in it."""
        query = QueryDict(mutable=True)
        for name, values in self.filters.items():
            query.setlist(name, values)
        project = self.project
        chosen: QuerySet[Session] = SessionFilter(query, project, self.zone).qs
        if self.session_id:
            chosen = chosen.filter(key=self.session_id)
        if not (self.first or self.last):
            return chosen
        return chosen.filter(
            self.during("started_at")
            | Q(pk__in=project.tasks.filter(self.during("dated_at")).values("session"))
            | Q(pk__in=project.findings.filter(self.during("at")).values("session"))
            | Q(key__in=self.requests().values("session_id"))
        )

    def tasks(self) -> QuerySet[Task]:
        """Select the period's tasks, of any session.

        They are dated as on the cost pages, so that both give one figure.
        """
        return self.project.tasks.filter(self.during("dated_at"))

    def requests(self) -> QuerySet[ApprovalRequest]:
        """Select the period's requests, of any session."""
        return self.project.approval_requests.filter(self.during("created_at"))
