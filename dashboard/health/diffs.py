"""The difference between two texts, short enough for a page."""

import difflib
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

MAX_LINES, CONTEXT_LINES = 120, 2
CONTEXT_CHARACTERS, MAX_CHARACTERS = 200, 2000
_MAX_LINES_MATCHED = 1000


class DiffLine(NamedTuple):
    kind: str
    text: str
    changed: str = ""
    rest: str = ""
    """Where one line replaced another, `changed` is the part that differs, between `text` and `rest`."""


def diff_of(old: list[str], new: list[str]) -> list[DiffLine]:
    lines = list(islice(_lines(old, new), MAX_LINES + 1))
    more = DiffLine("skipped", "More differs. The two sessions have the whole of it.")
    return [*lines[:MAX_LINES], more] if len(lines) > MAX_LINES else lines


def _lines(old: list[str], new: list[str]) -> Iterator[DiffLine]:
    if len(old) + len(new) > _MAX_LINES_MATCHED:  # Matching them in order can take quadratic time.
        both = set(old) & set(new)
        yield from _replaced(*([line for line in lines if line not in both] for lines in (old, new)))
        return
    for number, hunk in enumerate(difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT_LINES)):
        if number:
            yield DiffLine("skipped", "…")
        for kind, old_start, old_end, new_start, new_end in hunk:
            if kind == "equal":
                yield from (DiffLine("same", _cut(line, CONTEXT_CHARACTERS)) for line in old[old_start:old_end])
            else:
                yield from _replaced(old[old_start:old_end], new[new_start:new_end])


def _replaced(old: list[str], new: list[str]) -> Iterator[DiffLine]:
    for kind, lines, others in (("removed", old, new), ("added", new, old)):
        for number, line in enumerate(lines):
            yield _marked(kind, line, others[number]) if len(old) == len(new) else DiffLine(kind, _cut(line))


def _marked(kind: str, line: str, other: str) -> DiffLine:
    """Whole words are marked, and a long line is cut around them."""
    start = line.rfind(" ", 0, _alike(line, other)) + 1
    alike = _alike(line[start:][::-1], other[start:][::-1])
    end = space if (space := line.find(" ", len(line) - alike)) >= 0 else len(line)
    before = _cut(line[:start][::-1], CONTEXT_CHARACTERS)[::-1]
    return DiffLine(kind, before, _cut(line[start:end]), _cut(line[end:], CONTEXT_CHARACTERS))


def _alike(one: str, other: str) -> int:
    """How many characters they both begin with."""
    unlike = (place for place, (mine, its) in enumerate(zip(one, other, strict=False)) if mine != its)
    return next(unlike, min(len(one), len(other)))


def _cut(text: str, length: int = MAX_CHARACTERS) -> str:
    return text if len(text) <= length else f"{text[:length]}…"
