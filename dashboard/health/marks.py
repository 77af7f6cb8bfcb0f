"""Find where a setting changed, among sessions in the order that they began. Pure functions.

Versions run side by side, and instructions can differ in every session. Neither may give a mark for each session.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise

MAX_VERSIONS = 10
SETTLED = 3
"""So many sessions in a row are more than a deployment's overlap."""
_LONG_ABSENCE = 12
"""As a multiple of a version's usual gap. Among versions that are chosen at random, chance almost never gives it."""
_STEADY_RUN, _STEADY_SHARE = 5, 0.25
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")


@dataclass
class Mark:
    place: int
    """Of the first session with the new version."""
    alongside: int = 0
    """How many versions began here or soon after while the old one went on. 0 if the old one was replaced."""
    is_return: bool = False


def marks_in(versions: Sequence[Hashable]) -> list[Mark]:
    places = defaultdict(list)
    for place, version in enumerate(versions):
        places[version].append(place)
    spells = [spell for each in places.values() for spell in _spells(each)]
    sessions_left = {place: len(spell) - number - 1 for spell in spells for number, place in enumerate(spell)}
    marks: list[Mark] = []
    for start in sorted(spell[0] for spell in spells)[1:]:
        goes_on = sessions_left[start - 1] >= SETTLED
        if goes_on and marks and marks[-1].alongside and start - marks[-1].place <= _LONG_ABSENCE:
            marks[-1].alongside += 1
        else:
            marks.append(Mark(start, int(goes_on), is_return=start != places[versions[start]][0]))
    return marks


def varies_by_session(versions: Sequence[Hashable]) -> bool:
    """Whether more versions come and go than people could be writing."""
    counts = Counter(versions)
    passing = sum(count < SETTLED for count in counts.values())
    switches = sum(old != new for old, new in pairwise(versions))
    is_interleaved = len(counts) > MAX_VERSIONS and switches > 3 * len(counts)
    return is_interleaved or (passing > SETTLED and 2 * passing > len(counts))


def steady_parts(texts: Sequence[Sequence[str]]) -> list[frozenset[str]]:
    """Each text's sentences, without those that are filled in for a session or two, such as a user's name."""
    sentences = [{each for line in lines for each in _SENTENCE_END.split(line)} for lines in texts]
    counts = Counter(each for found in sentences for each in found)
    steady = {each for each, count in counts.items() if count >= max(SETTLED, _STEADY_SHARE * len(texts))}
    for start in range(len(texts) - _STEADY_RUN + 1):
        steady |= set.intersection(*sentences[start : start + _STEADY_RUN])
    return [frozenset(found & steady) for found in sentences]


def _spells(places: list[int]) -> list[list[int]]:
    """The stretches in which one version was in use. It has several if it was rolled back to."""
    runs = 1 + sum(later - earlier > 1 for earlier, later in pairwise(places))
    usual_gap = (places[-1] - places[0] + 1) / len(places)
    comes_in_blocks = len(places) >= runs * (2 if runs <= SETTLED else _LONG_ABSENCE)
    absence = SETTLED if comes_in_blocks else _LONG_ABSENCE * usual_gap
    spells = [[places[0]]]
    for earlier, later in pairwise(places):
        if later - earlier > absence:
            spells.append([])
        spells[-1].append(later)
    return spells
