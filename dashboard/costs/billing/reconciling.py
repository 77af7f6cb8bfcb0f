"""Set the estimate beside the bill, by UTC day and line item, and say what most likely lies between them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from django.db.models import Count, F

from dashboard.costs.amounts import CENT, to_the_cent
from dashboard.costs.billing.models import BilledDay, BilledLine
from dashboard.costs.scope import Scope
from sessions.domain.configuration import SELF_HOSTED
from sessions.domain.money import ZERO
from sessions.domain.price_lists import is_billed_by_openai, listed_name
from sessions.domain.prices import ChargeKind, Meter
from sessions.domain.times import QUARTER_HOUR
from sessions.projections.costs.models import Charge
from sessions.projections.money import money_sum, summed
from sessions.web.display import usd

CACHE_WRITES, INPUT, CONTAINERS, NOT_ITEMISED = "cache writes", "input", "Containers", "Not itemised"
# OpenAI does not document its line items' names, so they are told apart by their words. The first match decides.
_TOOLS = {"web search": "Web search", "file search": "File search"}
_TOOLS |= dict.fromkeys(("container", "sandbox", "code interpreter", "hosted shell"), CONTAINERS)
_TOKENS = {
    "cache write": CACHE_WRITES,
    "cached": "cached input",
    "cache read": "cached input",
    "input": INPUT,
    "output": "output",
}
Key = tuple[str, str]
"""A model and a kind of token, or no model and the name of anything else."""


@dataclass
class Item:
    key: Key
    estimated: Decimal = ZERO
    billed: Decimal = ZERO
    unknown_lines: int = 0
    """How many lines of the bill have no amount, and so are not in `billed`."""

    @property
    def name(self) -> str:
        return ", ".join(filter(None, self.key))

    @property
    def unexplained(self) -> Decimal:
        return self.billed - self.estimated

    def if_known(self, amount: Decimal) -> Decimal | None:
        return None if self.unknown_lines else amount

    @property
    def shown_billed(self) -> str:
        known = usd(self.in_cents.billed)
        # Not "at least", because a line can be a credit.
        return known if not self.unknown_lines else f"{known} + unknown" if self.billed else "unknown"

    @property
    def shown_unexplained(self) -> str:
        return "unknown" if self.unknown_lines else usd(self.in_cents.unexplained)

    @property
    def in_cents(self) -> "Item":
        """For display. The difference is then of the rounded amounts, so a row adds up as it is read."""
        return replace(self, estimated=to_the_cent(self.estimated), billed=to_the_cent(self.billed))


@dataclass
class Day:
    day: date
    items: list[Item] = field(default_factory=list)
    causes: list[str] = field(default_factory=list)

    @property
    def total(self) -> Item:
        return add_items(self.items)


def add_items(items: list[Item]) -> Item:
    estimated, billed = sum((each.estimated for each in items), ZERO), sum((each.billed for each in items), ZERO)
    return Item(("", ""), estimated, billed, sum(each.unknown_lines for each in items))


def reconcile(scope: Scope) -> list[Day]:
    """Only the days whose bill is known. The scope must be in UTC, with no filters, as the bill has no sessions."""
    bills = scope.project.billed_days.filter(day__range=(scope.first or date.min, scope.last or date.max))
    known = list(bills.prefetch_related("lines").order_by("day"))
    billed_models = {_billed_as(line)[0] for bill in known for line in bill.lines.all()}
    estimates, incomplete = _estimates(scope, billed_models), _incomplete_tasks(scope, billed_models)
    days = []
    for bill in known:
        items = {key: Item(key, estimated=amount) for key, amount in estimates[bill.day].items()}
        for line in bill.lines.all():
            item = items.setdefault(key := _billed_as(line), Item(key))
            item.billed += line.amount or ZERO
            item.unknown_lines += line.amount is None
        day = Day(bill.day, sorted(items.values(), key=lambda item: (not item.key[0], item.key)))
        if not any(item.key == ("", NOT_ITEMISED) for item in day.items):
            day.causes = _causes(day, bill, incomplete[bill.day])
        else:
            day.items = [replace(day.total, key=("", NOT_ITEMISED))]
            day.causes = [
                *_causes(day, bill, incomplete[bill.day]),
                "Ask for the bill with group_by=line_item to see more.",
            ]
        days.append(day)
    return days


def _is_openais(model: str, billed_models: set[str]) -> bool:
    return model in billed_models or is_billed_by_openai(model)


def _day(number: int) -> date:
    return datetime.fromtimestamp(number * 86_400, UTC).date()


def _incomplete_tasks(scope: Scope, billed_models: set[str]) -> Counter[date]:
    tasks: Any = scope.tasks().filter(cost_complete=False)
    counts = Counter[date]()
    for each in tasks.values("model", day=F("quarter_hour") / (86_400 // QUARTER_HOUR)).annotate(tasks=Count("pk")):
        counts[_day(each["day"])] += each["tasks"] * _is_openais(each["model"], billed_models)
    return counts


def _estimates(scope: Scope, billed_models: set[str]) -> defaultdict[date, defaultdict[Key, Decimal]]:
    """What the project pays to others than OpenAI is left out."""
    charges: Any = (
        Charge.objects.filter(task__in=scope.tasks()).exclude(meter=Meter.REPORTED).exclude(subject=SELF_HOSTED)
    )
    charges = charges.exclude(subject__startswith="function/").exclude(subject__startswith="mcp/")
    estimates: defaultdict[date, defaultdict[Key, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
    by_day = charges.values("kind", "subject", "meter", day=F("task__quarter_hour") / (86_400 // QUARTER_HOUR))
    for sums in by_day.annotate(**money_sum("amount")):
        tool = sums["subject"].removesuffix("_preview").replace("_", " ").capitalize()
        key = "", CONTAINERS if sums["kind"] == ChargeKind.CONTAINER else tool
        if sums["kind"] != ChargeKind.CONTAINER and sums["meter"] != Meter.CALL:
            if not _is_openais(sums["subject"], billed_models):
                continue
            key = listed_name(sums["subject"]), _first_match(_TOKENS, sums["meter"])
        estimates[_day(sums["day"])][key] += summed(sums, "amount")
    return estimates


def _billed_as(line: BilledLine) -> Key:
    model, comma, rest = line.line_item.rpartition(",")
    if tool := _first_match(_TOOLS, line.line_item):
        return "", tool
    if (tokens := _first_match(_TOKENS, line.token_type or rest)) and (line.model or comma):
        return listed_name(line.model or model.partition(",")[0].strip()), tokens
    return "", line.line_item or NOT_ITEMISED


def _first_match(names: dict[str, str], text: str) -> str:
    words = text.lower().replace("_", " ")
    return next((name for word, name in names.items() if word in words), "")


def _causes(day: Day, bill: BilledDay, incomplete_tasks: int) -> list[str]:
    causes, items, gap = [], {item.key: item for item in day.items}, day.total.unexplained
    if bill.read_at.astimezone(UTC).date() <= day.day:
        causes.append("The day had not ended when this bill was read.")
    if unknown := [item.name for item in day.items if item.unknown_lines]:
        return [*causes, f"OpenAI gave no amount for a line of: {'; '.join(unknown)}. So the difference is unknown."]
    if abs(gap) < CENT:
        return causes
    # The estimate prices a cache write as plain input, so its cost shows on both lines.
    written = [(item, items.get((item.key[0], INPUT))) for item in day.items if item.key[1] == CACHE_WRITES]
    if (
        premium := sum(
            (each.unexplained + min(ZERO, plain.unexplained if plain else ZERO) for each, plain in written), ZERO
        )
    ) >= CENT / 2:
        causes.append(f"Cache writes, which the Agents API does not count, add about {usd(to_the_cent(premium))}.")
    if incomplete_tasks:
        causes.append(
            f"{incomplete_tasks:,} task{'s have' if incomplete_tasks > 1 else ' has'} unknown usage or no price."
        )
    elif any(item.unexplained >= CENT for item in day.items if item.key[1] in ("output", NOT_ITEMISED)) or (
        gap > 0 and not day.total.estimated
    ):
        causes.append("More was billed than Watchbill has a record of, so some sessions were probably not captured.")
    if (containers := items.get(("", CONTAINERS))) and abs(containers.unexplained) >= CENT:
        causes.append(
            "OpenAI reports no container minutes, so its rounding and minimums may differ from the estimate's."
        )
    if (other := sum(line.amount or ZERO for line in bill.lines.all() if line.api_source == "unlabeled")) >= CENT:
        causes.append(f"OpenAI does not attribute {usd(to_the_cent(Decimal(other)))} of this to the Agents API.")
    if gap < 0:
        causes.append("A task is estimated on the day that it starts, and at list prices unless you have set your own.")
    return causes
