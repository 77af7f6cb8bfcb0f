"""Telling base64 media from text. A long enough image holds the shape of a key by chance.

It goes by content, since a field's name proves nothing, and media can be in any field or in JSON within a string.
"""

import string
from bisect import bisect_left
from collections.abc import Iterator

import re2

_DIGIT = rb"(?:[A-Za-z0-9+/]|\\+/)"
# PNG, JPEG, GIF, WebP and WAV, PDF, ZIP, and OpenAI's encrypted content.
_SIGNATURES = (b"iVBORw0KGgo", b"/9j/", b"_9j_", b"R0lGOD", b"UklGR", b"JVBERi", b"UEsDB", b"gAAAAA")
_STANDARD = re2.compile(rb"%s{40,}(?:(?:\r?\n|(?:\\r)?\\n)%s{60,})*=*" % (_DIGIT, _DIGIT))
# Most keys are written in the URL-safe alphabet themselves, so that one counts only after a signature.
_URL_SAFE = re2.compile(rb"(?:%s)[\w-]{40,}=*" % b"|".join(each for each in _SIGNATURES if b"/" not in each))
_WHOLE = re2.compile(rb"[A-Za-z0-9+/]{64,}=*")
_CAPITALS = string.ascii_uppercase.encode()
_LEAST_UNLABELLED, _KEY_LENGTH = 128, 40

Place = tuple[int, int]


def is_base64(text: bytes) -> bool:
    return _WHOLE.fullmatch(text) is not None


def by_chance(text: bytes, matches: list[Place]) -> set[Place]:
    """Those of the matches that lie within media."""
    return set(_within_media(text, sorted(matches))) if matches else set()


def _within_media(text: bytes, matches: list[Place]) -> Iterator[Place]:
    for pattern in (_STANDARD, _URL_SAFE):
        for run in pattern.finditer(text):
            start, end = run.span()
            own = matches[bisect_left(matches, (start,)) : bisect_left(matches, (end,))]
            # What starts with a match is a long secret, and not media.
            if own and own[0][0] > start and _is_media(text, start, end, own):
                yield from (each for each in own if each[1] <= end and not text.endswith((b"\n", b"\\n"), 0, each[0]))


def _is_media(text: bytes, start: int, end: int, matches: list[Place]) -> bool:
    if text.startswith(_SIGNATURES, start) or text.endswith(b";base64,", 0, start):
        return True
    # Raw sound has no signature. Two fifths of base64 are capitals, or it is // in a silence. Paths and words have few.
    edges = [start, *(edge for first, last in matches for edge in (first, min(last, first + _KEY_LENGTH))), end]
    rest = b"".join(text[first:last] for first, last in zip(edges[::2], edges[1::2], strict=True))
    telling = len(rest) - len(rest.translate(None, _CAPITALS)) + rest.count(b"//")
    return len(rest) >= _LEAST_UNLABELLED and telling * 5 >= len(rest)
