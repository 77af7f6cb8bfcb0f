"""Calls that a policy's author wrote down with what must become of them. No database."""

from dataclasses import dataclass

from approvals.policy.facts import CallFacts
from approvals.policy.limits import EXACT
from approvals.policy.rules import Action, Call, Policy
from approvals.policy.rulings import ruling_for, shares_under


@dataclass(frozen=True)
class Example:
    call: Call
    action: Action
    rule: str = ""
    """The rule that must decide it, if that matters."""
    times: int = 1
    """It is the last of this many equal calls, of which the others were released."""

    def fault_in(self, policy: Policy) -> str:
        """Return what the policy does instead, or nothing if it does as expected."""
        facts = CallFacts.of(self.call)
        exceeded = {
            rule.name
            for rule, share in shares_under(policy, facts)
            if rule.its_limit.is_exceeded(share, EXACT.multiply(share.amount or 0, self.times - 1))
        }
        rule = ruling_for(policy, facts, exceeded=exceeded).rule
        if rule.action == self.action and self.rule in ("", rule.name):
            return ""
        expected = f"{self.action} by the rule “{self.rule}”" if self.rule else self.action
        if not rule.name:
            return f"this example expects {expected}, but no rule matches it, so it goes to review"
        return f"this example expects {expected}, but the rule “{rule.name}” on line {rule.line} says {rule.action}"
