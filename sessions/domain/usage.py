"""Token counts."""

from typing import NamedTuple

# Above this a count is not believable, and its cost would overflow a column.
MAX_TOKENS = 10**10


class Usage(NamedTuple):
    """Cached tokens are part of input, and reasoning tokens are part of output."""

    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0

    def plus(self, other: "Usage") -> "Usage":
        return Usage(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def less(self, other: "Usage") -> "Usage":
        read, cached, written, reasoning = (max(0, mine - theirs) for mine, theirs in zip(self, other, strict=True))
        return Usage(read, min(cached, read), written, min(reasoning, written))

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class CacheWrites(NamedTuple):
    """Input tokens that were written to the prompt cache, by how long they last."""

    short: int = 0
    long: int = 0

    def plus(self, other: "CacheWrites") -> "CacheWrites":
        return CacheWrites(self.short + other.short, self.long + other.long)
