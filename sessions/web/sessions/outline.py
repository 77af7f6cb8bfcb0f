"""A task's tree as a flat run of rows, so that no depth of nesting can overflow a stack."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from sessions.domain.call_ids import Place
from sessions.domain.notes import NoteKind, SubagentSpan, Trace
from sessions.domain.times import maybe_datetime, seconds_between
from sessions.domain.usage import Usage
from sessions.infrastructure import sql
from sessions.projections.contents import with_streamed_text
from sessions.projections.family import ROOT, Family
from sessions.projections.models import Item, Note, Session, Subagent, Task, Turn
from sessions.web.sessions.folds import Spans
from sessions.web.sessions.step_parts import outcome_of, parts_by_call
from sessions.web.sessions.timings import timing_of

WINDOW = 200
"""Rows of one agent that are shown at a time."""
STREAMING_ROWS = 4
STREAMING_CHARACTERS = 2000


@dataclass
class Branch:
    """One subagent's part in a task. The totals include the subagents below it."""

    subagent: Subagent
    turns: list[Turn] = field(default_factory=list)
    spans: list[SubagentSpan] = field(default_factory=list)
    steps: int = 0
    troubles: int = 0
    descendants: int = 0
    usage: Usage | None = None

    @property
    def span(self) -> tuple[datetime | None, datetime | None]:
        if self.spans and len(self.spans) >= len(self.turns) and all(each.start and each.end for each in self.spans):
            times = [at for each in self.spans for at in (each.start, each.end) if at]
            return maybe_datetime(min(times)), maybe_datetime(max(times))
        if turns := _shown(self.turns):
            return turns[0].started_at, turns[-1].ended_at
        return self.subagent.opened_at, self.subagent.closed_at

    @property
    def seconds(self) -> float | None:
        return seconds_between(*self.span)

    @property
    def models(self) -> list[str]:
        requests = (turn.facts.request for turn in self.turns)
        return sorted({each.model for each in (*self.spans, *requests) if each and each.model})

    @property
    def traced(self) -> bool:
        """Whether a trace or its own requests put all this work in the task. Otherwise its times do."""
        return bool(self.spans or any(turn.facts.task_is_rootless is not None for turn in self.turns)) and all(
            turn.traced for turn in self.turns
        )


@dataclass
class Row:
    kind: Literal["item", "turn", "subagent", "end", "earlier", "later", "in_tree"]
    """An open subagent's rows follow it, up to its `end`."""
    subject: Any = None
    depth: int = 0
    open: bool = False
    bar: str = ""
    """Inline style placing the row on its task's time axis, where its times are known."""
    seconds: float | None = None
    streaming: str = ""
    """The end of the text that has arrived for a step which is under way."""
    parts: Sequence[Any] = ()
    """The other items of a call's step, such as its result."""

    @property
    def outcome(self) -> str:
        return outcome_of(self.subject, self.parts)

    @property
    def items(self) -> list[Any]:
        return [self.subject, *self.parts] if self.kind == "item" else []


class Window(NamedTuple):
    owner: str
    start: int
    hidden: int
    edge: int
    """Where the rows on show begin or end."""


class Placed(NamedTuple):
    """What it takes to order, pair and count items, which is far quicker to load than their rows."""

    pk: int
    turn: int
    seen_at: int
    position: int
    key: str
    output_index: int | None
    kind: str
    call_id: str
    tool: str
    outcome: str
    place: Place


