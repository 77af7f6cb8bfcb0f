from collections import defaultdict
from collections.abc import Iterable
from datetime import date

from sessions.infrastructure import sql
from sessions.projections.costs.models import SELF_HOSTED, TOKEN_METERS, Meter, Rate
from sessions.projections.costs.published import STANDARD_TIER, listed_name


class PriceBook:
    """Looks rates up, reading each subject's and each project's from the database once."""

    def __init__(self, drafts: Iterable[Rate] = ()) -> None:
        """`drafts` are own prices that are not saved yet."""
        self._drafts = list(drafts)
        self._published: dict[str, list[Rate]] = {}
        self._own: dict[int, defaultdict[str, list[Rate]]] = {}

    def rate(
        self, subject: str, meter: Meter, day: date, tier: str = STANDARD_TIER, project_id: int | None = None
    ) -> Rate | None:
        own = self._own_rates(project_id) if project_id else {}
        for name in _names_for(subject, meter) if own else ():
            if (rate := _in_force(own.get(name, ()), meter, day, tier)) and not rate.ends_own_price:
                return rate
        if subject.startswith(("function/", "mcp/")) or subject == SELF_HOSTED:
            return None
        if subject not in self._published:
            self._published[subject] = _read_published(subject) or _read_published(listed_name(subject))
        return _in_force(self._published[subject], meter, day, tier)

    def _own_rates(self, project_id: int) -> dict[str, list[Rate]]:
        if project_id not in self._own:
            self._own[project_id] = defaultdict(list)
            oldest_first = [*sql.select(Rate, "project_id = %s ORDER BY id", project_id), *self._drafts]
            # Of two for one day, the later is a correction.
            for rate in sorted(oldest_first, key=lambda each: each.starts_on)[::-1]:
                self._own[project_id][rate.subject].append(rate)
        return self._own[project_id]


def _names_for(subject: str, meter: Meter) -> list[str]:
    """The most particular first."""
    if subject.startswith("mcp/"):
        return [subject, "/".join(subject.split("/")[:2])]
    return [subject, listed_name(subject)] if meter in TOKEN_METERS else [subject]


def _in_force(newest_first: Iterable[Rate], meter: Meter, day: date, tier: str) -> Rate | None:
    return next(
        (rate for rate in newest_first if (rate.meter, rate.tier) == (meter, tier) and rate.starts_on <= day), None
    )


def _read_published(subject: str) -> list[Rate]:
    return sql.select(Rate, "project_id IS NULL AND subject = %s ORDER BY starts_on DESC", subject)
