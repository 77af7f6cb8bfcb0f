"""When an agent's instructions, model, tools or skills changed, and how."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from django.db.models import QuerySet
from django.urls import reverse

from dashboard.figures.scope import NONE, Scope
from dashboard.health.diffs import DiffLine, diff_of
from dashboard.health.marks import Mark, marks_in, steady_parts, varies_by_session
from sessions.domain.versions import lines_of, without_times_and_ids
from sessions.infrastructure.days import between_days, bounds_of_days
from sessions.projections.models import Session

COLUMNS = {
    "instructions": "instructions_version",
    "model": "model",
    "tools": "tools_version",
    "skills": "skills_version",
}
CHANGES_SHOWN, SESSIONS_BEFORE, SAMPLE = 8, 200, 100


@dataclass
class Change:
    part: str
    mark: Mark
    old_id: int
    new_id: int
    is_sampled: bool
    """It happened some time between the two sessions, which are not neighbours."""
    order: int
    old: Session = field(init=False)
    new: Session = field(init=False)
    comparison: str = ""

    @property
    def at(self) -> datetime:
        return self.new.started_at

    @property
    def diff(self) -> list[DiffLine]:
        return diff_of(*(lines_of(each.row, self.part) or [] for each in (self.old, self.new)))


@dataclass
class History:
    changes: list[Change]
    """Newest first."""
    earlier: int
    """How many more there were in the period."""
    varying: list[str]
    unrecorded: list[str]


def history_of(scope: Scope) -> History:
    """Of the scope's agent, in its days. Other filters would make a change seem to come later than it did."""
    agent = scope.filters["agent"]
    sessions = scope.project.sessions.filter(agent="" if agent == NONE else agent)
    rows = sessions.order_by("-started_at", "-pk").values_list("pk", *COLUMNS.values())
    start = bounds_of_days(scope.first, None, scope.zone).get("gte")
    before = list(rows.filter(started_at__lt=start)[:SESSIONS_BEFORE]) if start else []
    found = [
        *_unless_all_alike(rows.filter(between_days("started_at", scope.first, scope.last, scope.zone)), before),
        *before,
    ][::-1]
    history = History([], 0, [], [])
    for column, part in enumerate(COLUMNS, start=1):
        known = [(order, row[0], row[column]) for order, row in enumerate(found) if row[column]]
        if not known:
            history.unrecorded.append(part)
        history.changes += (each for each in _changes(part, known, history.varying) if each.order >= len(before))
    history.changes.sort(key=lambda change: -change.order)
    history.changes, history.earlier = history.changes[:CHANGES_SHOWN], max(0, len(history.changes) - CHANGES_SHOWN)
    ids = [id for each in history.changes for id in (each.old_id, each.new_id)]
    loaded = sessions.select_related("project").in_bulk(ids)
    history.changes = [each for each in history.changes if {each.old_id, each.new_id} <= loaded.keys()]
    for change in history.changes:
        change.old, change.new = loaded[change.old_id], loaded[change.new_id]
    for change in history.changes:
        change.comparison = _comparison(scope, change, [each.at for each in history.changes])
    return history


def _unless_all_alike(rows: QuerySet[Any], before: list[Any]) -> list[Any]:
    """Where nothing has changed, the latest session says as much as all of them."""
    for latest in rows[:1]:
        others = rows.exclude(**dict(zip(COLUMNS.values(), latest[1:], strict=True)))
        if all(row[1:] == latest[1:] for row in before) and not others.exists():
            return [latest]
    return list(rows)


def _changes(part: str, known: list[tuple[int, int, str]], varying: list[str]) -> Iterator[Change]:
    """`known` has each session's order, id and version."""
    versions: Sequence[Hashable] = [version for _, _, version in known]
    if len(set(versions)) < 2:
        return
    is_sampled = False
    if part != "model" and varies_by_session(versions):
        varying.append(part)
        if is_sampled := len(known) > SAMPLE:
            known = [known[number * (len(known) - 1) // (SAMPLE - 1)] for number in range(SAMPLE)]
        loaded = Session.objects.in_bulk([id for _, id, _ in known])
        known = [each for each in known if each[1] in loaded]
        texts = [lines_of(loaded[id].row, part) or [] for _, id, _ in known]
        masked = {line: without_times_and_ids(line) for line in {line for lines in texts for line in lines}}
        versions = steady_parts([[masked[line] for line in lines] for lines in texts])
    for mark in marks_in(versions):
        (_, old, _), (order, new, _) = known[mark.place - 1 : mark.place + 1]
        yield Change(part, mark, old, new, is_sampled, order)


def _comparison(scope: Scope, change: Change, moments: list[datetime]) -> str:
    """Only as far as the changes on either side, so that their effects are not taken for this one's."""
    column, chosen = COLUMNS[change.part], replace(scope, filters={"agent": scope.filters["agent"]})
    if change.mark.alongside and not change.is_sampled:
        query = {"by": column, "a": getattr(change.old, column), "b": getattr(change.new, column)}
        query["since"] = _stated(change.at)
    else:
        query = {"by": "date", "at": _stated(change.at)}
        if earlier := [each for each in moments if each < change.at]:
            query["since"] = _stated(max(earlier))
    if later := [each for each in moments if each > change.at]:
        query["before"] = _stated(min(later))
    return reverse("compare", args=[scope.project.slug], query=chosen.query | query)


def _stated(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
