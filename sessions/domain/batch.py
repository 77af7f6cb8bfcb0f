"""Merge one batch of a session's facts into its rows, touching only those that the batch names."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from sessions.domain import rows
from sessions.domain.configuration import HOSTED
from sessions.domain.facts import (
    Fact,
    ItemObserved,
    NoteObserved,
    SessionObserved,
    SpendLimit,
    SubagentObserved,
    TextStreamed,
    TurnObserved,
)
from sessions.domain.items import ItemMerge, Text
from sessions.domain.lenient import label
from sessions.domain.merging import ItemContent, merge, rank_of
from sessions.domain.notes import RESET, ApprovalStep, NoteKind, SpanTree, Trace
from sessions.domain.records import Entry
from sessions.domain.rows import ModelChoice, Note, Session, Subagent, Turn
from sessions.domain.searchable import OtherFacts, text_of_facts
from sessions.domain.span_rows import grow_trees, name_the_agent
from sessions.domain.spans import place_spans
from sessions.domain.state import State
from sessions.domain.times import END_OF_TIME, SECOND, maybe_datetime, to_datetime

# Longer than this is not believable, and its container time could overflow a column.
_MAX_TURN = timedelta(days=366)


@dataclass
class MergedBatch:
    """What a merge changed, for the stages that follow it."""

    turns: dict[str, Turn] = field(default_factory=dict)
    moved: list[datetime] = field(default_factory=list)
    """The times at which a turn appeared, moved or turned out to be a subagent's."""
    every_task: bool = False
    """Something changed that bears on all the session's tasks, such as its model or its environment."""
    call_ids: set[str] = field(default_factory=set)
    """Calls whose approvals have taken a step."""
    items: dict[str, ItemContent] = field(default_factory=dict)
    texts: list[Text] = field(default_factory=list)
    has_evidence: bool = False
    """Whether a note came that a rule for findings reads."""


def merge_facts(state: State, facts: list[tuple[Entry, Fact]]) -> MergedBatch:
    return _Merge(state, facts).run()


