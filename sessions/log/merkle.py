"""RFC 9162 Merkle trees. No database."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import reduce

EMPTY_ROOT = hashlib.sha256().digest()
Subtree = Callable[[int, int], bytes]
"""The hash of the perfect subtree that has this height and this last leaf."""


def leaf_hash(leaf: bytes) -> bytes:
    return hashlib.sha256(b"\0" + leaf).digest()


def _parent(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\1" + left + right).digest()


class Frontier:
    """All that is needed to extend a tree: the roots of its perfect subtrees, largest first."""

    def __init__(self, size: int = 0, roots: Iterable[bytes] = ()) -> None:
        self.size, self._roots = size, list(roots)

    @classmethod
    def of(cls, start: int, end: int, subtree: Subtree) -> "Frontier":
        return cls(end - start, (subtree(height, last) for height, last in _perfect_parts(start, end)))

    def add(self, leaf: bytes) -> list[bytes]:
        """Take a leaf's hash, and return the hashes of the perfect subtrees that it completes, lowest first."""
        completed = [leaf]
        while self.size >> (len(completed) - 1) & 1:
            completed.append(_parent(self._roots.pop(), completed[-1]))
        self._roots.append(completed[-1])
        self.size += 1
        return completed

    @property
    def root(self) -> bytes:
        return reduce(lambda right, left: _parent(left, right), self._roots[::-1]) if self._roots else EMPTY_ROOT


def inclusion_proof(index: int, size: int, subtree: Subtree) -> list[bytes]:
    return [Frontier.of(start, end, subtree).root for start, end in _siblings(index, size)]


def root_from_proof(leaf: bytes, index: int, size: int, proof: list[bytes]) -> bytes | None:
    siblings = _siblings(index, size)
    if not 0 <= index < size or len(siblings) != len(proof):
        return None
    for (start, _), sibling in zip(siblings, proof, strict=True):
        leaf = _parent(leaf, sibling) if start > index else _parent(sibling, leaf)
    return leaf


def _siblings(index: int, size: int) -> list[tuple[int, int]]:
    """The ranges of leaves beside the path from a leaf up to the root."""
    start, end, ranges = 0, size, []
    while end - start > 1:
        split = start + (1 << (end - start - 1).bit_length() - 1)
        ranges.append((split, end) if index < split else (start, split))
        start, end = (start, split) if index < split else (split, end)
    return ranges[::-1]


def _perfect_parts(start: int, end: int) -> Iterator[tuple[int, int]]:
    while start < end:
        height = (end - start).bit_length() - 1
        start += 1 << height
        yield height, start - 1
