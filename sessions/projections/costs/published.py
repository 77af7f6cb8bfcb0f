"""Copy published prices into the price book."""

import hashlib
import tomllib
from collections.abc import Iterable, Iterator
from copy import copy
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cache
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from django.utils import timezone

from sessions.domain.price_lists import OTHER_PROVIDERS, price_list, subject_of
from sessions.domain.prices import BLOCK_MINUTES, CONTEXT_THRESHOLDS, LONG_CONTEXT, STANDARD_TIER, TOKEN_METERS, Meter
from sessions.projections.costs.models import ALWAYS, PriceEdition, Rate

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_OURS = Path(__file__).with_name("rates.toml")
_MILLION = 10**6
_LIBRARY_FIELDS = {
    Meter.INPUT: "input_mtok",
    Meter.CACHED_INPUT: "cache_read_mtok",
    Meter.CACHE_WRITE: "cache_write_mtok",
    Meter.OUTPUT: "output_mtok",
    Meter.IMAGE_INPUT: "input_image_mtok",
    Meter.CACHED_IMAGE_INPUT: "cache_image_read_mtok",
    Meter.IMAGE_OUTPUT: "output_image_mtok",
}
_UNCOUNTED = (
    *("requests_kcount", "output_reasoning_mtok", "output_citation_mtok"),
    *("output_image_mtok", "output_audio_mtok", "output_video_mtok"),
)
"""Prices in the library for things that are not counted apart in another provider's usage."""


def update_price_book() -> None:
    """Add what the book lacks. A day that has a price keeps it, so a change applies only from tomorrow."""
    ours = hashlib.sha256(_OURS.read_bytes() + " ".join(OTHER_PROVIDERS).encode())
    edition = f"{_library_name()}, rates.toml and providers {ours.hexdigest()[:12]}"
    if PriceEdition.objects.filter(name=edition).exists():
        return
    tomorrow = date.fromordinal(timezone.now().toordinal() + 1)
    held, published = (
        _histories(Rate.objects.filter(project=None).order_by("starts_on")),
        _histories(_published_rates()),
    )
    additions = []
    for name, history in published.items():
        known = held.get(name)
        if not known:
            additions += history
            continue
        additions += (rate for rate in history if rate.starts_on < known[0].starts_on)
        history = [copy(rate) for rate in history]
        current = [rate for rate in history if rate.starts_on <= tomorrow][-1:]
        for rate in current + [rate for rate in history if rate.starts_on > tomorrow]:
            rate.starts_on = max(rate.starts_on, tomorrow)
            if [each.usd for each in known if each.starts_on <= rate.starts_on][-1:] != [rate.usd]:
                known = sorted([*known, rate], key=lambda each: each.starts_on)
                additions.append(rate)
    Rate.objects.bulk_create(additions, ignore_conflicts=True)
    PriceEdition.objects.get_or_create(name=edition)


def _histories(rates: Iterable[Rate]) -> dict[tuple[str, str, str], list[Rate]]:
    histories: dict[tuple[str, str, str], list[Rate]] = {}
    for rate in rates:
        history = histories.setdefault((rate.subject, rate.tier, rate.meter), [])
        if not history or history[-1].usd != rate.usd:
            history.append(rate)
    return histories


def _published_rates() -> Iterator[Rate]:
    ours = tomllib.loads(_OURS.read_text(encoding="utf-8"))

    def own(subject: str, meter: Meter, usd: Decimal, per: int = 1, starts_on: date = ALWAYS) -> Rate:
        fields = {"subject": subject, "meter": meter, "usd": usd, "per": per, "starts_on": starts_on}
        return Rate(tier=STANDARD_TIER, source=ours["source"], **fields)

    for memory, usd in ours["containers"]["usd_per_block"].items():
        yield own(f"container/{memory}", Meter.BLOCK, Decimal(usd))
        by_the_minute = ours["containers"]["by_the_minute_from"]
        yield own(f"container/{memory}", Meter.MINUTE, Decimal(usd) / BLOCK_MINUTES, starts_on=by_the_minute)
    for tool, usd in ours["usd_per_thousand_calls"].items():
        yield own(tool, Meter.CALL, Decimal(usd), per=1000)
    for model in price_list().models:
        yield from _model_rates(model, model.id, ours)
    for provider in OTHER_PROVIDERS:
        for model in filter(_can_be_priced, price_list(provider).models):
            yield from _other_rates(model, subject_of(provider, model.id))


def _can_be_priced(model: "ModelInfo") -> bool:
    """Whether rates by the day and the token, with one long-context threshold, say all that it costs."""
    dated = model.prices if isinstance(model.prices, list) else []
    if any(each.constraint and not hasattr(each.constraint, "start_date") for each in dated):
        return False
    every: list[Any] = [each.prices for each in dated] or [model.prices]
    for prices in every:
        thresholds = {tier.start for price in vars(prices).values() for tier in getattr(price, "tiers", ())}
        if len(thresholds) > 1 or thresholds - {*CONTEXT_THRESHOLDS} or any(map(vars(prices).get, _UNCOUNTED)):
            return False
    return True