class _Merge:
    def __init__(self, state: State, facts: list[tuple[Entry, Fact]]) -> None:
        self.state, self.session, self.facts, self.merged = state, state.session, facts, MergedBatch()
        self.items, keys = ItemMerge(state, facts), defaultdict[type, set[str]](set)
        self.trees = defaultdict[str, list[tuple[Entry, SpanTree]]](list)
        for _, fact in facts:
            if isinstance(fact, NoteObserved) and fact.kind == NoteKind.SPAN_TREE:
                keys[TurnObserved].add(fact.key)
                continue
            if isinstance(fact, TurnObserved | SubagentObserved | NoteObserved):
                keys[type(fact)].add(fact.key)
            if isinstance(fact, NoteObserved):
                keys[TurnObserved].add(fact.facts.turn_id or "")
        self.subagents = state.subagents.with_keys(keys[SubagentObserved])
        self.notes = state.notes.with_keys(keys[NoteObserved])
        named = {*keys[TurnObserved], *self.items.turn_keys(), *(note.turn_key for note in self.notes.values())}
        self.merged.turns = state.turns.with_keys(named - {""})

    def run(self) -> MergedBatch:
        before = _what_every_task_depends_on(self.session)
        for entry, turn_key in self.items.turns_named():
            self._turn(turn_key, entry)
        for entry, fact in self.facts:
            match fact:
                case TextStreamed() | ItemObserved():
                    pass
                case TurnObserved():
                    self._observe_turn(entry, fact)
                case SessionObserved():
                    self._observe_session(entry, fact)
                case SubagentObserved():
                    self._observe_subagent(entry, fact)
                case NoteObserved(facts=SpanTree() as tree):
                    self._index(entry, tree, None)
                    self.trees[fact.key].append((entry, tree))
                case NoteObserved():
                    self._observe_note(entry, fact)
        self.merged.items, texts = self.items.run(self.merged.turns)
        self.merged.texts[:0] = texts
        if NoteKind.SPAN in self.session.note_kinds:
            placed = place_spans(self.state, set(self.merged.turns))
            self.merged.turns, self.merged.items = self.merged.turns | placed.turns, self.merged.items | placed.calls
        if self.trees:
            regrown = grow_trees(self.state, self.trees, self.merged.items)
            self.merged.turns |= regrown.turns
            self.merged.moved += regrown.vacated
        for turn in self.merged.turns.values():
            self._fill_turn(turn)
        if self.trees:
            name_the_agent(self.state)
        fill_session(self.session)
        self.merged.every_task |= before != _what_every_task_depends_on(self.session)
        return self.merged

    def _turn(self, key: str, entry: Entry) -> Turn:
        turns, at = self.merged.turns, entry.observed[0]
        turn = turns[key] = turns.get(key) or self.state.turns.add(Turn(key=key, first_seen=at))
        turn.first_seen = min(at, turn.first_seen)
        return turn

    def _index(self, entry: Entry, new: OtherFacts, held: OtherFacts | None) -> None:
        """Make what a record says searchable, unless an earlier one has said the same."""
        if (text := text_of_facts(new)) and not self.session.erased_at and not (held and text == text_of_facts(held)):
            self.merged.texts.append(Text(text, (entry.address,)))

    def _advance_clock(self, *times: int | None) -> None:
        self.session.provider_clock = max(self.session.provider_clock, *(each or 0 for each in times))

    def _happened_at(self, entry: Entry) -> int:
        """A capture imported long afterwards must not date its events at the import."""
        return entry.record.at or self.session.provider_clock or entry.received_at

    def _observe_turn(self, entry: Entry, observed: TurnObserved) -> None:
        turn, facts = self._turn(observed.key, entry), observed.facts
        self._index(entry, facts, turn.facts)
        turn.facts, turn.ranks = merge(turn.facts, turn.ranks, facts, rank_of(entry, observed))
        if usage := facts.request.usage if facts.request else facts.usage:
            first_seen = {usage: at for at, usage in sorted([*turn.revisions, (entry.observed[0], usage)])[::-1]}
            turn.revisions = tuple(sorted((at, usage) for usage, at in first_seen.items()))
        if observed.skill:
            turn.skill_folders = tuple(sorted({*turn.skill_folders, observed.skill}))
        if observed.container_id:
            turn.containers = tuple(sorted({*turn.containers, observed.container_id}))
        self._advance_clock(facts.created_at, facts.started_at, facts.completed_at)

    def _observe_session(self, entry: Entry, observed: SessionObserved) -> None:
        session, facts = self.session, observed.facts
        self._index(entry, facts, session.facts)
        session.facts, session.ranks = merge(session.facts, session.ranks, facts, rank_of(entry, observed))
        if labels := session.facts.labels:
            session.facts = replace(session.facts, metadata=(session.facts.metadata or {}) | labels)
        if facts.key_name and facts.key_name not in [name for _, name in session.key_names[-1:]]:
            session.key_names += ((self._happened_at(entry), facts.key_name),)
            self.merged.every_task = True
        self._advance_clock(facts.created_at, facts.last_active_at)
        if observed.as_of is None and (agent := facts.agent) and agent.model:
            at, during_turn = self._happened_at(entry), facts.status in ("in_progress", "requires_action")
            choice = ModelChoice(at=at, during_turn=during_turn, model=agent.model, tier=agent.tier)
            self.state.model_choices.add(choice)
            session.models = tuple(sorted({*session.models, (agent.model, agent.tier)}))
            self.merged.every_task |= len(session.models) > 1

    def _observe_subagent(self, entry: Entry, observed: SubagentObserved) -> None:
        if observed.key not in self.subagents:
            self.subagents[observed.key] = self.state.subagents.add(Subagent(key=observed.key))
            self.session.subagent_count += 1
            # A root turn's own count stops being the whole task's once the session is known to delegate.
            self.merged.every_task |= self.session.subagent_count == 1
        subagent = self.subagents[observed.key]
        self._index(entry, observed.facts, subagent.facts)
        facts, subagent.ranks = merge(subagent.facts, subagent.ranks, observed.facts, rank_of(entry, observed))
        subagent.describe(facts)

    def _observe_note(self, entry: Entry, observed: NoteObserved) -> None:
        at, kind, merged = to_datetime(self._happened_at(entry)), observed.kind, self.merged
        new = Note(kind=kind, key=observed.key, at=at, record=entry.address, facts=observed.facts)
        note = self.notes[new.identity] = self.notes.get(new.identity) or self.state.notes.add(new)
        self._index(entry, observed.facts, None if note is new else note.facts)
        note.facts, note.ranks = merge(note.facts, note.ranks, observed.facts, rank_of(entry, observed))
        note.at, note.turn_key = min(note.at, at), note.facts.turn_id or ""
        self.session.note_kinds = tuple(sorted({*self.session.note_kinds, kind.value}))
        merged.has_evidence |= kind == NoteKind.ARTIFACT or note.key.startswith(RESET)
        merged.every_task |= kind == NoteKind.ENVIRONMENT_FAILURE or (kind == NoteKind.OUTCOME and note is new)
        if isinstance(note.facts, ApprovalStep):
            note.call_id = note.facts.call_id
            merged.call_ids |= {note.call_id, note.facts.item_id or ""}
        elif isinstance(note.facts, Trace):
            note.task_key, note.at = note.key, to_datetime(note.facts.ended_at)
            for span in note.facts.subagent_spans:
                merged.moved += to_datetime(max(0, (span.start or 0) - SECOND)), END_OF_TIME
        elif kind == NoteKind.SPAN:
            note.task_key = note.turn_key
        elif kind in (NoteKind.CHECK, NoteKind.FEE):
            merged.moved.append(note.at)
            if note.turn_key:
                self._turn(note.turn_key, entry)

    def _fill_turn(self, turn: Turn) -> None:
        """Bring its columns up to date with its facts."""
        facts, before = turn.facts, _what_decides_its_task(turn)
        awaits = bool(facts.awaits) and facts.status == "completed"
        turn.follows, turn.awaits, turn.named_task = facts.follows or "", awaits, facts.task_id or ""
        turn.status, turn.subagent_key = label(facts.status), facts.subagent_id or ""
        turn.started_at, turn.ended_at = maybe_datetime(facts.started_at), maybe_datetime(facts.completed_at)
        turn.streamed = bool(facts.streamed)
        if turn.started_at and turn.ended_at and turn.ended_at - turn.started_at > _MAX_TURN:
            turn.ended_at = None
        turn.dated_at = to_datetime(facts.started_at or facts.created_at or turn.first_seen)
        if not turn.task_key:
            self.merged.moved.append(turn.dated_at)
        elif before != _what_decides_its_task(turn):
            self.merged.moved += turn.dated_at, before[0]


def fill_session(session: Session) -> None:
    """Bring its columns up to date with its facts."""
    facts, agent, environment = session.facts, session.agent_facts, session.environment
    session.status, session.model = label(facts.status), agent.model
    session.agent = agent.name or label((facts.labels or {}).get("agent")) or label(agent.id)
    session.service_limit_cents, session.service_spent_cents = facts.spend_limit or SpendLimit()
    session.held, session.inherits_erasure = bool(facts.hold and facts.hold.placed), bool(facts.inherits_erasure)
    session.runtime, session.environment_type = facts.runtime or rows.AGENTS_API, environment.type
    session.environment_key = (environment.id or session.key) if environment.type == HOSTED else ""


def _what_decides_its_task(turn: Turn) -> tuple[datetime, str, bool, str, bool, str]:
    return turn.dated_at, turn.subagent_key, bool(turn.status), turn.follows, turn.awaits, turn.named_task


def _what_every_task_depends_on(session: Session) -> object:
    facts, environment = session.facts, session.environment
    failure = facts.status == "failed" and (facts.error,)
    sandbox = environment.id, environment.type, environment.size
    return failure, session.model, session.runtime, facts.cache_ttl, facts.unpriced or (), sandbox
