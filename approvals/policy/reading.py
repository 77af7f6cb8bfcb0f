"""Read a policy's YAML into its rules, and check them against its examples."""

import re
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

from yaml import Node, ScalarNode, SequenceNode

from approvals.policy.fields import choice, one_or_more, read_fields, rule_name, text, texts
from approvals.policy.limits import Limit
from approvals.policy.nodes import Reader, line_of, parse_yaml, refuse
from approvals.policy.reading_examples import read_examples
from approvals.policy.rules import Action, Place, Policy, Requester, Response, Rule
from sessions.infrastructure.errors import Refused

MAX_POLICY_CHARACTERS = 100_000
MAX_CONDITION_CHARACTERS = 2000
MAX_DURATION = timedelta(days=30)
MAX_WINDOW = timedelta(days=366)
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


@lru_cache(64)
def read_policy(source: str) -> Policy:
    if len(source) > MAX_POLICY_CHARACTERS:
        raise Refused(f"A policy can have {MAX_POLICY_CHARACTERS:,} characters at most.")
    if (root := parse_yaml(source, "policy")) is None:
        raise Refused("The policy is empty. For one with no rules, write `rules: []`.")
    fields = read_fields(root, {"rules": _rules, "requester_key": text, "examples": read_examples}, required=["rules"])
    examples, policy = fields.pop("examples", []), Policy(**fields)
    for node, example in examples:
        if fault := example.fault_in(policy):
            refuse(node, fault)
    return policy


def _rules(node: Node) -> tuple[Rule, ...]:
    if not isinstance(node, SequenceNode):
        refuse(node, "`rules` must be a list, with a dash before each rule")
    rules: dict[str, Rule] = {}
    for each in node.value:
        rule = _rule(each)
        if earlier := rules.get(rule.name):
            refuse(each, f"the rule on line {earlier.line} has this name already")
        rules[rule.name] = rule
    return tuple(rules.values())


def _rule(node: Node) -> Rule:
    of_any_rule: dict[str, Reader] = {
        "name": rule_name,
        "tool": texts,
        "when": _condition,
        "limit": _limit,
        "action": lambda each: choice(each, Action),
        "use_within": _duration,
        "report_within": _duration,
        "if_it_runs": lambda each: choice(each, Response),
        "requester": lambda each: choice(each, Requester),
        "show": texts,
    }
    of_a_review: dict[str, Reader] = {
        "approvals": _count,
        "reviewers": texts,
        "expires_in": _duration,
        "escalate": _escalation,
        "decide_in": _places,
    }
    fields = read_fields(node, of_any_rule | of_a_review, required=["tool", "action"])
    for key, _ in node.value:
        if key.value in of_a_review and fields["action"] != Action.REVIEW:
            refuse(key, f"`{key.value}` has no effect unless the action is review")
        if key.value == "limit" and fields["action"] == Action.ALLOW:
            refuse(key, "only a review or deny rule takes a limit. Put one above this rule, for calls that go over")
    line, escalation = line_of(node), fields.pop("escalate", {})
    fields = {"name": ", ".join(fields["tool"])[:80] + f" (line {line})"} | fields | escalation
    rule = Rule(tools=fields.pop("tool"), line=line, **fields)
    if rule.escalate_after and rule.escalate_after >= rule.expires_in:
        refuse(node, "the request would expire before it escalates")
    return rule


def _limit(node: Node) -> Limit:
    readers: dict[str, Reader] = {
        "sum": lambda each: _expression(each, in_decimals=True),
        "per": _expression,
        "within": lambda each: _duration(each, MAX_WINDOW),
        "over": _threshold,
    }
    fields = read_fields(node, readers, required=["over", "within"])
    if "sum" not in fields and fields["over"] != int(fields["over"]):
        refuse(node, "with no `sum` a limit counts calls, so `over` must be a whole number")
    return Limit(window=next(text(value) for key, value in node.value if text(key) == "within"), **fields)


def _threshold(node: Node) -> Decimal:
    if not re.fullmatch(r"[0-9]{1,40}(\.[0-9]{1,40})?", text(node)):
        refuse(node, "`over` must be a number in plain digits, such as 500 or 99.50")
    return Decimal(text(node))


def _escalation(node: Node) -> dict[str, Any]:
    fields = read_fields(node, {"after": _duration, "to": texts}, required=["after", "to"])
    return {f"escalate_{name}": value for name, value in fields.items()}


def _places(node: Node) -> tuple[Place, ...]:
    places = tuple(choice(each, Place) for each in one_or_more(node))
    if Place.DASHBOARD not in places:
        refuse(node, "write `[dashboard, slack]`, because a call that Slack cannot show is decided in the dashboard")
    return places


def _count(node: Node) -> int:
    if not re.fullmatch("[1-9][0-9]?", text(node)):
        refuse(node, "`approvals` must be a whole number from 1 to 99")
    return int(node.value)


def _duration(node: Node, longest: timedelta = MAX_DURATION) -> timedelta:
    written = text(node).replace(" ", "")
    if not re.fullmatch("([0-9]{1,7}[smhd]){1,4}", written):
        refuse(node, "write a length of time with its unit, such as 45s, 30m, 1h30m or 2d")
    length = timedelta(seconds=sum(int(many) * _UNITS[unit] for many, unit in re.findall(r"(\d+)(\w)", written)))
    if not timedelta() < length <= longest:
        refuse(node, f"this must be from 1s to {longest.days}d")
    return length


def _condition(node: Node) -> Any:
    from approvals.policy.conditions import Condition  # Half a second that a policy with no conditions does without.

    return _compiled(node, Condition)


def _expression(node: Node, *, in_decimals: bool = False) -> Any:
    from approvals.policy.conditions import Expression

    if isinstance(node, SequenceNode):  # YAML reads `[args.a, args.b]` before CEL can.
        node = ScalarNode(node.tag, f"[{', '.join(texts(node))}]", node.start_mark, node.end_mark)
    return _compiled(node, lambda source: Expression(source, in_decimals=in_decimals))


def _compiled(node: Node, build: Callable[[str], Any]) -> Any:
    if len(source := text(node)) > MAX_CONDITION_CHARACTERS:
        refuse(node, f"a condition can have {MAX_CONDITION_CHARACTERS:,} characters at most")
    try:
        return build(source)
    except ValueError as error:
        refuse(node, str(error))
