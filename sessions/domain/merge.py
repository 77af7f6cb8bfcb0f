"""Merge one batch of a session's log entries into its tree, touching only the rows that the batch names."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sessions.domain import exact_json
from sessions.domain.facts import (
    Fact,
    ItemSeen,
    NoteKind,
    NoteSeen,
    SessionSeen,
    Sighting,
    SubagentSeen,
    TextStreamed,
    TurnSeen,
)
from sessions.domain.items import ItemMerge
from sessions.domain.lenient import identifier, label, mapping, printable, text, whole_number
from sessions.domain.merging import Stamp
from sessions.domain.times import SECOND, maybe_datetime, to_datetime
from sessions.infrastructure import sql
from sessions.log.segments import Entry
from sessions.projections import rows
from sessions.projections.models import Item, Label, ModelChoice, Note, Session, Subagent, Turn

# Longer than this is not believable, and its container time could overflow a column.
_LONGEST_TURN = timedelta(days=366)


@dataclass
class Changes:
    """What a merge changed, for the stages that follow it."""

    turns: dict[str, Turn] = field(default_factory=dict)
    moved_from: datetime | None = None
    """The earliest time at which a turn appeared, moved or turned out to be a subagent's."""
    every_task: bool = False
    """Something changed that bears on all the session's tasks, such as its model or its environment."""
    call_ids: set[str] = field(default_factory=set)
    items: list[Item] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    left_environment: str | None = None
    """The session's earlier environment, if it has changed."""

    def move(self, at: datetime) -> None:
        self.moved_from = min(at, self.moved_from or at)


def merge_facts(session: Session, facts: list[tuple[Entry, Fact]]) -> Changes:
    return _Merge(session, facts).run()


