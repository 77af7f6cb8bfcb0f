"""What most likely lies between a day's estimate and its bill.

Each cause takes what it can account for. Only the rest is put down to missing sessions.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from dashboard.costs.amounts import CENT, to_the_cent
from dashboard.costs.billing.estimates import Amounts, Estimate
from dashboard.costs.billing.line_items import (
    CACHE_WRITES,
    CONTAINERS,
    FILE_SEARCH,
    INPUT,
    NOT_ITEMISED,
    OUTPUT,
    WEB_SEARCH,
    Key,
    billed_as,
    name_of,
)
from dashboard.costs.billing.models import BilledLine
from sessions.domain.money import ZERO
from sessions.domain.prices import LONG_CONTEXT_TOKENS, Meter, PriceBook
from sessions.web.display import usd

NOTICEABLE = CENT / 2
REGIONAL_UPLIFT = Decimal("0.1")
_TOLERANCE = Decimal("0.003")
"""How far two shares of an estimate can be apart and count as the same."""
_NAMES_LISTED = 5


@dataclass
class Gap:
    day: date
    estimate: Estimate
    lines: list[BilledLine]
    book: PriceBook
    left: Amounts
    """Billed less estimated, so far as no cause has taken it."""

    def take(self, most: Mapping[Key, Decimal]) -> Decimal:
        """Up to these amounts, from the lines that differ in the same direction."""
        parts = {key: sorted([ZERO, self.left[key], limit])[1] for key, limit in most.items()}
        for key, part in parts.items():
            self.left[key] -= part
        return sum(parts.values(), ZERO)

    def over(self, chosen: Callable[[Key], object]) -> dict[Key, Decimal]:
        return {key: gap for key, gap in self.left.items() if gap > 0 and chosen(key)}

    def under(self, chosen: Callable[[Key], object]) -> dict[Key, Decimal]:
        return {key: gap for key, gap in self.left.items() if gap < 0 and chosen(key)}

    def by_model(self) -> dict[str, list[Key]]:
        """A bill that is not itemised counts as one model with no name."""
        keys = defaultdict(list)
        for key in filter(_has_tokens, self.left):
            keys[key[0]].append(key)
        return keys


def likely_causes(gap: Gap) -> list[str]:
    total = sum(gap.left.values(), ZERO)
    found = [cause for find in _IN_ORDER for cause in find(gap)]
    if abs(total) < CENT:
        return found
    return [*(found or ["Several lines differ by less than a cent each."]), *_other_use(gap)]


def _unpriced(gap: Gap) -> Iterator[str]:
    if unpriced := gap.estimate.unpriced:
        models = {model for model, _ in unpriced if model}
        gap.take(gap.over(lambda key: key in unpriced or key[0] in models or key == NOT_ITEMISED))
        names = _listed({model or name for model, name in unpriced})
        yield f"Watchbill has no price for {names}, so the estimate leaves that out. An admin can set one under Prices."


def _cache_writes(gap: Gap) -> Iterator[str]:
    """The estimate prices a write that it does not know of as plain input, so only the premium is new."""
    premium = ZERO
    for (model, _), extra in gap.over(lambda key: key[1] == CACHE_WRITES).items():
        times_input, plain = _write_multiple(gap, model), (model, INPUT)
        if gap.estimate.amounts.get((model, CACHE_WRITES)):  # Some are known, so the rest must be missing from input.
            extra = min(extra, max(ZERO, -gap.left[plain]) * times_input)
        gap.left[model, CACHE_WRITES] -= extra
        gap.left[plain] += extra / times_input
        premium += extra - extra / times_input
    if premium >= NOTICEABLE:
        yield f"Cache writes, which the Agents API does not count, add about {_cents(premium)}."


def _write_multiple(gap: Gap, model: str) -> Decimal:
    """The cost of the model's billed cache writes, as a multiple of what they would cost as input."""
    plain, billed, as_input = gap.book.published_price(model, Meter.INPUT, gap.day), ZERO, ZERO
    for line in gap.lines:
        if line.amount and line.amount > 0 and billed_as(line) == (model, CACHE_WRITES):
            meter = Meter.CACHE_WRITE_12H if "12h" in line.line_item + line.token_type else Meter.CACHE_WRITE
            write = gap.book.published_price(model, meter, gap.day)
            billed += line.amount
            as_input += line.amount * plain.usd / write.usd if plain and write and write.usd else line.amount
    return billed / as_input if as_input else Decimal(1)


