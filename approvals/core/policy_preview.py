"""What a policy would have done to the calls on record."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from approvals.core.call_facts import recorded_facts, with_askers, with_session
from approvals.core.calls import CALL_KINDS, sessions_of
from approvals.policy.facts import CallFacts
from approvals.policy.rules import Call, Policy, Rule
from approvals.policy.rulings import Ruling, ruling_for
from sessions.access.models import Project
from sessions.domain.call_ids import is_provider_call_id
from sessions.projections.models import Item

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
    effects = {rule.name: Effect(rule) for rule in policy.rules} | {"": Effect(None)}
    for facts, address in _latest_calls(project):
        ruling = ruling_for(policy, facts)
        effect = effects[ruling.rule.name]
        effect.count += 1
        effect.changed += policy is not current and _treatment(ruling) != _treatment(ruling_for(current, facts))
        if len(effect.examples) < EXAMPLES:
            effect.examples.append((next(facts.readings(facts.tools)), address))
    return list(effects.values())


def _treatment(ruling: Ruling) -> object:
    rules = (ruling.rule, *ruling.further) if ruling.matched else ()
    return {(rule.action, rule.approvals, frozenset(rule.reviewers)) for rule in rules}


def _latest_calls(project: Project) -> Iterator[tuple[CallFacts, str]]:
    requests = list(project.approval_requests.order_by("-created_at")[:LATEST_CALLS])
    unrecorded = {_identity(each.session_id, each.item_key or each.call_id): each for each in requests}
    items = Item.objects.filter(session__project=project, kind__in=CALL_KINDS).order_by("-pk")[:LATEST_CALLS]
    count = 0
    for item, facts in recorded_facts(items.prefetch_related("session__project", "turn").iterator(200)):
        request = unrecorded.pop(_identity(item.session.key, item.call_id or item.key), None)
        count += 1
        yield with_askers(facts, request) if request else facts, item.get_absolute_url()
    # Some requests leave no item, and some sessions are never captured.
    requests = list(unrecorded.values())[: LATEST_CALLS - count]
    sessions = sessions_of(project, requests)
    for request in requests:
        facts = with_askers(CallFacts(request.arguments), request)
        yield with_session(facts, sessions.get(request.session_id)), request.get_absolute_url()


def _identity(session_id: str, call_id: str) -> tuple[str, str]:
    return "" if is_provider_call_id(call_id) else session_id, call_id
