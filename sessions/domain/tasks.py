"""Group turns into tasks, and bring the tasks that a merge touched up to date."""

from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime

from sessions.domain.assignment import assign, stints_in
from sessions.domain.chains import read_off_requests
from sessions.domain.facts import NoteKind
from sessions.domain.lenient import label, mapping
from sessions.domain.merge import Changes
from sessions.domain.task_usage import task_usage
from sessions.domain.times import SECOND, to_micros
from sessions.infrastructure import sql
from sessions.projections import rows
from sessions.projections.models import ModelChoice, Note, Session, Task, Turn, seconds_between

# Turn times are whole seconds, and the snapshot that a turn's start triggers is captured a moment later.
_SNAPSHOT_DELAY = 5 * SECOND


@dataclass
class Grouped:
    task: Task
    root: Turn | None
    children: list[Turn]
    notes: list[Note]
    """Its trace, checks and fees."""
    containers_changed: bool = False

    def noted(self, kind: NoteKind) -> list[Note]:
        return [note for note in self.notes if note.kind == kind]

    @property
    def turns(self) -> list[Turn]:
        return [self.root, *self.children] if self.root else self.children


def regroup(session: Session, changes: Changes) -> tuple[list[Grouped], datetime | None]:
    """Return the affected tasks, not yet saved, and the earliest time at which their running times changed."""
    keys = assign(session, changes)
    if changes.call_ids and not session.is_empty:
        keys.update(session.turns.filter(items__call_id__in=changes.call_ids).values_list("task_key", flat=True))
    if changes.every_task and not session.is_empty:
        keys.update(session.tasks.values_list("key", flat=True))
    turns: defaultdict[str, list[Turn]] = defaultdict(list)
    stored = list(changes.turns.values())
    if not session.is_empty:
        stored = sql.select(Turn, "session_id = %s AND task_key IN %s", session.pk, list(keys))
    for turn in sorted(stored, key=lambda turn: (turn.dated_at, turn.key)):
        turns[turn.task_key].append(changes.turns.get(turn.key, turn))

    notes: defaultdict[str, list[Note]] = defaultdict(list)
    if session.state.get("has_reports") or session.state.get("has_traces"):
        for note in session.notes.filter(task_key__in=keys).order_by("at", "key"):
            notes[note.task_key].append(note)

    tasks, groups = rows.load(Task, session, keys), []
    retimed: list[datetime] = []
    choices = _model_choices(session) if keys else []
    for key, members in turns.items():
        task = tasks.pop(key, None) or sql.new(Task, session=session, project_id=session.project_id, key=key)
        root = next((turn for turn in members if turn.key == key), None)
        group = Grouped(task, root, [turn for turn in members if turn is not root], notes[key])
        before, containers = (task.started_at, task.ended_at), task.containers
        _read_off(session, group, choices)
        if any(turn.state.get("is_request") for turn in members):
            read_off_requests(session, task, members)
        group.containers_changed = containers != task.containers
        if before != (task.started_at, task.ended_at):
            retimed += filter(None, (before[0], task.started_at))
        groups.append(group)
    for emptied in tasks.values():
        retimed += filter(None, [emptied.started_at])
        emptied.delete()
    return groups, min(retimed, default=None)


def first_task(session: Session, *, titled: bool = False) -> Task | None:
    if titled:
        return _one_task(session, "AND title NOT IN %s ORDER BY dated_at, key", ["", Task.COMPACTION])
    return _one_task(session, "ORDER BY dated_at, key")


def last_task(session: Session) -> Task | None:
    return _one_task(session, "ORDER BY dated_at DESC, key DESC")


def _one_task(session: Session, rest: str, *values: object) -> Task | None:
    found = sql.select(Task, f"session_id = %s AND turn_count > 0 {rest} LIMIT 1", session.pk, *values)
    return next(iter(found), None)


def _read_off(session: Session, group: Grouped, choices: list[ModelChoice]) -> None:
    task, root = group.task, group.root
    task.turn_count, task.dated_at = len(group.turns), group.turns[0].dated_at
    task.searches = sum(turn.searches for turn in group.turns)
    task.page_visits = sum(turn.page_visits for turn in group.turns)
    stints = [stint for trace in group.noted(NoteKind.TRACE) for stint in stints_in(trace)]
    usage = task_usage(root, group.children, stints, may_delegate=bool(session.subagent_count))
    task.usage, task.usage_complete, task.subagents_added = usage.total, usage.complete, usage.subagents_added
    task.usage_by_model = {model: list(counts) for model, counts in usage.by_model.items()}
    task.usage_by_subagent = [[key, model, list(counts)] for key, model, counts in usage.by_subagent]
    task.calls = dict(sum((Counter(turn.calls) for turn in group.turns), Counter()))
    task.fees = [[fee.state.get("name"), fee.state.get("amount")] for fee in group.noted(NoteKind.FEE)]
    task.checked = bool(group.noted(NoteKind.CHECK))
    session_ttl = mapping(session.state.get("prompt_cache_options")).get("ttl")
    task.cache_ttl = label((root and root.state.get("cache_ttl")) or session_ttl)
    if root:
        untitled = Task.COMPACTION if root.state.get("compaction") == "explicit" else ""
        task.title, task.status = root.state.get("request") or untitled, root.status
        task.started_at, task.ended_at = root.started_at, root.ended_at
        task.seconds = round(seconds_between(root.started_at, root.ended_at) or 0)
    task.model, task.tier = _chosen_for(task, choices)
    task.model = task.model or (root and root.state.get("traced_model")) or ""


def _model_choices(session: Session) -> list[ModelChoice]:
    known = session.state.get("models") or []
    if len(known) > 1:
        return list(session.model_choices.order_by("at", "during_turn", "model", "tier"))
    return [ModelChoice(at=0, during_turn=False, model=model, tier=tier) for model, tier in known]


def _chosen_for(task: Task, choices: list[ModelChoice]) -> tuple[str, str]:
    if not choices:
        return "", ""
    start = to_micros(task.dated_at)
    until = min(
        start + _SNAPSHOT_DELAY, to_micros(task.ended_at) + SECOND if task.ended_at else start + _SNAPSHOT_DELAY
    )
    first, last = (bisect_right(choices, moment, key=lambda choice: choice.at) for moment in (start, until))
    at_start = [choice for choice in choices[max(first - 1, 0) : last] if choice.during_turn and choice.at >= start]
    chosen = at_start[0] if at_start else choices[max(first - 1, 0)]
    return chosen.model, chosen.tier
