from datetime import date

from sessions.costs.models import Meter, Rate
from sessions.costs.published import STANDARD_TIER, listed_name


class PriceBook:
    """Looks rates up, reading each subject's from the database once."""

    def __init__(self) -> None:
        self._rates: dict[str, list[Rate]] = {}

    def rate(self, subject: str, meter: Meter, day: date, tier: str = STANDARD_TIER) -> Rate | None:
        if subject not in self._rates:
            self._rates[subject] = self._read(subject) or self._read(listed_name(subject))
        rates = (rate for rate in self._rates[subject] if rate.meter == meter and rate.tier == tier)
        return next((rate for rate in rates if rate.starts_on <= day), None)

    def _read(self, subject: str) -> list[Rate]:
        return list(Rate.objects.filter(subject=subject).order_by("-starts_on"))
