"""Add tasks' costs up by day, model or anything else. Pages, charts and the API all read these same rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta, tzinfo
from decimal import Decimal

from django.db.models import F, OuterRef, QuerySet, Subquery
from django.utils import timezone

from sessions.access.models import Project
from sessions.days import between_days
from sessions.errors import Refused
from sessions.formats.facts import Usage
from sessions.formats.lenient import label
from sessions.totals import COSTS
from sessions.tree.models import Label, Task
from sessions.tree.money import ZERO

DEFAULT_DAYS = 30
GROUPS = {
    "day": "dated_at",
    "task": "key",
    "session": "session__key",
    "model": "model",
    "agent": "session__agent",
    "verdict": "verdict",
}


@dataclass(frozen=True)
class Period:
    """Both days are included, and either may be open."""

    first: date | None
    last: date | None
    zone: tzinfo

    @classmethod
    def up_to_latest_task(cls, project: Project, zone: tzinfo) -> "Period":
        """The last 30 days, or for a project that holds only older captures, its own last 30."""
        today = timezone.localdate(timezone=zone)
        latest = project.tasks.filter(dated_at__lte=timezone.now()).order_by("dated_at").values("dated_at").last()
        last = latest["dated_at"].astimezone(zone).date() if latest else today
        last = today if (today - last).days < DEFAULT_DAYS else last
        return cls(last - timedelta(days=DEFAULT_DAYS - 1), last, zone)

    def tasks(self, project: Project) -> QuerySet[Task]:
        return project.tasks.filter(between_days("dated_at", self.first, self.last, self.zone))


@dataclass
class Row:
    key: str | None
    tasks: int = 0
    incomplete_tasks: int = 0
    usage: Usage | None = None
    container_minutes: int = 0
    token_cost: Decimal = ZERO
    container_cost: Decimal = ZERO
    tool_cost: Decimal = ZERO
    total_cost: Decimal = ZERO
    high_cost: Decimal = ZERO
    session_id: str | None = None
    """Set on the row of a task, whose id is unique only within its session."""

    @property
    def cost_complete(self) -> bool:
        return not self.incomplete_tasks

    def add(self, other: "Row") -> None:
        if other.usage:
            self.usage = other.usage.plus(self.usage or Usage())
        for name in ("tasks", "incomplete_tasks", *COSTS):
            setattr(self, name, getattr(self, name) + getattr(other, name))


def spending(project: Project, period: Period, group: str) -> list[Row]:
    rows: dict[tuple[str | None, str | None], Row] = {}
    for row in _task_rows(period.tasks(project), group, period.zone):
        rows.setdefault((row.key, row.session_id), Row(row.key, session_id=row.session_id)).add(row)
    return sorted(rows.values(), key=lambda row: (row.key is None, row.key, row.session_id))


def add_up(rows: Iterable[Row]) -> Row:
    total = Row(None)
    for row in rows:
        total.add(row)
    return total


def _task_rows(tasks: QuerySet[Task], group: str, zone: tzinfo) -> Iterator[Row]:
    if group.startswith("metadata."):
        labels = Label.objects.filter(session=OuterRef("session"), name=label(group.removeprefix("metadata.")))
        keyed = tasks.annotate(group=Subquery(labels.values("value")[:1]))
    elif group in GROUPS:
        keyed = tasks.annotate(group=F(GROUPS[group]))
    else:
        raise Refused(f"`group` must be one of {', '.join(GROUPS)} or metadata.KEY.")
    columns = keyed.values_list("group", "session__key", "turn_count", "cost_complete", *Usage._fields, *COSTS)
    for key, session_id, turn_count, complete, *figures in columns.iterator(chunk_size=5000):
        name = key.astimezone(zone).date().isoformat() if group == "day" else key or None
        usage = None if figures[0] is None else Usage(*figures[:4])
        row = Row(name, int(turn_count > 0), int(not complete), usage, *figures[4:])
        row.session_id = session_id if group == "task" else None
        yield row
