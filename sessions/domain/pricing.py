"""Turn a task's quantities into charges. docs/reference/pricing.md states these rules for users."""

import math
from collections import defaultdict
from decimal import Decimal

from sessions.domain.configuration import SELF_HOSTED
from sessions.domain.money import ZERO, exact
from sessions.domain.prices import (
    BLOCK_MINUTES,
    LONG_CONTEXT,
    LONG_CONTEXT_TOKENS,
    STANDARD_TIER,
    Charge,
    ChargeKind,
    Meter,
    Price,
    PriceBook,
    metered,
)
from sessions.domain.rows import AGENTS_API, Session, Task
from sessions.domain.times import quarter_hour_of
from sessions.domain.usage import Usage

MINIMUM_MINUTES = 5
MEMORY_BY_SIZE = {"small": "1g", "medium": "4g", "large": "16g"}


def billed_minutes(seconds: float, *, in_blocks: bool = False) -> int:
    """For an environment that has run for this long in all."""
    if in_blocks:
        return BLOCK_MINUTES * max(1, math.ceil(seconds / 60 / BLOCK_MINUTES))
    return max(MINIMUM_MINUTES, math.ceil(seconds / 60))


def billed_in_blocks(task: Task, book: PriceBook) -> bool:
    return book.published_price("container/1g", Meter.MINUTE, task.dated_at.date()) is None


