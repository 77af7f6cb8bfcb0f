"""Percentiles, defined once so that every page means the same by them."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import chain
from typing import Any

from sessions.domain.money import dollars, to_units
from sessions.projections.daily.number_lists import Run, unpacked

_SORTED_WHOLE = 2_000


class Ascending(Sequence[Any]):
    """The numbers of several runs, in order. Only those near a place that is asked for are ever sorted."""

    def __init__(self, runs: Iterable[Run]) -> None:
        self._runs = [run for run in runs if run]
        self._length = sum(map(len, self._runs))
        self._start, self._window = 0, list[int]()

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, place: Any) -> Any:
        place = range(self._length)[place]
        if place == 0:
            return min(run[0] for run in self._runs)
        if place == self._length - 1:
            return max(run[-1] for run in self._runs)
        if not self._holds(place) and self._length > _SORTED_WHOLE:
            self._sort_around(place)
        if not self._holds(place):
            self._start, self._window = 0, sorted(chain.from_iterable(self._runs))
        return self._window[place - self._start]

    def count_below(self, limit: Any) -> int:
        return sum(bisect_left(run, limit) for run in self._runs)

    def _holds(self, place: int) -> bool:
        return 0 <= place - self._start < len(self._window)

    @property
    def _stride(self) -> int:
        return int(self._length ** (1 / 3))

    @cached_property
    def _sample(self) -> list[int]:
        return sorted(unpacked(b"".join(self._runs))[self._stride // 2 :: self._stride])

    def _sort_around(self, place: int) -> None:
        """A sample gives two numbers that nearly always have the place between them (Floyd and Rivest)."""
        sample, middle = self._sample, place // self._stride
        # Each run is in order, so its part of the sample is out by less than one place.
        margin = 2 + math.isqrt(2 * min(len(sample), len(self._runs)))
        low = sample[middle - margin] if middle >= margin else -math.inf
        high = sample[middle + margin] if middle + margin < len(sample) else math.inf
        self._start, self._window = 0, []
        for run in self._runs:
            first = bisect_left(run, low)
            self._start += first
            self._window += run[first : bisect_right(run, high, first)]
        self._window.sort()


class Amounts(Ascending):
    """Of money. Only those that are looked at are made into Decimals."""

    def __getitem__(self, place: Any) -> Any:
        return dollars(super().__getitem__(place))

    def count_below(self, limit: Decimal) -> int:
        return super().count_below(to_units(limit))


def percentile(ascending: Sequence[Any], percent: int) -> Any:
    """By nearest rank, except that the median of an even number is halfway between the middle two."""
    if percent == 50:
        return (ascending[(len(ascending) - 1) // 2] + ascending[len(ascending) // 2]) / 2
    return ascending[math.ceil(len(ascending) * percent / 100) - 1]