class Outline:
    def __init__(
        self,
        task: Task,
        turns: list[Turn],
        family: Family,
        opened_here: list[str],
        trace: Note | None,
        parts: Counter[int | None],
    ) -> None:
        """`parts` counts, for each turn of a subagent, the items that belong to another's step."""
        self.task, self.family, self.trace, turns = task, family, trace, _in_sequence(turns)
        self.root_turns = [turn for turn in turns if not turn.subagent_key]
        self.branches: dict[str, Branch] = {}
        for key in [*(turn.subagent_key for turn in turns), *opened_here]:
            for each in family.lineage(key):
                if each in self.branches:
                    break
                self.branches[each] = Branch(family.subagents[each])
        for turn in turns:
            if turn.subagent_key:
                self.branches[turn.subagent_key].turns.append(turn)
        for span in trace.facts_as(Trace).subagent_spans if trace else ():
            if span.subagent_key in self.branches:
                self.branches[span.subagent_key].spans.append(span)
        self.children: defaultdict[str, list[Branch]] = defaultdict(list)
        for key in filter(self.branches.__contains__, family.subagents):
            self.children[family.parent_of[key]].append(self.branches[key])
        # Subagents are dated to the second. A trace tells apart those that started within the same one.
        for siblings in self.children.values():
            if all(branch.spans for branch in siblings):
                siblings.sort(key=lambda branch: min(span.start or 0 for span in branch.spans))
        self._total_branches(parts)
        times = [moment for turn in turns for moment in (turn.started_at, turn.ended_at) if moment]
        self.under_way = task.ended_at is None and task.session.unfinished_as != "cut_off"
        if self.under_way and task.session.last_active_at and times:
            times.append(task.session.last_active_at)
        # A turn's times are rounded down to the second, so its last steps would fall off the axis.
        if times and trace and (traced_end := maybe_datetime(trace.facts_as(Trace).ended_at or None)):
            times.append(traced_end)
        self.start, self.end = min(times, default=None), max(times, default=None)

    @property
    def seconds(self) -> float | None:
        return seconds_between(self.start, self.end)

    @property
    def uncaptured(self) -> list[Branch]:
        """Subagents that ran in this task, but whose work is not in the capture."""
        return [branch for branch in self.branches.values() if not any(turn.item_count for turn in branch.turns)]

    def rows(self, owner: str = ROOT, spans: Spans | None = None, reveal: Item | Subagent | None = None) -> list[Row]:
        """One agent's rows, with subagents folded except those in `spans` and those on the way to `reveal`."""
        spans = spans or {}
        path = self._path(spans, reveal)
        placed = self._placed_items({owner, *path})
        return self._unfolded(owner, self._window(owner, spans, placed, path, reveal), spans, placed, path, reveal)

    def entries(self, owner: str, placed: dict[int, list[Placed]]) -> list[Row]:
        """All of one agent's steps and subagents, not yet filled in."""
        return [row for row in self._all_rows(owner, placed) if row.kind != "turn"]

    def place_among(self, entries: list[Row], reveal: Item | Subagent | None) -> int | None:
        path = self._path({}, reveal)
        return next((n for n, row in enumerate(entries) if _leads_to(row, path, reveal)), None) if reveal else None

    def rows_among(self, entries: list[Row], start: int, spans: Spans, reveal: Item | Subagent | None) -> list[Row]:
        """One window of some of `entries`. The rows on either side of it are left to the tree."""
        path, stop = self._path(spans, reveal), start + WINDOW
        shown = [replace(row, open=_leads_to(row, path, None)) for row in entries[start:stop]]
        before = [Row("in_tree", (start, entries[start - 1]))] if start else []
        after = [Row("in_tree", (len(entries) - stop, entries[stop]))] if len(entries) > stop else []
        return self._unfolded(ROOT, iter(before + shown + after), spans, self._placed_items(path), path, reveal)

    def _path(self, spans: Spans, reveal: Item | Subagent | None) -> set[str]:
        """The subagents that are open."""
        holder = (
            reveal.turn.subagent_key if isinstance(reveal, Item) and reveal.turn else reveal.key if reveal else ROOT
        )
        return {*self.family.lineage(holder), *spans} & self.branches.keys()

    def _unfolded(
        self,
        owner: str,
        top: Iterator[Row],
        spans: Spans,
        placed: dict[int, list[Placed]],
        path: set[str],
        reveal: Item | Subagent | None,
    ) -> list[Row]:
        rows, stack, depth = list[Row](), [top], len(list(self.family.lineage(owner)))
        while stack:
            row = next(stack[-1], None)
            if row is None:
                stack.pop()
                rows += [Row("end")] * bool(stack)
                continue
            row.depth = depth + len(stack)
            rows.append(row)
            if row.open:
                stack.append(self._window(row.subject.subagent.key, spans, placed, path, reveal))
        self._fill_in(rows)
        return rows

    def _total_branches(self, parts: Counter[int | None]) -> None:
        top_down = list(self.children[ROOT])
        for branch in top_down:
            top_down += self.children[branch.subagent.key]
        for branch in reversed(top_down):
            below, turns = self.children[branch.subagent.key], branch.turns
            branch.steps = sum(turn.item_count - parts[turn.pk] for turn in turns) + sum(each.steps for each in below)
            branch.troubles = sum(turn.trouble_count + (turn.status == "failed") for turn in turns)
            branch.troubles += sum(each.troubles for each in below)
            branch.descendants = sum(1 + each.descendants for each in below)
            own = [turn.usage for turn in turns] or [branch.subagent.facts.usage]
            for usage in filter(None, [*own, *(each.usage for each in below)]):
                branch.usage = usage.plus(branch.usage or Usage())

    def _turns_of(self, owner: str) -> list[Turn]:
        return _shown(self.branches[owner].turns if owner else self.root_turns)

    def _placed_items(self, owners: set[str]) -> defaultdict[int, list[Placed]]:
        return placed_in([turn for owner in owners for turn in self._turns_of(owner)])

    def _window(
        self, owner: str, spans: Spans, placed: dict[int, list[Placed]], path: set[str], reveal: Item | Subagent | None
    ) -> Iterator[Row]:
        rows = list(self._all_rows(owner, placed))
        span = spans.get(owner, slice(0, WINDOW))
        for index, row in enumerate(rows):
            row.open = row.kind == "subagent" and row.subject.subagent.key in path
            if owner not in spans and _leads_to(row, path, reveal):
                span = window_from(index - index % WINDOW)
        if span.start:
            yield Row("earlier", Window(owner, max(0, span.start - WINDOW), span.start, span.start))
        yield from rows[span]
        if len(rows) > span.stop:
            yield Row("later", Window(owner, span.stop, len(rows) - span.stop, span.stop))

    def _all_rows(self, owner: str, placed: dict[int, list[Placed]]) -> Iterator[Row]:
        # The call that starts a subagent does not name it, so calls and subagents are paired in order.
        # One whose history goes on from a turn of its parent's comes after that turn.
        turns, forked = self._turns_of(owner), defaultdict[str, list[Branch]](list)
        keys = {turn.key for turn in turns}
        for branch in self.children[owner]:
            forked[next((turn.follows for turn in branch.turns if turn.follows in keys), "")].append(branch)
        children, ordered = iter(forked[""]), {turn.pk: _in_order(placed[turn.pk]) for turn in turns}
        parts = parts_by_call([item for items in ordered.values() for item in items])
        joined = {item.pk for items in parts.values() for item in items}
        for turn in turns:
            if len(turns) > 1:
                yield Row("turn", turn)
            for item in ordered[turn.pk]:
                if item.pk not in joined:
                    yield Row("item", item, parts=parts.get(item.pk, ()))
                if item.kind == "delegation" and (child := next(children, None)):
                    yield Row("subagent", child)
            yield from (Row("subagent", child) for child in forked[turn.key])
        yield from (Row("subagent", child) for child in children)

    def _fill_in(self, rows: list[Row]) -> None:
        items = items_by_id([item.pk for row in rows for item in row.items])
        for row in rows:
            if row.kind == "item":
                row.subject, *row.parts = (items[item.pk] for item in row.items)
                start, end, row.seconds, _ = timing_of(row.subject, self.trace, row.parts)
                row.bar = self._bar(start, end, is_open=row.outcome == "open")
            elif row.kind == "subagent":
                row.bar = self._bar(*row.subject.span, is_open=True)
            elif row.kind == "turn":
                row.bar = self._bar(row.subject.started_at, row.subject.ended_at, is_open=True)
                row.seconds = seconds_between(row.subject.started_at, row.subject.ended_at)
        if self.under_way:
            streaming = [row for row in rows if row.kind == "item" and row.subject.delta_ranges][-STREAMING_ROWS:]
            with_streamed_text([row.subject for row in streaming])
            for row in streaming:
                row.streaming = row.subject.streamed_text[-STREAMING_CHARACTERS:]

    def _bar(self, start: datetime | None, end: datetime | None, *, is_open: bool) -> str:
        if end is None and is_open and self.under_way:
            end = self.end
        if not (start and self.start and self.seconds):
            return ""
        left, right = (
            min(100, max(0, 100 * (at - self.start).total_seconds() / self.seconds)) for at in (start, end or start)
        )
        return f"--from:{left:.2f}%;--length:{max(0, right - left):.2f}%"