def _regional_uplift(gap: Gap) -> Iterator[str]:
    added = ZERO
    for keys in gap.by_model().values():
        pairs = [(gap.left[key], gap.estimate.amounts.get(key, ZERO)) for key in keys]
        if all(abs(extra - cost * REGIONAL_UPLIFT) <= cost * _TOLERANCE + CENT / 100 for extra, cost in pairs):
            added += gap.take({key: gap.left[key] for key in keys})
    if added >= NOTICEABLE:
        yield f"Tokens were billed 10% above the estimate, as on a regional endpoint. That adds {_cents(added)}."


def _past_midnight(gap: Gap) -> Iterator[str]:
    if (earlier := gap.take(gap.estimate.carried_in)) >= NOTICEABLE:
        yield (
            f"Work that began on an earlier day ran past midnight UTC, which can account for {_cents(earlier)}. "
            "A task is estimated on the day that it starts."
        )
    if (later := -gap.take({key: -amount for key, amount in gap.estimate.runs_on.items()})) >= NOTICEABLE:
        yield f"Work ran past midnight UTC, so {_cents(later)} of this day's estimate may be on a later day's bill."


def _long_context(gap: Gap) -> Iterator[str]:
    most = {key: amount for key, amount in gap.estimate.long_context.items() if _rose_as_long_context(gap, key[0])}
    if (added := gap.take(most)) >= NOTICEABLE:
        yield (
            f"Long-context rates can account for {_cents(added)}. A task read over {LONG_CONTEXT_TOKENS:,} tokens, "
            "and OpenAI does not report whether one request did."
        )


def _rose_as_long_context(gap: Gap, model: str) -> bool:
    """Those rates raise output, and raise input by more. Missing sessions would raise both alike."""
    read, written = (gap.estimate.amounts.get((model, kind)) for kind in (INPUT, OUTPUT))
    if not (read and written):
        return True
    return 0 < gap.left[model, OUTPUT] / written < gap.left[model, INPUT] / read - _TOLERANCE


def _subagents_models(gap: Gap) -> Iterator[str]:
    models = gap.estimate.delegating_models
    less, more = gap.under(lambda key: key[0] in models), gap.over(lambda key: key[0] and key[0] not in models)
    if -sum(less.values()) >= NOTICEABLE and any(kind == OUTPUT for _, kind in more):
        gap.take(less | more)
        yield "Subagents probably ran on another model. Without a trace, their tokens are priced as the root agent's."


def _unknown_usage(gap: Gap) -> Iterator[str]:
    estimate = gap.estimate
    if estimate.uncounted_models:
        gap.take(gap.over(_has_tokens))
    if tasks := estimate.incomplete_tasks:
        yield f"{tasks:,} task{'s have' if tasks > 1 else ' has'} unknown usage or no price."


def _containers_and_tools(gap: Gap) -> Iterator[str]:
    containers, searches, files = (gap.left.pop(key, ZERO) for key in (CONTAINERS, WEB_SEARCH, FILE_SEARCH))
    if abs(containers) >= NOTICEABLE:
        yield "OpenAI reports no container minutes, so its rounding and minimums may differ from the estimate's."
    if searches >= NOTICEABLE:
        visits = gap.estimate.page_visits
        why = "The estimate leaves out opening a page, which OpenAI may bill as a search."
        yield f"Web search was billed {_cents(searches)} above the estimate. " + (
            why if visits else "One step can make several searches, and some may be missing from the capture."
        )
    elif -searches >= NOTICEABLE:
        yield f"Web search was billed {_cents(-searches)} below the estimate. OpenAI may not count every search step."
    if abs(files) >= NOTICEABLE:
        yield "File search differs. Its storage is billed too, and the estimate has only the calls on record."


