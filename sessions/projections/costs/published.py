"""Copy published prices into the price book."""

import hashlib
import tomllib
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from django.utils import timezone

from sessions.domain.prices import BLOCK_MINUTES, LONG_CONTEXT, STANDARD_TIER, Meter, price_list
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
}


def update_price_book() -> None:
    """Add what the book lacks. A price that it already has can change only from tomorrow, so the past never moves."""
    edition = f"{_library_name()}, rates.toml {hashlib.sha256(_OURS.read_bytes()).hexdigest()[:12]}"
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
        yield from _model_rates(model, ours)


def _model_rates(model: "ModelInfo", ours: dict[str, Any]) -> Iterator[Rate]:
    variants = [variant for variant in model.price_variants or () if "service_tier" in variant.when]
    dated = [*variants, *(model.prices if isinstance(model.prices, list) else ())]
    for day in sorted({ALWAYS, *(getattr(each.constraint, "start_date", ALWAYS) for each in dated)}):
        moment = datetime.combine(day, time(), UTC)
        # The library answers with standard rates for a tier that it does not list, so ask only for those it does.
        listed = {str(v.when["service_tier"]) for v in variants if not v.constraint or v.constraint.active(moment)}
        multiples = {tier: Decimal(models[model.id]) for tier, models in ours["tiers"].items() if model.id in models}
        for tier in listed | {STANDARD_TIER} | set(multiples):
            ours_only = tier in multiples and tier not in listed
            prices = model.get_prices(moment, {"service_tier": tier})
            times, source = (multiples[tier], ours["source"]) if ours_only else (Decimal(1), _library_name())
            common = {"subject": model.id, "starts_on": day, "per": _MILLION}
            for suffix, above, usd in _context_bands(prices):
                if Meter.CACHE_WRITE in usd:
                    usd[Meter.CACHE_WRITE_12H] = usd[Meter.INPUT] * Decimal(ours["cache_write_12h"]["times_input"])
                for meter, price in usd.items():
                    credit = ours["source"] if meter == Meter.CACHE_WRITE_12H else source
                    yield Rate(tier=tier + suffix, above=above, meter=meter, usd=price * times, source=credit, **common)


def _context_bands(prices: Any) -> Iterator[tuple[str, int, dict[Meter, Decimal]]]:
    """The short-context prices, then those for a long request if the model has them."""
    listed = {meter: price for meter, name in _LIBRARY_FIELDS.items() if (price := getattr(prices, name)) is not None}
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
