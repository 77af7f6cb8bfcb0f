"""How many tokens a task used, and on which models. Counts overlap, so they cannot simply be added."""

from collections import defaultdict
from dataclasses import dataclass, field

from sessions.formats.facts import Usage
from sessions.tree.assignment import Stint
from sessions.tree.models import Turn, usage_in


@dataclass
class TaskUsage:
    total: Usage | None
    complete: bool
    subagents_added: bool = False
    by_model: dict[str, Usage] = field(default_factory=dict)
    """The part of the total that a trace shows subagents to have used, by their models."""


def task_usage(root: Turn | None, children: list[Turn], stints: list[Stint], *, may_delegate: bool) -> TaskUsage:
    shares = _delegated(children, stints)
    delegated, all_known = Usage(), all(usage for _, usage in shares)
    by_model: defaultdict[str, Usage] = defaultdict(Usage)
    for model, usage in shares:
        delegated = delegated.plus(usage or Usage())
        if model and usage:
            by_model[model] = by_model[model].plus(usage)
    if root and root.usage:
        if delegated.input_tokens <= root.usage.input_tokens and delegated.output_tokens <= root.usage.output_tokens:
            return TaskUsage(root.usage, root.ended_at is not None, False, by_model)
        # Too small to include its subagents', as in older recordings.
        return TaskUsage(root.usage.plus(delegated), all_known, True, by_model)
    if root and (own := usage_in(root.state, "own_usage")):
        return TaskUsage(own.plus(delegated), all_known and bool(shares or not may_delegate), False, by_model)
    return TaskUsage(delegated if any(usage for _, usage in shares) else None, False, False, by_model)


def _delegated(children: list[Turn], stints: list[Stint]) -> list[tuple[str, Usage | None]]:
    """Each subagent's counts from its own turns, or from the trace where theirs are not all known."""
    turns: defaultdict[str, list[tuple[str, Usage | None]]] = defaultdict(list)
    traced: defaultdict[str, list[tuple[str, Usage | None]]] = defaultdict(list)
    for turn in children:
        turns[turn.subagent_key].append((turn.model, turn.usage))
    for stint in stints:
        traced[stint.subagent_key].append((stint.model or "", stint.usage))

    def known(shares: list[tuple[str, Usage | None]]) -> bool:
        return bool(shares) and all(usage for _, usage in shares)

    def best(key: str) -> list[tuple[str, Usage | None]]:
        return traced[key] if known(traced[key]) and not known(turns[key]) else turns[key] or traced[key]

    return [share for key in sorted({*turns, *traced}) for share in best(key)]