class _Merge:
    def __init__(self, session: Session, facts: list[tuple[Entry, Fact]]) -> None:
        self.session, self.facts = session, facts
        self.items = ItemMerge(session, {fact.key for _, fact in facts if isinstance(fact, ItemSeen)})
        self.subagents = rows.load(Subagent, session, {f.key for _, f in facts if isinstance(f, SubagentSeen)})
        note_keys = list({fact.key for _, fact in facts if isinstance(fact, NoteSeen) and not session.is_empty})
        notes = sql.select(Note, "session_id = %s AND key IN %s", session.pk, note_keys)
        self.notes = {(note.kind, note.key): note for note in notes}
        self.changes = Changes(turns=rows.load(Turn, session, self._turn_keys()))
        self.choices: dict[tuple[int, bool, str, str], None] = {}

    def run(self) -> Changes:
        before = dict(self.session.state.values)
        for entry, fact in self.facts:
            self._see(entry, fact)
        turns = self.changes.turns
        self.changes.texts = self.items.settle(turns)
        for turn in turns.values():
            self._read_off_turn(turn)
        for subagent in self.subagents.values():
            _read_off_subagent(subagent)
        rows.save(Turn, turns.values())
        self.items.save(turns)
        self.changes.items = list(self.items.items.values())
        rows.save(Subagent, self.subagents.values())
        rows.save(Note, self.notes.values())
        self._save_model_choices()
        self._read_off_session(before)
        return self.changes

    def _turn_keys(self) -> Iterator[str]:
        yield from self.items.turn_keys()
        yield from (note.turn_key for note in self.notes.values())
        for _, fact in self.facts:
            if isinstance(fact, Sighting):
                yield fact.key if isinstance(fact, TurnSeen) else identifier(fact.fields.get("turn_id"))

    def _see(self, entry: Entry, fact: Fact) -> None:
        if isinstance(fact, TextStreamed):
            self.items.stream(entry, fact)
            return
        stamp = [fact.stage, *(entry.observed if fact.as_of is None else (fact.as_of, 0)), fact.progress]
        if isinstance(fact, ItemSeen):
            self.items.see(entry, fact, stamp)
            if turn_key := identifier(fact.fields.get("turn_id")):
                self._turn(turn_key, entry)
        elif isinstance(fact, TurnSeen):
            self._see_turn(entry, fact, stamp)
        elif isinstance(fact, SubagentSeen):
            self._subagent(fact.key).state.see(fact.fields, stamp)
        elif isinstance(fact, SessionSeen):
            self._see_session(entry, fact, stamp)
        elif isinstance(fact, NoteSeen):
            self._see_note(entry, fact, stamp)

    def _turn(self, key: str, entry: Entry) -> Turn:
        if key not in self.changes.turns:
            self.changes.turns[key] = sql.new(Turn, session=self.session, key=key)
        turn = self.changes.turns[key]
        if (at := entry.observed[0]) < turn.state.values.get("first_seen", at + 1):
            turn.state.see({"first_seen": at}, [-at])
        return turn

    def _subagent(self, key: str) -> Subagent:
        if key not in self.subagents:
            self.subagents[key] = sql.new(Subagent, session=self.session, key=key)
            self.session.subagent_count += 1
            # A root turn's own count stops being the whole task's once the session is known to delegate.
            self.changes.every_task |= self.session.subagent_count == 1
        return self.subagents[key]

    def _advance_clock(self, fact: Sighting, *names: str) -> None:
        self.session.provider_clock = max(self.session.provider_clock, *(fact.fields.get(name) or 0 for name in names))

    def _happened_at(self, entry: Entry) -> int:
        """A capture imported long afterwards must not date its events at the import."""
        return entry.record.at or self.session.provider_clock or entry.received_at

    def _see_turn(self, entry: Entry, fact: TurnSeen, stamp: Stamp) -> None:
        state = self._turn(fact.key, entry).state
        state.see(fact.fields, stamp)
        if usage := fact.fields.get("usage"):
            state.see({"count {} {} {} {}".format(*usage): entry.observed[0]}, [-entry.observed[0]])
        self._advance_clock(fact, "created_at", "started_at", "completed_at")

    def _see_session(self, entry: Entry, fact: SessionSeen, stamp: Stamp) -> None:
        self.session.state.see(fact.fields, stamp)
        self._advance_clock(fact, "created_at", "last_active_at")
        agent = mapping(fact.fields.get("agent"))
        if fact.as_of is None and (model := label(agent.get("model"))):
            during_turn = fact.fields.get("status") in ("in_progress", "requires_action")
            self.choices[self._happened_at(entry), during_turn, model, label(agent.get("service_tier"))] = None

    def _see_note(self, entry: Entry, fact: NoteSeen, stamp: Stamp) -> None:
        at = to_datetime(self._happened_at(entry))
        if (fact.kind, fact.key) not in self.notes:
            self.notes[fact.kind, fact.key] = Note(
                session=self.session, kind=fact.kind, key=fact.key, at=at, record=entry.ordinal
            )
        note = self.notes[fact.kind, fact.key]
        note.state.see(fact.fields, stamp)
        note.at = min(note.at, at)
        note.turn_key, note.call_id = identifier(note.state.get("turn_id")), identifier(note.state.get("call_id"))
        if note.call_id:
            self.changes.call_ids.add(note.call_id)
        if fact.kind == NoteKind.ENVIRONMENT_FAILURE:
            self.session.state.values["has_failures"] = self.changes.every_task = True
        elif fact.kind == NoteKind.EVALUATION:
            self.session.state.values["has_evaluations"] = True
        elif fact.kind == NoteKind.TRACE:
            note.task_key, note.at = note.key, to_datetime(note.state.get("at"))
            self.session.state.values["has_traces"] = True
            for _, start, *_ in note.state.get("stints"):
                self.changes.move(to_datetime(max(0, (start or 0) - SECOND)))
        elif fact.kind in (NoteKind.CHECK, NoteKind.FEE):
            self.session.state.values["has_reports"] = True
            self.changes.move(note.at)
            if note.turn_key:
                self._turn(note.turn_key, entry)

    def _read_off_turn(self, turn: Turn) -> None:
        state, before = turn.state, _bearing_on_its_task(turn)
        turn.follows, turn.awaits = text(state.get("follows")), bool(state.get("awaits"))
        turn.named_task = identifier(state.get("task_id"))
        turn.status, turn.subagent_key = label(state.get("status")), text(state.get("subagent_id"))
        turn.started_at = maybe_datetime(state.get("started_at"))
        turn.ended_at = maybe_datetime(state.get("completed_at"))
        turn.streamed = bool(state.get("streamed"))
        if turn.started_at and turn.ended_at and turn.ended_at - turn.started_at > _LONGEST_TURN:
            turn.ended_at = None
        turn.dated_at = to_datetime(state.get("started_at") or state.get("created_at") or state.get("first_seen"))
        if before != _bearing_on_its_task(turn):
            self.changes.move(min(turn.dated_at, before[0] or turn.dated_at))

    def _save_model_choices(self) -> None:
        if not self.choices:
            return
        known = self.session.state.values.setdefault("models", [])
        for _, _, model, tier in self.choices:
            if [model, tier] not in known:
                known[:] = sorted([*known, [model, tier]])
        choices = [
            sql.new(ModelChoice, session_id=self.session.pk, at=at, during_turn=during_turn, model=model, tier=tier)
            for at, during_turn, model, tier in self.choices
        ]
        sql.insert(ModelChoice, choices)
        if len(known) > 1:
            self.changes.every_task = True

    def _read_off_session(self, before: exact_json.Json) -> None:
        session, state = self.session, self.session.state
        agent, environment = mapping(state.get("agent")), mapping(state.get("environment"))
        session.status, session.model = label(state.get("status")), label(agent.get("model"))
        session.agent = label(agent.get("name")) or label(agent.get("id"))
        session.environment_type = label(environment.get("type"))
        control = mapping(state.get("spend_control"))
        session.service_limit_cents = whole_number(control.get("limit"))
        session.service_spent_cents = whole_number(control.get("consumed"))
        session.held = bool(mapping(state.get("hold")).get("placed"))
        session.runtime = state.get("runtime") or session.runtime
        session.inherits_erasure = bool(state.get("inherits_erasure"))
        hosted = session.environment_type == "openai_hosted"
        environment_key = (identifier(environment.get("id")) or session.key) if hosted else ""
        if environment_key != session.environment_key:
            self.changes.left_environment, session.environment_key = session.environment_key, environment_key
        if _bearing_on_every_task(before) != _bearing_on_every_task(state.values):
            self.changes.every_task = True
        if before.get("metadata") != state.get("metadata"):
            if not session.is_empty:
                session.labels.all().delete()
            labels = [
                Label(session=session, name=label(name), value=printable(text(value) or exact_json.dumps(value))[:512])
                for name, value in mapping(state.get("metadata")).items()
            ]
            sql.insert(Label, labels)


def _bearing_on_its_task(turn: Turn) -> tuple[datetime, str, bool, str, bool, str]:
    return turn.dated_at, turn.subagent_key, bool(turn.status), turn.follows, turn.awaits, turn.named_task


def _bearing_on_every_task(session: exact_json.Json) -> object:
    environment = mapping(session.get("environment"))
    return (
        session.get("status") == "failed" and (session.get("error"),),
        session.get("agent") and mapping(session["agent"]).get("model"),
        session.get("prompt_cache_options"),
        [environment.get(name) for name in ("id", "type", "container_size")],
    )


def _read_off_subagent(subagent: Subagent) -> None:
    state = subagent.state
    subagent.name, subagent.status = label(state.get("name")), label(state.get("status"))
    subagent.parent_key, subagent.opened_at = text(state.get("parent_id")), maybe_datetime(state.get("opened_at"))
    subagent.closed_at = maybe_datetime(state.get("closed_at")) if subagent.status == "closed" else None
