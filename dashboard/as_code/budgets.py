"""The `budgets` section. An entry is held as its `terms`, which are what the page's form would be sent."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from yaml import Node

from approvals.policy.nodes import Reader, line_of, one_of, refuse
from dashboard.as_code import nodes
from dashboard.as_code.document import Section
from dashboard.as_code.plan import Plan, require_valid
from dashboard.as_code.writing import inline, listed
from dashboard.costs.budgets.editing import add_budget, change_budget, remove_budget
from dashboard.costs.budgets.forms import BudgetForm
from dashboard.costs.budgets.models import Budget
from sessions.access.models import Project
from sessions.changes.kinds import Kind, register
from sessions.domain.exact_json import Json
from sessions.domain.lenient import label
from sessions.domain.money import exact
from sessions.infrastructure.errors import Conflict

MAX_BUDGETS = 500
DEFAULT_THRESHOLDS = [80, 100]
# A budget keeps what it has announced and reserved, so each entry looks for the stored one that is most like it.
_MATCH_KEYS: tuple[Callable[[Json], object], ...] = (
    lambda terms: terms,
    lambda terms: terms["name"] or object(),
    lambda terms: terms | {"name": ""},
    lambda terms: [terms[name] for name in ("per", "agent", "key", "metadata")],
)


def export(project: Project) -> str:
    return listed("budgets", map(_entry, project.budgets.order_by("pk")))


def plan(plan: Plan, section: Section) -> None:
    if len(nodes.items(section.value)) > MAX_BUDGETS:
        refuse(section.key, f"a file can have {MAX_BUDGETS} budgets at most")
    wanted = [(node, _terms(_read(node))) for node in nodes.items(section.value)]
    stored = {budget.pk: _terms(_entry(budget)) for budget in plan.project.budgets.order_by("pk")}
    matches = _matches([terms for _, terms in wanted], stored)
    for pk, terms in stored.items():
        if pk not in matches.values():
            plan.add(section.key, _REMOVE.step(budget=pk, terms=terms))
    for index, (node, terms) in enumerate(wanted):
        if stored.get(matches.get(index, 0)) == terms:
            continue  # It is not checked again, since its key or its connection may have gone since it was added.
        for other, theirs in wanted[:index] + wanted[index + 1 :]:
            if theirs == terms or (terms["name"] and theirs["name"] == terms["name"]):
                first, second = sorted((node, other), key=line_of)
                refuse(second, f"this budget, or its name, is on line {line_of(first)} already")
        plan.add(node, _SET.step(budget=matches.get(index), terms=terms))


def _matches(wanted: list[Json], stored: dict[int, Json]) -> dict[int, int]:
    """Return the id of a stored budget for each place in the list that has one."""
    matches, free = {}, dict(stored)
    for match_key in _MATCH_KEYS:
        for index, terms in enumerate(wanted):
            alike = (pk for pk, theirs in free.items() if match_key(theirs) == match_key(terms))
            if index not in matches and (pk := next(alike, None)):
                matches[index] = pk
                del free[pk]
    return matches


def _read(node: Node) -> Json:
    readers: dict[str, Reader] = {
        "name": nodes.text,
        "per": one_of(Budget.Per.values),
        "limit": nodes.dollars(places=2),
        "agent": nodes.text,
        "key": nodes.text,
        "metadata": _metadata,
        "alert_at": lambda each: nodes.one_or_more(each, nodes.whole_number),
        "action": lambda each: nodes.one_or_more(each, one_of(("alert", "cancel", "stop"))),
    }
    entry = nodes.fields(node, readers, "`{per: day, limit: 50}`", required=("per", "limit"))
    return entry | {"limit": Decimal(entry["limit"])}


def _metadata(node: Node) -> dict[str, str]:
    found = {name: nodes.text(value) for name, _, value in nodes.pairs(node, "`{team: support}`")}
    if len(found) != 1 or "=" in next(iter(found)):
        refuse(node, "`metadata` takes one name with its value, such as {team: support}")
    return found


def _entry(budget: Budget) -> Json:
    entry: dict[str, Any] = {"name": budget.name} if budget.name else {}
    entry |= {"per": str(budget.per), "limit": budget.limit}
    for name, value in sorted(budget.filters.items()):
        entry |= {name: value} if name in ("agent", "key") else {"metadata": {name.removeprefix("metadata."): value}}
    if budget.thresholds != DEFAULT_THRESHOLDS:
        entry["alert_at"] = budget.thresholds
    actions = ["cancel"] * budget.cancels + ["stop"] * budget.stops or ["alert"]
    return entry | {"action": actions if len(actions) > 1 else actions[0]}


def _terms(entry: Json) -> Json:
    action = entry.get("action", [])
    cancels, stops = (each in (action if isinstance(action, list) else [action]) for each in ("cancel", "stop"))
    thresholds = sorted({*entry.get("alert_at", DEFAULT_THRESHOLDS), *[100] * (cancels or stops)})
    return {name: entry.get(name, "") for name in ("name", "per", "agent", "key")} | {
        "limit": exact(entry["limit"]),
        "metadata": "".join(map("=".join, entry.get("metadata", {}).items())),
        "thresholds": ",".join(map(str, thresholds)),
        "cancels": cancels,
        "stops": stops,
    }


class _OfBudget(Kind):
    """`budget` is the id of the one to change or remove."""

    def state(self, project: Project, arguments: Json) -> str:
        budgets = project.budgets.order_by("pk")
        if arguments["budget"]:
            entries = [_entry(each) for each in budgets.filter(pk=arguments["budget"])]
        else:
            entries = [entry for entry in map(_entry, budgets) if _terms(entry) == arguments["terms"]]
        return "\n".join(map(inline, entries))

    def named(self, arguments: Json) -> str:
        terms = arguments["terms"]
        return (
            f"the budget {label(terms['name'])}" if terms["name"] else f"a budget of ${terms['limit']} a {terms['per']}"
        )

    def stored(self, project: Project, arguments: Json) -> Budget:
        if budget := project.budgets.filter(pk=arguments["budget"]).first():
            return budget
        raise Conflict("That budget has been removed meanwhile.")


class SetBudget(_OfBudget):
    name = "budget.set"

    def title(self, arguments: Json) -> str:
        return f"Set {self.named(arguments)}"

    def apply(self, project: Project, arguments: Json, by: str) -> None:
        replaced = self.stored(project, arguments) if arguments["budget"] else None
        require_valid(form := BudgetForm(project, arguments["terms"], replacing=replaced), **_KEYS)
        if replaced:
            change_budget(replaced, form.budget(), by=by)
        else:
            add_budget(form.budget(), by=by)


class RemoveBudget(_OfBudget):
    name = "budget.remove"

    def title(self, arguments: Json) -> str:
        return f"Remove {self.named(arguments)}"

    def apply(self, project: Project, arguments: Json, by: str) -> None:
        remove_budget(self.stored(project, arguments), by=by)


_KEYS = {"thresholds": "alert_at", "cancels": "action"}
_SET = register(SetBudget())
_REMOVE = register(RemoveBudget())