def _other_rates(model: "ModelInfo", subject: str) -> Iterator[Rate]:
    """A rate stands until another replaces it, so a surcharge or discount that ends is replaced with the plain rate."""
    held: dict[tuple[str, str], Rate] = {}
    rates = (rate for rate in _model_rates(model, subject, {}) if rate.meter in TOKEN_METERS)
    for day, listed in groupby(rates, lambda rate: rate.starts_on):
        current = {(rate.tier, rate.meter): rate for rate in listed}
        for tier, meter in sorted(held.keys() - current.keys()):
            short = tier.removesuffix(LONG_CONTEXT)
            as_input = [(tier, Meter.INPUT), (short, Meter.INPUT)] * (meter != Meter.OUTPUT)
            if plain := next(filter(None, map(current.get, [(short, meter), *as_input])), None):
                ended = current[tier, meter] = copy(held[tier, meter])
                ended.starts_on, ended.usd = day, plain.usd
        held |= current
        yield from current.values()


def _model_rates(model: "ModelInfo", subject: str, ours: dict[str, Any]) -> Iterator[Rate]:
    """Oldest first. `ours` is what rates.toml adds, which is only for OpenAI's models."""
    variants = [variant for variant in model.price_variants or () if "service_tier" in variant.when]
    dated = [*variants, *(model.prices if isinstance(model.prices, list) else ())]
    # The library answers with standard rates for a tier that it does not list, or on a day before it does.
    listed_from = {str(each.when["service_tier"]): _start(each) for each in sorted(variants, key=_start, reverse=True)}
    listed_from[STANDARD_TIER] = ALWAYS
    multiples = {
        tier: Decimal(models[model.id]) for tier, models in ours.get("tiers", {}).items() if model.id in models
    }
    for day in sorted({ALWAYS, *map(_start, dated)}):
        for tier in sorted({*listed_from, *multiples}):
            if tier not in listed_from:
                standard, source = _prices(model, day, STANDARD_TIER), ours["source"]
                prices = {key: usd * multiples[tier] for key, usd in standard.items()}
            elif day < (first := listed_from[tier]):
                prices, source = _scaled_back(model, day, tier, first), f"{_library_name()}, at its multiple on {first}"
            else:
                prices, source = _prices(model, day, tier), _library_name()
            common = {"subject": subject, "starts_on": day, "per": _MILLION}
            for (suffix, above, meter), usd in prices.items():
                yield Rate(tier=tier + suffix, above=above, meter=meter, usd=usd, source=source, **common)
                if ours and meter == Meter.CACHE_WRITE:
                    usd = prices[suffix, above, Meter.INPUT] * Decimal(ours["cache_write_12h"]["times_input"])
                    meter, credit = Meter.CACHE_WRITE_12H, ours["source"]
                    yield Rate(tier=tier + suffix, above=above, meter=meter, usd=usd, source=credit, **common)


def _start(dated: Any) -> date:
    return getattr(dated.constraint, "start_date", ALWAYS)


def _prices(model: "ModelInfo", day: date, tier: str) -> dict[tuple[str, int, Meter], Decimal]:
    prices = model.get_prices(datetime.combine(day, time(), UTC), {"service_tier": tier})
    return {
        (suffix, above, meter): usd for suffix, above, band in _context_bands(prices) for meter, usd in band.items()
    }


def _scaled_back(model: "ModelInfo", day: date, tier: str, first: date) -> dict[tuple[str, int, Meter], Decimal]:
    """A tier's prices before the library has any: that day's standard ones, times the tier's first known multiple."""
    then, standard = _prices(model, day, STANDARD_TIER), _prices(model, first, STANDARD_TIER)
    listed = _prices(model, first, tier).items()
    return {key: round(usd * then[key] / standard[key], 6) for key, usd in listed if key in then and standard.get(key)}


def _context_bands(prices: Any) -> Iterator[tuple[str, int, dict[Meter, Decimal]]]:
    """The short-context prices, then those for a long request if the model has them."""
    listed = {meter: price for meter, name in _LIBRARY_FIELDS.items() if (price := getattr(prices, name)) is not None}
    if Meter.IMAGE_INPUT in listed and Meter.OUTPUT in listed:
        listed.setdefault(Meter.IMAGE_OUTPUT, listed[Meter.OUTPUT])
    yield "", 0, {meter: getattr(price, "base", price) for meter, price in listed.items()}
    if bands := getattr(listed.get(Meter.INPUT), "tiers", None):
        long = {
            meter: price.tiers[-1].price if getattr(price, "tiers", None) else getattr(price, "base", price)
            for meter, price in listed.items()
        }
        yield LONG_CONTEXT, bands[-1].start, long


@cache
def _library_name() -> str:
    return f"genai-prices {version('genai-prices')}"
