"""Failures, grouped by cause."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cached_property
from typing import Any

from django.db.models import Aggregate, Exists, Max, Min, OuterRef, Subquery, Sum
from django.urls import reverse
from django.utils import timezone

from dashboard.figures.scope import Scope
from dashboard.tools.counting import failure_parts, sightings_of, sizes_of
from dashboard.tools.models import Triage
from sessions.domain.rows import WENT_WRONG
from sessions.projections.money import UNCONVERTED

NEW_FOR = timedelta(days=7)


class FailureStatus(StrEnum):
    OPEN = "open"
    RESOLVED = "resolved"
    REGRESSED = "regressed"


@dataclass
class Group:
    """Its count and tasks are those in the scope. Its first and last sightings are of all time."""

    scope: Scope
    id: str
    triage: Triage | None
    count: int
    tasks: int
    tool: str
    message: str
    first_seen: datetime
    last_seen: datetime

    @property
    def source(self) -> str:
        return self.tool or "Turn"

    @property
    def status(self) -> FailureStatus:
        return _status(self.last_seen, self.triage.resolved_through if self.triage else None)

    @property
    def is_new(self) -> bool:
        return self.status == FailureStatus.OPEN and timezone.now() - self.first_seen < NEW_FOR

    @property
    def address(self) -> str:
        return reverse("failure", args=[self.scope.project.slug, self.id], query=self.scope.query)

    @property
    def tasks_address(self) -> str:
        return self.scope.tasks_address(failure=self.id)

    @property
    def wasted_address(self) -> str:
        asked = self.scope.asked.getlist("verdict") or WENT_WRONG
        return self.scope.tasks_address(failure=self.id, verdict=",".join(each for each in WENT_WRONG if each in asked))


@dataclass
class Groups:
    """In order. There can be as many groups as failures, so only those that are asked for are read in full."""

    scope: Scope
    ids: list[str]

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Group]:
        return iter(self[:])

    def __getitem__(self, places: slice) -> list[Group]:
        scope, ids = self.scope, self.ids[places]
        if not ids:
            return []
        sizes, seen = sizes_of(scope, ids), sightings_of(scope, ids)
        triage = {each.group: each for each in scope.project.triage.filter(group__in=ids).exclude(resolved_at=None)}
        return [Group(scope, id, triage.get(id), *sizes[id], **seen[id]._asdict()) for id in ids if id in seen]

    @cached_property
    def _resolved_once(self) -> dict[str, FailureStatus]:
        project = self.scope.project
        latest = project.failures.filter(group=OuterRef("group")).order_by("-at").values("at")[:1]
        triage = project.triage.exclude(resolved_through=None).values_list(
            "group", Subquery(latest), "resolved_through"
        )
        return {id: _status(last_seen, through) for id, last_seen, through in triage if last_seen}

    def with_status(self, *statuses: FailureStatus) -> "Groups":
        known, usual = self._resolved_once, FailureStatus.OPEN
        return Groups(self.scope, [id for id in self.ids if known.get(id, usual) in statuses])

    def new_or_back(self) -> "Groups":
        """Those that have come back, and then the new ones."""
        known, since = self._resolved_once, timezone.now() - NEW_FOR
        older = self.scope.project.failures.filter(group=OuterRef("group"), at__lte=since)
        lately = (part.filter(~Exists(older), first_at__gt=since) for part in failure_parts(self.scope))
        new = {id for part in lately for id in part.values_list("group", flat=True)} - known.keys()
        back = {id for id, status in known.items() if status == FailureStatus.REGRESSED}
        return Groups(self.scope, [*filter(back.__contains__, self.ids), *filter(new.__contains__, self.ids)])

    def last_seen_first(self) -> "Groups":
        return self._latest_first(Max("last_at", output_field=UNCONVERTED), max)

    def newest_first(self) -> "Groups":
        return self._latest_first(Min("first_at", output_field=UNCONVERTED), min)

    def _latest_first(self, sighting: Aggregate, pick: Callable[[Any, Any], Any]) -> "Groups":
        seen = dict[str, Any]()
        for part in failure_parts(self.scope.all_time()):
            for id, at in part.values_list("group").annotate(seen=sighting):
                seen[id] = pick(at, seen.get(id, at))
        return Groups(self.scope, sorted(sorted(seen.keys() & self.ids), key=seen.__getitem__, reverse=True))


def groups_in(scope: Scope) -> Groups:
    """Most frequent first, and then the last seen."""
    ranks, latest = dict[str, tuple[int, Any]](), Max("last_at", output_field=UNCONVERTED)
    for part in failure_parts(scope):
        for id, count, at in part.values_list("group").annotate(count=Sum("weight"), latest=latest):
            ranks[id] = (count + ranks[id][0], max(at, ranks[id][1])) if id in ranks else (count, at)
    return Groups(scope, sorted(sorted(ranks), key=ranks.__getitem__, reverse=True))


def find_group(scope: Scope, id: str) -> Group | None:
    """Even if none of its failures is in the scope."""
    return next(iter(Groups(scope, [id])), None)


def _status(last_seen: datetime, resolved_through: datetime | None) -> FailureStatus:
    if not resolved_through:
        return FailureStatus.OPEN
    return FailureStatus.REGRESSED if last_seen > resolved_through else FailureStatus.RESOLVED