def items_by_id(ids: list[int]) -> dict[int, Item]:
    chunks = (ids[start : start + sql.MAX_VALUES] for start in range(0, len(ids), sql.MAX_VALUES))
    return {item.pk: item for chunk in chunks for item in sql.select(Item, "id IN %s", chunk)}


def placed_in(turns: list[Turn]) -> defaultdict[int, list[Placed]]:
    """The items of these turns, by turn."""
    places = {turn.pk: [Place(turn.key, turn.follows, is_input) for is_input in (False, True)] for turn in turns}
    placed = defaultdict(list)
    for columns in Item.objects.filter(turn__in=list(places)).values_list(*Placed._fields[:-1]) if places else ():
        turn, is_input = columns[1], (columns[5] or 0) < 0
        placed[turn].append(Placed._make((*columns, places[turn][is_input])))
    return placed


def _leads_to(row: Row, path: set[str], reveal: Item | Subagent | None) -> bool:
    if row.kind == "subagent":
        return row.subject.subagent.key in path
    return isinstance(reveal, Item) and any(item.pk == reveal.pk for item in row.items)


def window_from(start: int) -> slice:
    return slice(start, start + WINDOW)


def _shown(turns: list[Turn]) -> list[Turn]:
    return [turn for turn in turns if not turn.facts.items_elsewhere]


