"""The `prices` section. A past charge keeps its price, so prices are added and corrected, and never removed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import NamedTuple

from yaml import Node, SequenceNode

from approvals.policy.nodes import Reader, line_of, one_of, refuse
from dashboard.as_code import nodes
from dashboard.as_code.document import Section
from dashboard.as_code.plan import Plan, require_valid
from dashboard.as_code.writing import inline, listed
from dashboard.costs.own_prices import KINDS, Examined, PriceForm, examine_rates, meters_of, subject_named, tier_named
from sessions.access.models import Project
from sessions.changes.kinds import Kind, register
from sessions.domain.exact_json import Json
from sessions.domain.lenient import label
from sessions.domain.money import exact
from sessions.domain.prices import IMAGE_METERS, STANDARD_TIER, Meter
from sessions.infrastructure.errors import Refused
from sessions.projections.costs.book import lock_prices
from sessions.projections.costs.models import Rate
from sessions.projections.costs.repricing import add_rates
from sessions.web.display import usd

DEFAULT_SOURCE = "Configuration file"
_EXAMPLE = "`{model: gpt-6-astra, from: 2026-01-01, input: 5}`"


class Slot(NamedTuple):
    """What can have one price. Of two rates for a slot, the later is a correction."""

    subject: str
    tier: str
    day: str
    meter: str


def export(project: Project) -> str:
    return listed("prices", _entries(_current_rates(project)))


def plan(plan: Plan, section: Section) -> None:
    standing, given = _current_rates(plan.project), dict[Slot, Node]()
    for node in nodes.items(section.value):
        price, changed = _read(node), {}
        for slot, amount in _slots(price).items():
            if slot in given:
                refuse(node, f"line {line_of(given[slot])} has the `{slot.meter}` price for that day already")
            given[slot] = node
            if not ((rate := standing.get(slot)) and (_amount(rate), rate.source) == (amount, price["source"])):
                changed[slot.meter] = amount
        if changed:
            plan.add(node, _SET.step(**price | {"amounts": changed}))
    for entry in _entries({slot: rate for slot, rate in standing.items() if slot not in given}):
        how = "To stop using it, add an entry with `ends: true`"
        plan.warn(section.key, f"{inline(entry)} is not in the file, and stays, since a price is never removed. {how}")


def _read(node: Node) -> Json:
    """Read one price. In `amounts`, a meter whose own price ends has None."""
    kinds = [name for name, _, _ in nodes.pairs(node, _EXAMPLE) if name in KINDS]
    if len(kinds) != 1:
        refuse(node, f"a price is for exactly one of {', '.join(KINDS)}, as in {_EXAMPLE}")
    [kind] = kinds
    meters = [meter.value for meter in meters_of(kind)]

    def ended(each: Node) -> list[str]:
        if isinstance(each, SequenceNode):
            return nodes.one_or_more(each, one_of(meters))
        return meters if nodes.text(each).lower() == "true" else refuse(each, "write `ends: true`, or leave it out")

    readers: dict[str, Reader] = {kind: nodes.text, "from": nodes.day, "source": nodes.text, "ends": ended}
    readers |= dict.fromkeys(meters, nodes.dollars(places=6)) | ({"tier": nodes.text} if kind == "model" else {})
    entry = nodes.fields(node, readers, _EXAMPLE, required=["from"])
    amounts = {meter: entry[meter] for meter in meters if meter in entry}
    if bool(amounts) == ("ends" in entry):
        refuse(node, f"either give a price for {' or '.join(meters)}, or write `ends: true`")
    return {
        "kind": kind,
        "name": entry[kind],
        "tier": tier_named(entry.get("tier")),
        "starts_on": entry["from"],
        "source": entry.get("source", DEFAULT_SOURCE),
        "amounts": amounts or dict.fromkeys(entry["ends"]),
    }


def _slots(price: Json) -> dict[Slot, str | None]:
    about = subject_named(price["kind"], price["name"]), price["tier"], price["starts_on"]
    return {Slot(*about, meter): amount for meter, amount in price["amounts"].items()}


def _current_rates(project: Project) -> dict[Slot, Rate]:
    rates = project.rates.order_by("pk")
    return {Slot(rate.subject, rate.tier, rate.starts_on.isoformat(), rate.meter): rate for rate in rates}


def _amount(rate: Rate) -> str | None:
    return None if rate.ends_own_price else exact(rate.usd)


def _entries(standing: dict[Slot, Rate]) -> Iterator[Json]:
    together = defaultdict(list)
    for slot, rate in sorted(standing.items()):
        together[slot.subject, slot.tier, slot.day, rate.source, rate.ends_own_price].append(rate)
    for rates in together.values():
        left = {rate.meter: rate for rate in rates}
        while left:  # More than once only if one name is priced as two kinds of thing.
            first = next((rate for rate in left.values() if rate.meter in IMAGE_METERS), next(iter(left.values())))
            kind, name = _kind_and_name(first)
            amounts = {meter.value: left.pop(meter).usd for meter in meters_of(kind) if meter in left}
            yield _entry(kind, name, first, amounts)


def _entry(kind: str, name: str, rate: Rate, amounts: dict[str, Decimal]) -> Json:
    entry: Json = {kind: name} | ({} if rate.tier == STANDARD_TIER else {"tier": rate.tier})
    entry["from"] = rate.starts_on
    entry |= {"ends": len(amounts) == len(meters_of(kind)) or list(amounts)} if rate.ends_own_price else amounts
    return entry | ({} if rate.source == DEFAULT_SOURCE else {"source": rate.source})


def _kind_and_name(rate: Rate) -> tuple[str, str]:
    if rate.meter == Meter.CALL:
        kind, _, name = rate.subject.partition("/")
        return (kind, name) if name else ("tool", rate.subject)
    return "compute" if rate.meter == Meter.MINUTE else "image" if rate.meter in IMAGE_METERS else "model", rate.subject


def _in_words(name: str, examined: Examined) -> Iterator[str]:
    if (effect := examined.effect).tasks:
        tasks = f"{effect.tasks:,} past task{'s' * (effect.tasks > 1)}"
        yield f"The price of {label(name)} takes {tasks} from {usd(effect.before)} to {usd(effect.after)}."
    if examined.unused:
        yield examined.unused


class SetPrice(Kind):
    name = "price.set"

    def title(self, arguments: Json) -> str:
        return f"Set the price of {label(arguments['name'])} from {arguments['starts_on']}"

    def state(self, project: Project, arguments: Json) -> str:
        slots = _slots(arguments)
        standing = {slot: rate for slot, rate in _current_rates(project).items() if slot in slots}
        return "\n".join(map(inline, _entries(standing)))

    def lock_first(self, project: Project, arguments: Json) -> None:
        lock_prices(project.pk)

    def apply(self, project: Project, arguments: Json, by: str) -> None:
        self.apply_with_cautions(project, arguments, by)

    def apply_with_cautions(self, project: Project, arguments: Json, by: str) -> list[str]:
        """Add the rates, and say what that does.

        Examining prices every task within reach, so it is done once for both.
        """
        rates = self._rates(project, arguments)
        examined = examine_rates(project, arguments["kind"], rates)
        add_rates(project, rates, examined.effect, by=by)
        return list(_in_words(arguments["name"], examined))

    def cautions(self, project: Project, arguments: Json) -> Iterable[str]:
        try:
            examined = examine_rates(project, arguments["kind"], self._rates(project, arguments))
        except Refused as refusal:  # Tasks can arrive while it waits, and its page must still open.
            return [f"This price would now be refused. {refusal}"]
        return _in_words(arguments["name"], examined)

    def _rates(self, project: Project, arguments: Json) -> list[Rate]:
        amounts = arguments["amounts"]
        form = PriceForm(arguments["kind"], arguments | amounts | {"ends": None in amounts.values()})
        require_valid(form, name=arguments["kind"], starts_on="from")
        return [rate for rate in form.rates(project) if rate.meter in amounts]


_SET = register(SetPrice())
