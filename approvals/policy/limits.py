"""A rule's limit over time, and what one call adds to it. No database."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from decimal import Context, Decimal
from functools import reduce
from typing import TYPE_CHECKING, Any

from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.lenient import label

if TYPE_CHECKING:
    from approvals.policy.conditions import Expression

MAX_DIGITS = 80
"""On either side of an amount's point. Adding 1e999999999 to 1 exactly would take a gigabyte."""
EXACT = Context(prec=3 * MAX_DIGITS)
_NUMERAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


@dataclass(frozen=True)
class Share:
    """What one call adds, and to whose total. Each is None if it cannot be evaluated."""

    key: Any
    amount: Decimal | None

    @property
    def key_in_words(self) -> str:
        return label(self.key if isinstance(self.key, str) else exact_json.dumps(self.key))


@dataclass(frozen=True)
class Limit:
    within: timedelta
    over: Decimal
    window: str
    """`within`, as it was written."""
    sum: "Expression | None" = None
    per: "Expression | None" = None

    def share_of(self, variables: Json) -> Share:
        key = self.per.value(variables) if self.per else ""
        return Share(key, _amount(self.sum.value(variables)) if self.sum else Decimal(1))

    def is_exceeded(self, share: Share, used: Decimal | None) -> bool:
        """Whether this share would take the total past the limit.

        Whatever is not known counts against the call, as a condition that cannot be evaluated does.
        """
        if share.key is None or share.amount is None or used is None:
            return True
        return total([used, share.amount]) > self.over

    def __str__(self) -> str:
        what = f"{self.over:,f} in {self.sum.source}" if self.sum else f"{self.over:,f} call{'s' * (self.over != 1)}"
        return f"over {what}{f' for each {self.per.source}' if self.per else ''} within {self.window}"


def total(amounts: Iterable[Decimal]) -> Decimal:
    return reduce(EXACT.add, amounts, Decimal()).normalize(EXACT)


def canonical_key(key: Any) -> str:
    """Return one text for what an application would take as one key: 1042, 1042.0, "1042" and " 1042"."""
    return exact_json.canonical(_plain(key))


def _plain(key: Any) -> Any:
    if isinstance(key, dict):
        return {name: _plain(each) for name, each in key.items()}
    if isinstance(key, list):
        return list(map(_plain, key))
    if not isinstance(key, str):
        return key
    return Decimal(key.strip()) if _NUMERAL.fullmatch(key.strip()) else key.strip()


def _amount(value: Any) -> Decimal | None:
    if isinstance(value, bool) or not isinstance(value, int | Decimal) or value < 0:
        return None
    amount = Decimal(exact_json.canonical(value))
    return amount if amount.adjusted() < MAX_DIGITS and int(amount.as_tuple().exponent) >= -MAX_DIGITS else None