def _not_estimated(gap: Gap) -> Iterator[str]:
    """Lines of no known kind, and models that were not used here and gave no output, as an embedding model does not."""
    used = {model for model, _ in gap.estimate.amounts} | {model for model, kind in gap.left if kind == OUTPUT}

    def is_foreign(key: Key) -> bool:
        return key[0] not in used if key[0] else key != NOT_ITEMISED and key not in gap.estimate.amounts

    other, credits = gap.over(is_foreign), gap.under(is_foreign)
    if (amount := gap.take(other)) >= NOTICEABLE:
        yield f"{_cents(amount)} is for what no session records and Watchbill does not estimate: {_names(other)}."
    if (amount := -gap.take(credits)) >= NOTICEABLE:
        yield f"{_cents(amount)} is credited, which the estimate knows nothing of: {_names(credits)}."


def _the_rest(gap: Gap) -> Iterator[str]:
    estimate, sums = gap.estimate, defaultdict[str, Decimal](Decimal)
    for model, keys in gap.by_model().items():
        extra = sum(gap.over(keys.__contains__).values(), ZERO)
        estimated = sum((estimate.amounts.get(key, ZERO) for key in keys), ZERO)
        if not model and extra <= estimate.unreported:
            sums["unreported"] += extra
        elif model and estimated and gap.left.get((model, OUTPUT), ZERO) <= CENT / 100:
            sums["input"] += extra
        else:
            sums["slight" if extra <= estimated * REGIONAL_UPLIFT else "missing"] += extra
    sums["less"] = -sum(gap.under(lambda _: True).values(), ZERO)
    for name, amount in sums.items():
        if amount >= NOTICEABLE:
            yield _THE_REST[name].format(_cents(amount))
    if estimate.has_auto_tier and max(sums["missing"], sums["slight"], sums["less"]) >= NOTICEABLE:
        yield "Tasks on the tier “auto” are priced as standard, and OpenAI may have billed another tier."


def _other_use(gap: Gap) -> Iterator[str]:
    if (other := sum((line.amount or ZERO for line in gap.lines if line.api_source == "unlabeled"), ZERO)) >= CENT:
        yield f"OpenAI does not attribute {_cents(other)} of this to the Agents API."


def _has_tokens(key: Key) -> bool:
    return bool(key[0]) or key == NOT_ITEMISED


def _cents(amount: Decimal) -> str:
    return usd(to_the_cent(amount))


def _names(keys: Iterable[Key]) -> str:
    return _listed(map(name_of, keys))


def _listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = f"; and {len(ordered) - _NAMES_LISTED:,} more" if len(ordered) > _NAMES_LISTED else ""
    return "; ".join(ordered[:_NAMES_LISTED]) + more


_THE_REST = {
    "unreported": "What OpenAI does not report, such as cache writes, can account for {}.",
    "input": "Input was billed {} above the estimate, and output was not. Cache writes may be billed as input, or "
    "OpenAI may have read more than the sessions report, as it does for search results and compaction.",
    "slight": "Tokens were billed {} above the estimate, which is within a tenth of it. Some requests may have used "
    "a regional endpoint, or a little work may be missing from the capture.",
    "missing": "{} more was billed than Watchbill has a record of, so some sessions were probably not captured.",
    "less": "Some lines were billed {} below the estimate, which is at list prices unless you have set your own.",
}
_IN_ORDER = (
    *(_unpriced, _cache_writes, _regional_uplift, _past_midnight, _long_context, _subagents_models),
    *(_unknown_usage, _containers_and_tools, _not_estimated, _the_rest),
)
