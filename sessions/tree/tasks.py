"""Group turns into tasks, and bring the tasks that a merge touched up to date."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from sessions.formats.facts import NoteKind, Usage
from sessions.formats.lenient import label, mapping
from sessions.formats.times import SECOND, to_micros
from sessions.tree import rows
from sessions.tree.merge import Changes
from sessions.tree.models import ModelChoice, Session, Task, Turn, seconds_between, usage_in

# Turn times are whole seconds, and the snapshot that a turn's start triggers is captured a moment later.
_SNAPSHOT_DELAY = 5 * SECOND


@dataclass
class Grouped:
    task: Task
    root: Turn | None
    children: list[Turn]

    @property
    def turns(self) -> list[Turn]:
        return [self.root, *self.children] if self.root else self.children


def regroup(session: Session, changes: Changes) -> tuple[list[Grouped], datetime | None]:
    """Return the affected tasks, not yet saved, and the earliest time at which their running times changed."""
    keys = _assign_turns(session, changes)
    if changes.call_ids:
        keys.update(session.turns.filter(items__call_id__in=changes.call_ids).values_list("task_key", flat=True))
    if changes.every_task:
        keys.update(session.tasks.values_list("key", flat=True))
    turns: defaultdict[str, list[Turn]] = defaultdict(list)
    for turn in session.turns.filter(task_key__in=keys).order_by("dated_at", "key"):
        turns[turn.task_key].append(changes.turns.get(turn.key, turn))

    tasks, groups = rows.load(Task, session, keys), []
    retimed: list[datetime] = []
    choices = _model_choices(session) if keys else []
    for key, members in turns.items():
        task = tasks.pop(key, None) or Task(session=session, project_id=session.project_id, key=key)
        root = next((turn for turn in members if turn.key == key), None)
        group, before = (
            Grouped(task, root, [turn for turn in members if turn is not root]),
            (task.started_at, task.ended_at),
        )
        _read_off(session, group, choices)
        if before != (task.started_at, task.ended_at):
            retimed += filter(None, (before[0], task.started_at))
        groups.append(group)
    for emptied in tasks.values():
        retimed += filter(None, [emptied.started_at])
        emptied.delete()
    return groups, min(retimed, default=None)


def task_usage(session: Session, root: Turn | None, children: list[Turn]) -> tuple[Usage | None, bool, bool]:
    """A task's tokens, whether that is all of them, and whether the subagents' had to be added to the root's."""
    counts = [child.usage for child in children]
    delegated = Usage()
    for count in filter(None, counts):
        delegated = delegated.plus(count)
    if root and root.usage:
        if delegated.input_tokens <= root.usage.input_tokens and delegated.output_tokens <= root.usage.output_tokens:
            return root.usage, root.ended_at is not None, False
        return root.usage.plus(delegated), all(counts), True
    if root and (own := usage_in(root.state, "own_usage")):
        return own.plus(delegated), all(counts) and bool(children or not session.subagent_count), False
    return delegated if any(counts) else None, False, False


def _assign_turns(session: Session, changes: Changes) -> set[str]:
    """Give each turn its task, and return every task that gained, lost or holds a changed turn."""
    keys = {turn.task_key for turn in changes.turns.values()}
    if changes.moved_from:
        known_roots = session.turns.filter(subagent_key="").exclude(status="").order_by("dated_at", "key")
        earlier = list(known_roots.filter(dated_at__lt=changes.moved_from).reverse()[:1])
        later = session.turns.filter(dated_at__gte=changes.moved_from).defer("packed_state")
        turns = sorted(
            (changes.turns.get(turn.key, turn) for turn in later), key=lambda turn: (turn.dated_at, turn.key)
        )
        roots = earlier + [turn for turn in turns if turn.status and not turn.subagent_key]
        starts, moved = [root.dated_at for root in roots], []
        for turn in turns:
            # Nothing in the stream links a subagent's turn to a root turn, so it goes to the latest one started.
            preceding = bisect_right(starts, turn.dated_at)
            inferred = roots[preceding - 1].key if preceding else Task.UNATTRIBUTED
            task_key = inferred if turn.subagent_key else turn.key
            if task_key != turn.task_key:
                keys |= {turn.task_key, task_key}
                turn.task_key = task_key
                moved.append(turn)
        Turn.objects.bulk_update(moved, ["task_key"])
        if session.status == "failed" or session.notes.filter(kind=NoteKind.ENVIRONMENT_FAILURE).exists():
            changes.every_task = True
    return keys - {""}


def _read_off(session: Session, group: Grouped, choices: list[ModelChoice]) -> None:
    task, root = group.task, group.root
    task.turn_count, task.dated_at = len(group.turns), group.turns[0].dated_at
    task.searches = sum(turn.searches for turn in group.turns)
    task.page_visits = sum(turn.page_visits for turn in group.turns)
    task.usage, task.usage_complete, task.subagents_added = task_usage(session, root, group.children)
    session_ttl = mapping(session.state.get("prompt_cache_options")).get("ttl")
    task.cache_ttl = label((root and root.state.get("cache_ttl")) or session_ttl)
    if root:
        task.title, task.status = root.state.get("request") or "", root.status
        task.started_at, task.ended_at = root.started_at, root.ended_at
        task.seconds = round(seconds_between(root.started_at, root.ended_at) or 0)
    task.model, task.tier = _chosen_for(task, choices)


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
