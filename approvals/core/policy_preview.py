"""What a policy would have done to the calls on record."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from approvals.core.call_facts import recorded_facts, with_askers, with_session
from approvals.core.calls import CALL_KINDS, call_identity, sessions_of
from approvals.models import RELEASED, ApprovalRequest, Status
from approvals.policy.facts import CallFacts
from approvals.policy.limits import EXACT, canonical_key
from approvals.policy.rules import Action, Call, Policy, Rule
from approvals.policy.rulings import Ruling, ruling_for, shares_under
from sessions.access.models import Project
from sessions.domain.times import to_datetime
from sessions.infrastructure.plans import in_project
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


class Recorded(NamedTuple):
    facts: CallFacts
    address: str
    at: datetime
    request: ApprovalRequest | None


def preview(project: Project, policy: Policy, current: Policy) -> list[Effect]:
    """Replay recent calls. Return an effect for each rule, and a last for the calls that match none."""
    effects = {rule.name: Effect(rule) for rule in policy.rules} | {"": Effect(None)}
    calls = sorted(_latest_calls(project), key=lambda call: call.at, reverse=True)[::-1]  # Ties come newest first.
    rulings = list(_replay(policy, calls))
    as_now = rulings if policy is current else _replay(current, calls)
    for call, ruling, before in reversed(list(zip(calls, rulings, as_now, strict=True))):
        effect = effects[ruling.rule.name]
        effect.count += 1
        effect.changed += _treatment(ruling) != _treatment(before)
        if len(effect.examples) < EXAMPLES:
            effect.examples.append((next(call.facts.readings(call.facts.tools)), call.address))
    return list(effects.values())


def _replay(policy: Policy, calls: list[Recorded]) -> Iterator[Ruling]:
    """Rule on calls, oldest first. One that goes to review adds to the totals unless it was really never approved."""
    windows = defaultdict[tuple[str, str], _Window](_Window)
    for call in calls:
        shares = [
            (*each, windows[each[0].name, canonical_key(each[1].key)]) for each in shares_under(policy, call.facts)
        ]
        exceeded = {
            rule.name
            for rule, share, window in shares
            if rule.its_limit.is_exceeded(share, window.used_since(call.at - rule.its_limit.within))
        }
        yield (ruling := ruling_for(policy, call.facts, exceeded=exceeded))
        was_let_run = not call.request or call.request.status in (Status.APPROVED, *RELEASED)
        if ruling.rule.action == Action.ALLOW or (ruling.rule.action == Action.REVIEW and was_let_run):
            for _, share, window in shares:
                window.add(call.at, share.amount or Decimal())


class _Window:
    """One key's total, as time goes forward."""

    def __init__(self) -> None:
        self._calls, self._used = deque[tuple[datetime, Decimal]](), Decimal()

    def add(self, at: datetime, amount: Decimal) -> None:
        self._calls.append((at, amount))
        self._used = EXACT.add(self._used, amount)

    def used_since(self, start: datetime) -> Decimal:
        while self._calls and self._calls[0][0] <= start:
            self._used = EXACT.subtract(self._used, self._calls.popleft()[1])
        return self._used


def _treatment(ruling: Ruling) -> object:
    rules = (ruling.rule, *ruling.further) if ruling.matched else ()
    return {(rule.action, rule.approvals, frozenset(rule.reviewers)) for rule in rules}, bool(ruling.requester_rule)


def _latest_calls(project: Project) -> Iterator[Recorded]:
    requests = list(project.approval_requests.order_by("-created_at")[:LATEST_CALLS])
    unrecorded = {call_identity(each.session_id, each.item_key or each.call_id): each for each in requests}
    calls = Item.objects.filter(in_project(project.pk, "session__project"), kind__in=CALL_KINDS)
    items = calls.order_by("-pk")[:LATEST_CALLS]
    count = 0
    for item, facts in recorded_facts(items.prefetch_related("session__project", "turn").iterator(200)):
        request = unrecorded.pop(call_identity(item.session.key, item.call_id or item.key), None)
        count += 1
        at = request.created_at if request else item.started_at or to_datetime(item.seen_at)
        yield Recorded(with_askers(facts, request) if request else facts, item.get_absolute_url(), at, request)
    # Some requests leave no item, and some sessions are never captured.
    requests = list(unrecorded.values())[: LATEST_CALLS - count]
    sessions = sessions_of(project, requests)
    for request in requests:
        facts = with_askers(CallFacts(request.arguments), request)
        facts = with_session(facts, sessions.get(request.session_id))
        yield Recorded(facts, request.get_absolute_url(), request.created_at, request)
