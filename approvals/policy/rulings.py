"""The strictest of the rules that a call's facts can choose. No database."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from approvals.policy.facts import CallFacts
from approvals.policy.limits import Share, canonical_key
from approvals.policy.rules import ONE_APPROVAL, ONLY_COUNTED, Action, Place, Policy, Requester, Response, Rule


@dataclass(frozen=True)
class Ruling:
    rule: Rule = ONE_APPROVAL
    further: tuple[Rule, ...] = ()
    """Rules that ask for other people than `rule` does, and so must be met as well."""
    requester_rule: str = ""
    """The name of a rule that demands a known requester. It holds although a stricter rule decides the rest."""

    @property
    def matched(self) -> bool:
        return bool(self.rule.name)

    @property
    def withholds(self) -> bool:
        """Whether a rule says that it must be approved, or forbids it."""
        return self.matched and self.rule.action != Action.ALLOW

    @property
    def holds_back(self) -> bool:
        """Whether it must be approved, is forbidden, or depends on who asked."""
        return bool(self.requester_rule) or self.withholds


def shares_in(rule: Rule, facts: CallFacts) -> list[Share]:
    """Return what the call adds to the rule's limit.

    Where its descriptions give different keys, it counts under each.
    """
    counted = filter(rule.applies_to, facts.readings([*facts.tools, *facts.bare_names]))
    shares = (rule.its_limit.share_of(call.variables) for call in counted)
    by_amount = sorted(shares, key=lambda share: (share.amount is None, share.amount or 0))
    return list({canonical_key(share.key): share for share in by_amount}.values())


def shares_under(policy: Policy, facts: CallFacts) -> list[tuple[Rule, Share]]:
    return [(rule, share) for rule in policy.limited for share in shares_in(rule, facts)]


def policy_applies(policy: Policy, facts: CallFacts) -> bool:
    """Whether a rule matches the call or demands its requester, or a limit would count it."""
    ruling = ruling_for(policy, facts)
    return bool(ruling.matched or ruling.requester_rule or shares_under(policy, facts))


def ruling_for(
    policy: Policy, facts: CallFacts, held: Collection[Rule] = (), *, exceeded: Collection[str] = ()
) -> Ruling:
    """Return the strictest ruling that any reading of the facts gives.

    `held` are the rules that the call is under already. They can be replaced only by stricter ones.

    `exceeded` names the rules whose limits it would pass. No other rule with a limit matches.
    """
    unmatched = ONLY_COUNTED if ONLY_COUNTED in held else ONE_APPROVAL
    chosen = [policy.rule_for(call, exceeded) or unmatched for call in facts.readings(facts.tools)]
    # A bare name only tightens. A catch-all says nothing of that name, and would undo every rule for a namespace.
    by_bare_name = (policy.rule_for(call, exceeded) for call in facts.readings(facts.bare_names))
    bare = [rule for rule in by_bare_name if rule and not rule.is_catch_all]
    chosen += [rule for rule in bare if rule.action != Action.ALLOW]
    rules = [*held, *sorted(chosen, key=lambda rule: (not rule.name, rule.line))]
    demanding = next((rule.name for rule in (*rules, *bare) if rule.requester == Requester.KNOWN), "")
    return replace(_strictest(rules), requester_rule=demanding)


def _strictest(rules: list[Rule]) -> Ruling:
    action = next(each for each in (Action.DENY, Action.REVIEW, Action.ALLOW) if any(r.action == each for r in rules))
    rivals = [rule for rule in rules if rule.action == action]
    needed = rivals[:1]
    for rule in rivals[1:] if action == Action.REVIEW else ():
        if not any(each.demands_all_of(rule) for each in needed):
            needed = [*(each for each in needed if not rule.demands_all_of(each)), rule]
    named = [rule for rule in rivals if rule.name] or rivals
    first = replace(
        needed[0],
        expires_in=min(rule.expires_in for rule in named),
        use_within=min(rule.use_within for rule in named),
        report_within=min(rule.report_within for rule in named),
        if_it_runs=max((rule.if_it_runs for rule in named), key=list(Response).index),
        decide_in=tuple(place for place in Place if all(place in rule.decide_in for rule in named)),
    )
    return Ruling(first, tuple(needed[1:]))
