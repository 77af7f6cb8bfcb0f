"""Decide which item an observation is about. Some servers change an item's id as it streams, and some use one again."""

from typing import NamedTuple

from sessions.domain.facts import ItemObserved
from sessions.domain.lenient import identifier
from sessions.domain.state import State
from sessions.domain.steps import ToolCall, ToolResult


class _Holder(NamedTuple):
    turn_key: str
    call_id: str


class ItemKeys:
    def __init__(self, state: State, observations: list[ItemObserved]) -> None:
        known = list(state.items.with_keys({each.key for each in observations}).values())
        slots = {item.slot for item in known}
        unplaced = {each.turn_id for each in observations if each.slot is not None and each.slot not in slots}
        known += state.items.where(turn_key=state.turns.with_keys(unplaced).keys())
        self._by_slot = {item.slot: item.key for item in known if item.slot is not None}
        self._holders = {item.key: _Holder(item.turn_key, item.call_id) for item in known if item.slot is not None}
        self._decided: dict[tuple[str, int], str] = {}

    def of(self, observed: ItemObserved) -> str:
        if observed.slot is None:
            return observed.key
        if (pair := (observed.key, observed.slot)) not in self._decided:
            self._decided[pair] = self._decide(observed, observed.slot)
        return self._decided[pair]

    def _decide(self, observed: ItemObserved, slot: int) -> str:
        step, key = observed.read(observed.source), observed.key
        holder = _Holder(observed.turn_id, step.call_id if isinstance(step, ToolCall | ToolResult) else "")
        # Its id counts before its place, since a response's last event can leave out items that came before it.
        if self._holders.get(key) != holder:
            key = self._by_slot.get(slot) or (identifier(f"{key}~{slot:x}") if key in self._holders else key)
        self._by_slot.setdefault(slot, key)
        self._holders.setdefault(key, holder)
        return key
