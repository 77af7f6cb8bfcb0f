"""Decide which task each turn, check and fee belongs to."""

from bisect import bisect_right
from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from django.db.models import Q

from sessions.domain.chains import first_of_chains
from sessions.domain.facts import NoteKind, Usage
from sessions.domain.merge import Changes
from sessions.domain.times import SECOND, to_micros
from sessions.infrastructure import sql
from sessions.projections.models import Note, Session, Task, Turn

REPORTS = (NoteKind.CHECK, NoteKind.FEE)


class Stint(NamedTuple):
    """A stretch of one subagent's work, as a task's trace has it."""

    task_key: str
    subagent_key: str
    start: int | None
    end: int | None
    model: str | None
    usage: Usage | None

    def covers(self, turn: Turn) -> bool:
        # Turn times are rounded down to the second.
        within = (self.start or 0) - SECOND < to_micros(turn.dated_at) <= (self.end or self.start or 0)
        return within and turn.subagent_key == self.subagent_key


def stints_in(trace: Note) -> list[Stint]:
    return [
        Stint(trace.key, subagent_key, start, end, model, counts and Usage(*counts))
        for subagent_key, start, end, model, counts in trace.state.get("stints")
    ]


def assign(session: Session, changes: Changes) -> set[str]:
    """Return every task that gained or lost something, or that holds a changed turn."""
    keys = {turn.task_key for turn in changes.turns.values()}
    if since := changes.moved_from:
        later = list(changes.turns.values())
        if not session.is_empty:
            later = sql.select(Turn, "session_id = %s AND dated_at >= %s", session.pk, since)
        turns = sorted(
            (changes.turns.get(turn.key, turn) for turn in later), key=lambda turn: (turn.dated_at, turn.key)
        )
        roots = _Roots(session, since, turns)
        keys |= _assign_turns(session, turns, roots, since)
        if session.state.get("has_reports"):
            keys |= _assign_reports(session, roots, since)
        if session.status == "failed" or session.state.get("has_failures"):
            changes.every_task = True
    return keys - {""}


class _Roots:
    """The root turns that can matter from some time on."""

    def __init__(self, session: Session, since: datetime, later: list[Turn]) -> None:
        self.turns = [turn for turn in later if turn.status and not turn.subagent_key]
        if not session.is_empty:
            earlier = "session_id = %s AND dated_at < %s AND subagent_key = '' AND status != ''"
            self.turns[:0] = sql.select(Turn, f"{earlier} ORDER BY dated_at DESC, key DESC LIMIT 1", session.pk, since)

    def latest_started_by(self, moment: datetime) -> str | None:
        started = bisect_right(self.turns, moment, key=lambda turn: turn.dated_at)
        if not started:
            return None
        return latest.task_key if (latest := self.turns[started - 1]).follows else latest.key


def _assign_turns(session: Session, turns: list[Turn], roots: _Roots, since: datetime) -> set[str]:
    stints = defaultdict(list)
    if session.state.get("has_traces") and any(turn.subagent_key for turn in turns):
        for trace in session.notes.filter(kind=NoteKind.TRACE, at__gte=since).order_by("at", "key"):
            for each in stints_in(trace):
                stints[each.subagent_key].append(each)
    keys, moved, chains = set(), [], first_of_chains(session, turns, roots.turns)
    for turn in turns:
        stint = next((each for each in reversed(stints[turn.subagent_key]) if each.covers(turn)), None)
        # Only a trace links a subagent's turn to a root turn. Without one it goes to the latest that had started.
        inferred = roots.latest_started_by(turn.dated_at) or Task.UNATTRIBUTED
        delegated_by = turn.named_task or (stint.task_key if stint else inferred)
        task_key = delegated_by if turn.subagent_key or turn.named_task else chains.get(turn.key, turn.key)
        place = task_key, bool(stint or turn.named_task), (stint and stint.model) or ""
        if place != (turn.task_key, turn.traced, turn.model):
            keys |= {turn.task_key, task_key}
            turn.task_key, turn.traced, turn.model = place
            moved.append(turn)
    sql.update(Turn, moved, ("task_key", "traced", "model"))
    return keys


def _assign_reports(session: Session, roots: _Roots, since: datetime) -> set[str]:
    """One that names no task is about the latest to have started, or failing that the first."""
    keys, moved = set(), []
    first = session.turns.filter(subagent_key="").order_by("dated_at", "key").values_list("key", "dated_at").first()
    reports = session.notes.filter(kind__in=REPORTS).defer("packed_state")
    named = session.turns.filter(key__in=reports.values("turn_key")).exclude(follows="")
    chained = dict(named.values_list("key", "task_key"))
    for note in reports if first is None or first[1] >= since else reports.filter(Q(at__gte=since) | Q(task_key="")):
        task_key = (
            chained.get(note.turn_key, note.turn_key) or roots.latest_started_by(note.at) or (first[0] if first else "")
        )
        if task_key != note.task_key:
            keys |= {note.task_key, task_key}
            note.task_key = task_key
            moved.append(note)
    sql.update(Note, moved, ("task_key",))
    return keys