def _in_sequence(turns: list[Turn]) -> list[Turn]:
    """They are in order of time already. Within one second, each is put after the turn that it follows."""
    unplaced, placed = {turn.key: turn for turn in turns}, list[Turn]()
    for turn in turns:
        chain, key = list[Turn](), turn.key
        while key in unplaced and unplaced[key].dated_at == turn.dated_at:
            chain.append(unplaced.pop(key))
            key = chain[-1].follows
        placed += reversed(chain)
    return placed


def _in_order(items: list[Placed]) -> list[Placed]:
    """As first seen, except that items which the service numbered take their places by that number."""
    seen = sorted(items, key=lambda item: (item.seen_at, item.position, item.key))
    numbered = iter(
        sorted((item for item in seen if item.output_index is not None), key=lambda item: item.output_index or 0)
    )
    ordered = [item if item.output_index is None else next(numbered) for item in seen]
    request = next((item for item in ordered if item.kind == "user"), None)
    return sorted(ordered, key=lambda item: item is not request)


def outlines(tasks: list[Task]) -> dict[str, Outline]:
    """Outlines of some of one session's tasks, in a fixed number of queries."""
    if not tasks:
        return {}
    session, turns = tasks[0].session, defaultdict(list)
    for turn in session.turns.filter(task_key__in=[task.key for task in tasks]).order_by("dated_at", "key"):
        turns[turn.task_key].append(turn)
    family = Family(session, [turn for each in turns.values() for turn in each])
    opened_in = defaultdict(list)
    for key, task_key in tasks_by_opening(session, family).items():
        opened_in[task_key].append(key)
    traces: dict[str, Note] = {}
    if session.may_have_notes(NoteKind.TRACE):
        traces = {note.key: note for note in session.notes.filter(kind=NoteKind.TRACE, key__in=list(turns))}
    parts = session.parts_of_calls
    return {
        task.key: Outline(task, turns[task.key], family, opened_in[task.key], traces.get(task.key), parts)
        for task in tasks
    }


def tasks_by_opening(session: Session, family: Family) -> dict[str, str]:
    """The task in which each subagent was opened: the latest to have started by then, or else the first."""
    opened = {key: each.opened_at for key, each in family.subagents.items() if each.pk}
    tasks = (
        list(session.tasks.filter(turn_count__gt=0).order_by("dated_at", "key").values_list("dated_at", "key"))
        if opened
        else []
    )
    if not tasks:
        return {}
    return {
        key: tasks[max(0, bisect_right(tasks, at, key=itemgetter(0)) - 1) if at else 0][1] for key, at in opened.items()
    }
