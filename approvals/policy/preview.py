"""What a policy would have done to the calls on record."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from approvals.calls import CALL_KINDS, recorded_call, requested_call, sessions_of
from approvals.policy.rules import Call, Policy, Rule
from sessions.access.models import Project
from sessions.tree.models import Item

LATEST_CALLS = 2000
EXAMPLES = 3


@dataclass
class Effect:
    rule: Rule | None
    count: int = 0
    changed: int = 0
    """How many of them the current policy treats differently."""
    examples: list[tuple[Call, str]] = field(default_factory=list)


def preview(project: Project, policy: Policy, current: Policy) -> list[Effect]:
    """One for each rule, and a last for the calls that match none."""
    effects = {rule: Effect(rule) for rule in (*policy.rules, None)}
    for call, address in _latest_calls(project):
        effect = effects[rule := policy.rule_for(call)]
        effect.count += 1
        effect.changed += policy is not current and _treatment(rule) != _treatment(current.rule_for(call))
        if len(effect.examples) < EXAMPLES:
            effect.examples.append((call, address))
    return list(effects.values())


def _treatment(rule: Rule | None) -> object:
    return rule and (rule.action, rule.approvals, set(rule.reviewers))


def _latest_calls(project: Project) -> Iterator[tuple[Call, str]]:
    items = Item.objects.filter(session__project=project, kind__in=CALL_KINDS).prefetch_related("session__project")
    seen = set()
    for item in items.order_by("-pk")[:LATEST_CALLS].iterator(200):
        if call := recorded_call(item.session, item):
            seen.add((item.session.key, item.call_id or item.key))
            yield call, item.get_absolute_url()
    # Some requests leave no item, and some sessions are never captured.
    requests = list(project.approval_requests.order_by("-created_at")[: LATEST_CALLS - len(seen)])
    sessions = sessions_of(project, requests)
    for request in requests:
        if (request.session_id, request.item_key or request.call_id) not in seen:
            call = requested_call(sessions.get(request.session_id), request, request.arguments)
            yield call, request.get_absolute_url()