class Bill:
    """Making one prices the task."""

    def __init__(self, session: Session, task: Task, book: PriceBook) -> None:
        self.task, self.book, self.day = task, book, task.dated_at.date()
        self.tier = STANDARD_TIER if task.tier in ("", "auto") else task.tier
        self.charges: list[Charge] = []
        self._by_agent: defaultdict[str, Decimal] = defaultdict(Decimal)
        self.unreported = ZERO
        """The most that what the service does not report could add."""
        task.cost_complete, task.cost_notes = True, ()
        task.cost_by_model, task.cache_savings, task.minimum_cost = None, ZERO, ZERO
        task.quarter_hour = quarter_hour_of(task.dated_at)
        task.token_cost = self._tokens() + self._extras(ChargeKind.TOKENS)
        task.delegated_cost = min(task.token_cost, sum(self.by_subagent().values(), ZERO))
        task.container_cost = self._container(session)
        task.tool_cost = self._tools() + self._extras(ChargeKind.TOOLS)
        for note in task.unpriced:
            self._missing(note)
        task.total_cost = task.token_cost + task.container_cost + task.tool_cost
        task.high_cost, task.charges = task.total_cost + self.unreported, tuple(self.charges)

    def by_subagent(self) -> dict[str, Decimal]:
        """Each subagent's part of the token cost."""
        costs = {key: cost for key, cost in self._by_agent.items() if key}
        for key, model, usage in self.task.usage_by_subagent:
            for meter, quantity in metered(usage).items():
                rate = self._rate(model or self.task.model, meter, self.tier)
                costs[key] = costs.get(key, ZERO) + (rate.times(quantity) if rate else ZERO)
        return costs

    def _rate(self, subject: str, meter: Meter, tier: str = STANDARD_TIER) -> Price | None:
        return self.book.price(subject, meter, self.day, tier)

    def _tokens(self) -> Decimal:
        task, usage = self.task, self.task.usage
        if usage is None:
            self._missing("No token count is in the capture.")
            return ZERO
        if not task.usage_complete:
            self._missing("Some of the token counts are not in the capture.")
        if task.requests:
            return self._requests()
        if task.subagents_added:
            self._note("The root's count is too small to include its subagents', so theirs are added.")
        if usage.input_tokens > LONG_CONTEXT_TOKENS:
            self._note("A single request of over 272,000 tokens costs more, and a turn does not report one.")
        shares = {model: share for model, share in task.usage_by_model.items() if model != task.model}
        for share in shares.values():
            usage = usage.less(share)
        total = self._tokens_on(task.model, usage)
        for model, share in shares.items():
            before, cost = self.unreported, self._tokens_on(model, share)
            high = cost + self.unreported - before
            task.cost_by_model = (task.cost_by_model or {}) | {model: (exact(cost), exact(high))}
            total += cost
        return total

    def _requests(self) -> Decimal:
        """Their cache writes and their lengths are known, so nothing is left to guess."""
        task, by_model = self.task, defaultdict[str, Decimal](Decimal)
        quantities: defaultdict[tuple[str, str, str, int, Meter], int] = defaultdict(int)
        for agent, named, tier, usage, writes, number, percent_off in task.requests:
            model, tier = named or task.model, STANDARD_TIER if tier in ("", "auto") else tier
            if self.book.is_long(model, usage.input_tokens / number, self.day, tier):
                tier += LONG_CONTEXT
            counts = metered(usage)
            for meter, written in zip((Meter.CACHE_WRITE, Meter.CACHE_WRITE_12H), writes, strict=True):
                # A model with no price for writing its cache charges those tokens as input.
                counts[meter] = min(written, counts[Meter.INPUT]) if self._rate(model, meter, tier) else 0
                counts[Meter.INPUT] -= counts[meter]
            for meter, quantity in counts.items():
                quantities[agent, model, tier, percent_off, meter] += quantity
        for (agent, model, tier, percent_off, meter), quantity in quantities.items():
            amount = self._charge(ChargeKind.TOKENS, model, meter, quantity, tier, percent_off)
            self._by_agent[agent], by_model[model] = self._by_agent[agent] + amount, by_model[model] + amount
            if meter == Meter.CACHED_INPUT and amount and (full_rate := self._rate(model, Meter.INPUT, tier)):
                task.cache_savings += full_rate.times(quantity, percent_off) - amount
        task.cost_by_model = {
            model: (exact(cost), exact(cost)) for model, cost in by_model.items() if model != task.model
        } or None
        return sum(by_model.values(), ZERO)

    def _containers_by_id(self) -> Decimal:
        task, total, in_blocks = self.task, ZERO, billed_in_blocks(self.task, self.book)
        meter, unit = (Meter.BLOCK, BLOCK_MINUTES) if in_blocks else (Meter.MINUTE, 1)
        shares = {id: share for id, share in task.container_shares.items() if id in task.containers}
        task.container_minutes = sum(minutes for minutes, *_ in shares.values())
        for id, (minutes, for_the_minimum, memory, reused) in sorted(shares.items()):
            total += self._charge(
                ChargeKind.CONTAINER, subject := f"container/{memory or '1g'}", meter, minutes // unit
            )
            if rate := self._rate(subject, meter):
                task.minimum_cost += rate.times(for_the_minimum) / unit
            if reused:
                self._note(f"It reuses container {id}, and pays only for the time that it adds.")
            if minutes and not memory:
                self._note(f"The memory of container {id} is not reported, and is assumed to be 1 GB.")
        return total

    def _tokens_on(self, model: str, usage: Usage) -> Decimal:
        quantities = metered(usage)
        amounts = {
            meter: self._charge(ChargeKind.TOKENS, model, meter, quantity, self.tier)
            for meter, quantity in quantities.items()
        }
        write = Meter.CACHE_WRITE_12H if self.task.cache_ttl == "12h" else Meter.CACHE_WRITE
        if write_rate := self._rate(model, write, self.tier):
            self.unreported += max(ZERO, write_rate.times(quantities[Meter.INPUT]) - amounts[Meter.INPUT])
        if (full_rate := self._rate(model, Meter.INPUT, self.tier)) and self._rate(
            model, Meter.CACHED_INPUT, self.tier
        ):
            self.task.cache_savings += full_rate.times(usage.cached_tokens) - amounts[Meter.CACHED_INPUT]
        return sum(amounts.values(), ZERO)

    def _container(self, session: Session) -> Decimal:
        task = self.task
        if task.containers:
            return self._containers_by_id()
        if not session.environment_type and session.runtime == AGENTS_API:
            self._missing("The session's environment is not in the capture, so any container time is left out.")
        if not session.environment_key:
            task.container_minutes = 0
            return self._own_compute() if session.environment_type == SELF_HOSTED else ZERO
        if task.ended_at is None:
            self._missing("The task has no recorded end, so its container time is not known.")
        if task.started_at is None:
            task.container_minutes = 0
            return ZERO
        if not (size := session.environment.size):
            self._note("The container's size is not reported, and is assumed to be medium.")
        subject = f"container/{MEMORY_BY_SIZE.get(size or 'medium', 'unknown size')}"
        in_blocks = billed_in_blocks(task, self.book)
        meter, unit = (Meter.BLOCK, BLOCK_MINUTES) if in_blocks else (Meter.MINUTE, 1)
        amount = self._charge(ChargeKind.CONTAINER, subject, meter, task.container_minutes // unit)
        if rate := self._rate(subject, meter):
            task.minimum_cost = rate.times(task.minimum_minutes) / unit
            self.unreported += max(ZERO, rate.times(billed_minutes(task.seconds, in_blocks=in_blocks) // unit) - amount)
        return amount

    def _own_compute(self) -> Decimal:
        if not self._rate(SELF_HOSTED, Meter.MINUTE) or not self.task.turn_count:
            return ZERO
        if self.task.ended_at is None:
            self._missing("The task has no recorded end, so its compute time is not known.")
        return self._charge(ChargeKind.CONTAINER, SELF_HOSTED, Meter.MINUTE, math.ceil(self.task.seconds / 60))

    def _tools(self) -> Decimal:
        if self.task.page_visits and (rate := self._rate("web_search", Meter.CALL)):
            self.unreported += rate.times(self.task.page_visits)
        searches = self._charge(ChargeKind.TOOLS, "web_search", Meter.CALL, self.task.searches)
        priced = {
            subject: count for subject, count in sorted(self.task.calls.items()) if self._rate(subject, Meter.CALL)
        }
        calls = sum(self._charge(ChargeKind.TOOLS, subject, Meter.CALL, count) for subject, count in priced.items())
        fees = [Charge(ChargeKind.TOOLS, name, Meter.REPORTED, 1, None, Decimal(usd)) for name, usd in self.task.fees]
        self.charges += fees
        return searches + calls + sum(fee.amount for fee in fees)

    def _extras(self, kind: ChargeKind) -> Decimal:
        extras = (each for each in self.task.extras if each.kind == kind)
        return sum(
            (
                self._charge(kind, subject, Meter[meter.upper()], quantity, percent_off=off)
                for _, subject, meter, off, quantity in extras
            ),
            ZERO,
        )

    def _charge(
        self, kind: str, subject: str, meter: Meter, quantity: int, tier: str = STANDARD_TIER, percent_off: int = 0
    ) -> Decimal:
        if not quantity:
            return ZERO
        rate = self._rate(subject, meter, tier)
        if rate is None and not subject:
            self._missing("The session's model is not in the capture, so its tokens have no price.")
        elif rate is None:
            at_tier = "" if tier == STANDARD_TIER else f" at the {tier} tier"
            self._missing(f"{subject} has no price for {meter.label.lower()}{at_tier}.")
        amount = rate.times(quantity, percent_off) if rate else ZERO
        self.charges.append(Charge(kind, subject, meter, quantity, rate.id if rate else None, amount, percent_off))
        return amount

    def _missing(self, note: str) -> None:
        self.task.cost_complete = False
        self._note(note)

    def _note(self, note: str) -> None:
        if note not in self.task.cost_notes:
            self.task.cost_notes += (note,)
