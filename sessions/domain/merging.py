"""What is known of one thing, merged field by field so that the order of arrival does not matter."""

from typing import Any

from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.infrastructure.compression import compress, decompress

Stamp = list[int]
"""Ranks sightings: stage, then time, then order of arrival if no time was stated, then progress."""


class State:
    def __init__(self, packed: bytes | memoryview = b"") -> None:
        self.values: Json
        self._stamps: dict[str, Stamp]
        self.values, self._stamps = exact_json.loads(decompress(packed).decode()) if packed else ({}, {})

    def pack(self) -> bytes:
        return compress(exact_json.dumps([self.values, self._stamps]).encode())

    def get(self, name: str) -> Any:
        return self.values.get(name)

    def stage(self, name: str) -> int:
        """Of the sighting that gave this field its value, or -1."""
        return self._stamps.get(name, [-1])[0]

    def see(self, fields: Json, stamp: Stamp) -> bool:
        """Merge a sighting, and return whether it outranked what was held for any field."""
        outranked = False
        for name, value in fields.items():
            held = self._stamps.get(name)
            if value is None:
                self.values.setdefault(name, None)
            elif held is None or stamp > held or (stamp == held and _wins_tie(value, self.values[name])):
                self.values[name], self._stamps[name], outranked = value, stamp, True
        return outranked


def _wins_tie(value: Any, held: Any) -> bool:
    """Any fixed rule would do. Text and counts grow, so the longer is more likely the later."""
    new, old = exact_json.dumps(value), exact_json.dumps(held)
    return (len(new), new) > (len(old), old)
