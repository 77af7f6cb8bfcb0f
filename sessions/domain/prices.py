"""Rates, and which one applies."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date
from decimal import Decimal
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from sessions.domain.configuration import SELF_HOSTED
from sessions.domain.labelled import Labelled
from sessions.domain.money import PLACES
from sessions.domain.price_lists import listed_name
from sessions.domain.usage import Usage

STANDARD_TIER = "default"
LONG_CONTEXT = "-long"
"""Ends the name of a tier's long-context twin."""
LONG_CONTEXT_TOKENS = 272_000
"""The input past which one request pays those rates at OpenAI. A test checks that none of its models has another."""
CONTEXT_THRESHOLDS = (100_000, 128_000, 199_999, 200_000, 256_000, LONG_CONTEXT_TOKENS, 512_000, 524_288)
"""Those of every provider. Requests are added up only with others that lie between the same two."""
BLOCK_MINUTES = 20


class Meter(Labelled):
    INPUT = "input", "Input tokens"
    CACHED_INPUT = "cached_input", "Cached input tokens"
    CACHE_WRITE = "cache_write", "Cache writes"
    CACHE_WRITE_12H = "cache_write_12h", "12-hour cache writes"
    OUTPUT = "output", "Output tokens"
    IMAGE_INPUT = "image_input", "Image input tokens"
    CACHED_IMAGE_INPUT = "cached_image_input", "Cached image input tokens"
    IMAGE_OUTPUT = "image_output", "Image output tokens"
    MINUTE = "minute", "Container minutes"
    BLOCK = "block", "20-minute container blocks"
    CALL = "call", "Calls"
    REPORTED = "reported", "Reported by the application"


TOKEN_METERS = (Meter.INPUT, Meter.CACHED_INPUT, Meter.CACHE_WRITE, Meter.CACHE_WRITE_12H, Meter.OUTPUT)
IMAGE_METERS = (Meter.IMAGE_INPUT, Meter.CACHED_IMAGE_INPUT, Meter.IMAGE_OUTPUT)
BATCH = "batch"
PERCENT_OFF = {BATCH: 50, "2h": 30, "8h": 40}
"""What comes off a request's token rates if it was in a batch, or in the background with this completion window."""


class Price(NamedTuple):
    """A row of the table of rates, which says what each field means."""

    id: int | None
    subject: str
    tier: str
    meter: str
    starts_on: date
    usd: Decimal
    per: int
    ends_own_price: bool = False
    above: int = 0

    def times(self, quantity: int, percent_off: int = 0) -> Decimal:
        """To the places that are stored, so that a sum of charges is the same however it is made."""
        return round(self.usd * quantity * (100 - percent_off) / (100 * self.per), PLACES)


class ChargeKind(StrEnum):
    TOKENS = "tokens"
    CONTAINER = "container"
    TOOLS = "tools"


class Charge(NamedTuple):
    kind: str
    subject: str
    meter: str
    quantity: int
    rate_id: int | None
    amount: Decimal
    percent_off: int = 0


class Extra(NamedTuple):
    """Something that is billed beside the usage of the agent's own model, such as an image model's tokens."""

    kind: str
    subject: str
    meter: str
    percent_off: int
    quantity: int


class PriceBook:
    """The prices that apply to one project. It asks for each subject's once."""

    def __init__(self, published: Callable[[str], list[Price]], own: Callable[[], Iterable[Price]] = tuple) -> None:
        """`published` gives a subject's prices, newest first. `own` gives the project's, in the order they were set."""
        self._read_published, self._read_own = published, own
        self._published: dict[str, list[Price]] = {}

    def price(self, subject: str, meter: Meter, day: date, tier: str = STANDARD_TIER) -> Price | None:
        for name in _names_for(subject, meter) if self._own else ():
            if (price := _in_force(self._own.get(name, ()), meter, day, tier)) and not price.ends_own_price:
                return price
        return self.published_price(subject, meter, day, tier)

    def published_price(self, subject: str, meter: Meter, day: date, tier: str = STANDARD_TIER) -> Price | None:
        if subject.startswith(("function/", "mcp/")) or subject == SELF_HOSTED:
            return None
        if subject not in self._published:
            self._published[subject] = self._read_published(subject) or self._read_published(listed_name(subject))
        return _in_force(self._published[subject], meter, day, tier)

    def is_long(self, model: str, input_tokens: float, day: date, tier: str) -> bool:
        """Whether one request with this much input pays the rates of the tier's long-context twin."""
        if input_tokens <= CONTEXT_THRESHOLDS[0] or not self.price(model, Meter.INPUT, day, tier + LONG_CONTEXT):
            return False
        published = self.published_price(model, Meter.INPUT, day, tier + LONG_CONTEXT)
        return input_tokens > ((published and published.above) or LONG_CONTEXT_TOKENS)

    @cached_property
    def _own(self) -> dict[str, list[Price]]:
        by_subject = defaultdict(list)
        # Of two for one day, the later is a correction.
        for price in sorted(self._read_own(), key=lambda each: each.starts_on)[::-1]:
            by_subject[price.subject].append(price)
        return by_subject


def metered(usage: Usage) -> dict[Meter, int]:
    uncached = usage.input_tokens - usage.cached_tokens
    return {Meter.INPUT: uncached, Meter.CACHED_INPUT: usage.cached_tokens, Meter.OUTPUT: usage.output_tokens}


def _names_for(subject: str, meter: Meter) -> list[str]:
    """The most particular first."""
    if subject.startswith("mcp/"):
        return [subject, "/".join(subject.split("/")[:2])]
    return [subject, listed_name(subject)] if meter in TOKEN_METERS + IMAGE_METERS else [subject]


def _in_force(newest_first: Iterable[Price], meter: Meter, day: date, tier: str) -> Price | None:
    for price in newest_first:
        if price.meter == meter and price.tier == tier and price.starts_on <= day:
            return price
    return None
