"""Each UTC day's estimate by line item, with what is known of how the bill could differ from it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

from django.db.models import F, Q, Sum

from dashboard.costs.billing.line_items import CONTAINERS, NOT_ITEMISED, Key, charged_as
from dashboard.costs.spending import spending
from dashboard.figures.rollups import parts
from dashboard.figures.scope import Scope
from sessions.domain.configuration import SELF_HOSTED
from sessions.domain.exact_json import Json
from sessions.domain.money import ZERO
from sessions.domain.price_lists import is_billed_by_openai, listed_name
from sessions.domain.prices import LONG_CONTEXT, ChargeKind, Meter, PriceBook
from sessions.domain.times import QUARTER_HOUR
from sessions.projections.daily.models import ChargeRollup, TaskRollup
from sessions.projections.daily.rows import DOUBTS, billed_rows, doubt_rows
from sessions.projections.money import money_sum, summed

LONGEST_TASK = timedelta(days=7)
"""How far before the period to look for tasks that ran on into it."""
_DAY = F("quarter_hour") / (86_400 // QUARTER_HOUR)
Amounts = defaultdict[Key, Decimal]


def _amounts() -> Amounts:
    return defaultdict(Decimal)


@dataclass
class Estimate:
    amounts: Amounts = field(default_factory=_amounts)
    incomplete_tasks: int = 0
    unpriced: set[Key] = field(default_factory=set)
    uncounted_models: set[str] = field(default_factory=set)
    """Of the tasks that lack a token count. An empty name could be any model."""
    unmetered: bool = False
    """Whether a task's container time is not known."""
    unreported: Decimal = ZERO
    """What the high estimate adds."""
    long_context: Amounts = field(default_factory=_amounts)
    """The most that long-context rates could add."""
    runs_on: Amounts = field(default_factory=_amounts)
    """Of its tasks that ended on a later day."""
    carried_in: Amounts = field(default_factory=_amounts)
    """Of earlier days' tasks that ran into this one."""
    delegating_models: set[str] = field(default_factory=set)
    """Those at whose rates subagents' tokens were priced, for want of another."""
    page_visits: int = 0
    has_auto_tier: bool = False

    def is_complete_for(self, key: Key) -> bool:
        if key == NOT_ITEMISED:
            return not self.incomplete_tasks
        if model := key[0]:
            return not self.uncounted_models & {model, ""} and all(model != each for each, _ in self.unpriced)
        return key not in self.unpriced and not (key == CONTAINERS and self.unmetered)

    def as_one_line(self) -> "Estimate":
        names = ("amounts", "long_context", "runs_on", "carried_in")
        sums: Any = {
            name: defaultdict(Decimal, {NOT_ITEMISED: sum(getattr(self, name).values(), ZERO)}) for name in names
        }
        return replace(self, **sums)


def estimates(scope: Scope, book: PriceBook, billed_models: set[str]) -> defaultdict[date, Estimate]:
    days = defaultdict[date, Estimate](Estimate)
    for row in _charges(scope, billed_models):
        _add_charge(days, row, book)
    for total in spending(scope, "day", ("total_cost", "high_cost")):
        estimate = days[date.fromisoformat(str(total.key))]
        estimate.incomplete_tasks, estimate.unreported = total.incomplete_tasks, total.high_cost - total.total_cost
    _add_doubts(days, scope, billed_models)
    return days


def _is_openais(model: str, billed_models: set[str]) -> bool:
    return model in billed_models or is_billed_by_openai(model)


def _charges(scope: Scope, billed_models: set[str]) -> Iterator[Json]:
    """With those of earlier tasks, which can run on. What the project pays to others than OpenAI is left out."""
    others = Q(meter=Meter.REPORTED) | Q(subject=SELF_HOSTED)
    others |= Q(subject__startswith="function/") | Q(subject__startswith="mcp/")
    first = scope.first and max(scope.first, date.min + 2 * LONGEST_TASK) - LONGEST_TASK
    for part in parts(scope.during(first, scope.last), ChargeRollup, billed_rows, "quarter_hour"):
        by_day = part.exclude(others).values("kind", "subject", "meter", "has_rate", "long_tier", "ended_on", day=_DAY)
        for row in by_day.annotate(**money_sum("amount")):
            is_for_tokens = row["kind"] != ChargeKind.CONTAINER and row["meter"] != Meter.CALL
            if not is_for_tokens or _is_openais(row["subject"], billed_models):
                yield row


def _add_charge(days: defaultdict[date, Estimate], row: Json, book: PriceBook) -> None:
    day, key, amount = _date(row["day"]), charged_as(row["kind"], row["subject"], row["meter"]), summed(row, "amount")
    days[day].amounts[key] += amount
    if not row["has_rate"]:
        days[day].unpriced.add(key)
    if row["kind"] == ChargeKind.TOKENS and (tier := row["long_tier"]):
        usual, more = (
            book.published_price(row["subject"], row["meter"], day, tier + end) for end in ("", LONG_CONTEXT)
        )
        if usual and usual.usd and more:
            days[day].long_context[key] += amount * (more.usd / usual.usd - 1)
    if row["ended_on"]:
        days[day].runs_on[key] += amount
        for later in range(1, min(row["ended_on"] - day, LONGEST_TASK).days + 1):
            days[day + timedelta(later)].carried_in[key] += amount


def _add_doubts(days: defaultdict[date, Estimate], scope: Scope, billed_models: set[str]) -> None:
    sums = {f"all_{name}": Sum(name) for name in (*DOUBTS, "page_visits")}
    sums["incomplete"] = Sum("weight", filter=Q(cost_complete=False), default=0)
    found = parts(scope, TaskRollup, doubt_rows, "quarter_hour")
    for row in (row for part in found for row in part.values("model", day=_DAY).annotate(**sums)):
        estimate, model = days[_date(row["day"])], row["model"] and listed_name(row["model"])
        if not _is_openais(row["model"], billed_models):
            estimate.incomplete_tasks -= row["incomplete"]
            continue
        estimate.uncounted_models |= {model} if row["all_uncounted"] else set()
        estimate.delegating_models |= {model} if row["all_delegating"] else set()
        estimate.unmetered |= bool(row["all_unmetered"])
        estimate.has_auto_tier |= bool(row["all_auto_tier"])
        estimate.page_visits += row["all_page_visits"]


def _date(days_since_1970: int) -> date:
    return datetime.fromtimestamp(days_since_1970 * 86_400, UTC).date()
