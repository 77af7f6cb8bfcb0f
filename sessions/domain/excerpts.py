"""The stretches of a text around what a query found in it."""

import re
from bisect import bisect_left, bisect_right
from functools import lru_cache
from itertools import accumulate, islice
from typing import NamedTuple

from sessions.domain.lenient import printable
from sessions.domain.words import folded

_CONTEXT = 60
_MAX_STRETCHES = 3
_MAX_HITS = 1000
_folded_character = lru_cache(maxsize=10_000)(folded)

Span = tuple[int, int]


class Piece(NamedTuple):
    text: str
    marked: bool = False


def excerpt(text: str, phrases: list[str]) -> list[Piece]:
    """Show the rarest phrase, and each of the others where it is nearest to that one. Every hit in view is marked."""
    text = " ".join(printable(text).split())
    hits = sorted(filter(None, _hits(text, phrases)), key=lambda spans: (len(spans), spans[0][0] - spans[0][1]))
    if not hits:
        return []
    anchor = hits[0][0][0]
    nearest = [min(spans, key=lambda span: abs(span[0] - anchor)) for spans in hits[:_MAX_STRETCHES]]
    stretches = _merged([(max(0, start - _CONTEXT), end + _CONTEXT) for start, end in nearest])
    marks, pieces = _merged([span for spans in hits for span in spans]), []
    for place, stop in stretches:
        pieces.append(Piece("…" if place else ""))
        for start, end in marks:
            if place <= start < stop:
                pieces += Piece(text[place:start]), Piece(text[start : min(end, stop)], marked=True)
                place = end
        pieces.append(Piece(text[place:stop]))
    pieces.append(Piece("…" if stretches[-1][1] < len(text) else ""))
    return [piece for piece in pieces if piece.text]


def _hits(text: str, phrases: list[str]) -> list[list[Span]]:
    """Where each phrase is. It is looked for as the index would, in folded text, which can have another length."""
    parts = None if text.isascii() else list(map(_folded_character, text))
    plain, found = "".join(parts) if parts else text.lower(), []
    for phrase in phrases:
        # The first word leads the pattern, which lets the search skip to it.
        first, *others = map(re.escape, phrase.split())
        pattern = r"[\W_]+".join([rf"{first}(?<![^\W_]{first})", *others]) + r"(?![^\W_])"
        found.append([hit.span() for hit in islice(re.finditer(pattern, plain), _MAX_HITS)])
    if not parts:
        return found
    ends = list(accumulate(map(len, parts)))
    return [[(bisect_right(ends, start), bisect_left(ends, end) + 1) for start, end in spans] for spans in found]


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
