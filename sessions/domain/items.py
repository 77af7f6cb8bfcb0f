"""Merging items, and the text that is streamed for them before they finish."""

from collections import defaultdict
from collections.abc import Iterator

from sessions.domain import exact_json
from sessions.domain.facts import ItemSeen, Stage, TextStreamed
from sessions.domain.lenient import digest, identifier, label, printable
from sessions.domain.merging import Stamp
from sessions.formats.openai_items import Outcome, Step
from sessions.infrastructure import sql
from sessions.log.segments import Entry
from sessions.projections import rows
from sessions.projections.models import Draft, Item, Session, Turn

CALLS = ("function", "mcp")
_UNINDEXED = 2**31


class ItemMerge:
    def __init__(self, session: Session, keys: set[str]) -> None:
        self.session = session
        self.items = rows.load(Item, session, keys)
        self.old_turn_keys = {key: _turn_key(item) for key, item in self.items.items()}
        self.old_texts = {key: item.step.searchable_text() for key, item in self.items.items()}
        self.streamed: defaultdict[str, list[tuple[int, TextStreamed]]] = defaultdict(list)
        self.finished: list[Item] = []

    def turn_keys(self) -> Iterator[str]:
        return iter(self.old_turn_keys.values())

    def see(self, entry: Entry, fact: ItemSeen, stamp: Stamp) -> None:
        observed, position = place = entry.observed[0], _position(entry, fact)
        if fact.key not in self.items:
            self.items[fact.key] = sql.new(
                Item, session=self.session, key=fact.key, seen_at=observed, position=position
            )
            self.session.item_count += 1
        item = self.items[fact.key]
        if turn_start := fact.turn_start or entry.record.turn_start:
            listed = (observed, turn_start, entry.record.position or fact.output_index or 0)
            item.listed_at, item.seen_at, item.position = max(
                listed, (item.listed_at or 0, item.seen_at, item.position)
            )
        elif item.listed_at is None:
            item.seen_at, item.position = min(place, (item.seen_at, item.position))
        if item.state.see(fact.fields, stamp):
            item.record = entry.ordinal
        if fact.output_index is not None:
            item.output_index = (
                fact.output_index if item.output_index is None else max(fact.output_index, item.output_index)
            )
        if fact.streamed and entry.record.at is not None:
            column = "ended_at" if fact.stage == Stage.FINAL else "started_at"
            at = entry.observed_at
            setattr(item, column, min(at, getattr(item, column) or at))

    def stream(self, entry: Entry, fact: TextStreamed) -> None:
        self.streamed[fact.item_key].append((entry.observed[0], fact))

    def settle(self, turns: dict[str, Turn]) -> list[str]:
        """Bring each item's columns and its turn's counts up to date, and return the text that is new."""
        texts = []
        for key, item in self.items.items():
            step = item.step
            _count(item, turns.get(self.old_turn_keys.get(key, "")), -1)
            _read_off(item, step)
            _count(item, turn := turns.get(_turn_key(item)), +1)
            if turn and item.kind == "user":
                turn.state.see({"request": item.title}, [item.listed_at is not None, -item.seen_at, -item.position])
            if step.has_result and step.outcome != Outcome.OPEN:
                self.streamed.pop(key, None)
                self.finished += [item] * item.has_drafts
                item.has_drafts = False
            elif key in self.streamed:
                item.has_drafts = True
                texts.append("".join(fact.text for _, fact in self.streamed[key]))
            if (searchable := step.searchable_text()) != self.old_texts.get(key):
                texts.append(searchable)
        return texts

    def save(self, turns: dict[str, Turn]) -> None:
        for item in self.items.values():
            item.turn = turns.get(_turn_key(item))
        rows.save(Item, self.items.values())
        sql.delete(Draft, "item_id IN %s", [item.pk for item in self.finished])
        drafts = [
            sql.new(Draft, item=self.items[key], at=at, part=fact.part, whole=fact.whole, text=printable(fact.text))
            for key, pieces in self.streamed.items()
            for at, fact in pieces
        ]
        sql.insert(Draft, drafts)


def drafted_text(item: Item) -> str:
    """What was streamed for an item that never finished, or finished without its text."""
    pieces: defaultdict[int, list[str]] = defaultdict(list)
    wholes = {}
    for part, whole, text in item.drafts.order_by("part", "at", "pk").values_list("part", "whole", "text"):
        pieces[part].append(text)
        if whole:
            wholes[part] = text
    return "\n\n".join(wholes.get(part) or "".join(texts) for part, texts in pieces.items())


def is_trouble(item: Item) -> bool:
    return item.outcome == Outcome.FAILED or (item.kind in CALLS and item.outcome != Outcome.OK)


def _turn_key(item: Item) -> str:
    return identifier(item.state.get("turn_id"))


def _position(entry: Entry, fact: ItemSeen) -> int:
    """Orders items that were first seen at the same moment."""
    if entry.record.at is None:
        return entry.ordinal
    stated = fact.output_index if fact.streamed else entry.record.position
    if stated is not None:
        return stated
    return -1 if fact.fields.get("role") == "user" else _UNINDEXED


def _read_off(item: Item, step: Step) -> None:
    item.kind, item.title, item.outcome, item.problem = (
        step.kind,
        label(step.title, 160),
        step.outcome,
        label(step.problem),
    )
    item.tool = identifier(step.tool)
    item.call_id, item.duration_ms = step.call_id, step.duration_ms
    item.action = int.from_bytes(digest(exact_json.canonical(step.action))[:7]) if step.action else None


def _count(item: Item, turn: Turn | None, change: int) -> None:
    if turn:
        turn.item_count += change
        turn.trouble_count += change * is_trouble(item)
        turn.searches += change * (item.kind == "search" and item.outcome == Outcome.OK)
        turn.page_visits += change * (item.kind == "page" and item.outcome == Outcome.OK)
        if item.kind in (*CALLS, "files") and item.outcome == Outcome.OK:
            subject = "file_search" if item.kind == "files" else identifier(f"{item.kind}/{item.tool}")
            if count := turn.calls.pop(subject, 0) + change:
                turn.calls[subject] = count
