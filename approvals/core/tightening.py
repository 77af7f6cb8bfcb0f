"""Until a call is claimed, facts that arrive late can put it under a stricter rule. They never loosen one."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from approvals.core.arguments import real_arguments
from approvals.core.call_facts import request_facts
from approvals.core.limits import (
    LimitUsage,
    exceeded_by,
    exceeded_in,
    limits_column,
    logged_limits,
    save_tallies,
    unchecked_usages,
    usages_of,
)
from approvals.core.notifying import alert, deliveries_of
from approvals.core.policy_versions import policy_in
from approvals.core.requesters import requester_refusal
from approvals.core.reviewers import has_its_approvals, needs_in_words
from approvals.core.tallies import tallies_of
from approvals.core.transitions import deny_by_policy, lapse, log_step, update
from approvals.models import UNRELEASED, ApprovalRequest, Status
from approvals.policy.facts import CallFacts
from approvals.policy.rules import ONE_APPROVAL, ONLY_COUNTED, Action, Call, Rule
from approvals.policy.rulings import Ruling, ruling_for
from sessions.domain import exact_json
from sessions.domain.marks import MARK
from sessions.log.segments import WATCHBILL

TERMS = ("rule", "approvals_needed", "reviewers", "further_rules")
"""The columns that say who must approve. They are logged whenever they are set."""


def terms_of(ruling: Ruling) -> dict[str, Any]:
    rule = ruling.rule
    return {
        "rule": rule.name,
        "approvals_needed": rule.approvals if rule.action == Action.REVIEW else 0,
        "reviewers": list(rule.reviewers),
        "escalate_to": list(rule.escalate_to),
        "further_rules": [
            {"rule": each.name, "approvals": each.approvals, "reviewers": list(each.reviewers)}
            for each in ruling.further
        ],
    }


def stricter_ruling(
    request: ApprovalRequest, facts: CallFacts, exceeded: Collection[str] | None = None
) -> Ruling | None:
    """Return what the request's own policy makes of these facts, if it is more than is demanded now."""
    policy = policy_in(request.policy)
    exceeded = exceeded_in(usages_of(request, policy, facts)) if exceeded is None else exceeded
    ruling = ruling_for(policy, facts, _held_rules(request), exceeded=exceeded)
    unchanged = all(getattr(request, name) == value for name, value in terms_of(ruling).items())
    return None if unchanged and ruling.rule.action != Action.DENY else ruling


def current_ruling(request: ApprovalRequest) -> Ruling:
    """Return the ruling on all that is known of the call now."""
    facts = request_facts(request, real_arguments(request))
    return ruling_for(policy_in(request.policy), facts, _held_rules(request), exceeded=exceeded_by(request))


def _held_rules(request: ApprovalRequest) -> list[Rule]:
    by_name = {rule.name: rule for rule in policy_in(request.policy).rules}
    first = by_name.get(request.rule, ONE_APPROVAL if request.approvals_needed else ONLY_COUNTED)
    if request.approvals_needed:  # A freeze sends to review what its rule allows.
        first = replace(first, action=Action.REVIEW)
    return [first, *(by_name[each["rule"]] for each in request.further_rules)]


def reassess(request: ApprovalRequest, asked: Call | None = None) -> None:
    """Judge an open request again on what is known now, and tighten its terms if they must be.

    The caller holds the session's lock. `asked` is the call as the application gave it, with no secret masked.
    """
    if request.status not in UNRELEASED or not request.policy or _denied_for_its_requester(request):
        return
    facts = request_facts(request, None)
    as_opened = CallFacts(None).including(request.tool, request.agent, request.askers[0]["metadata"])
    # These were evaluated when it was opened, and before any of them was masked.
    is_as_opened = request.fully_evaluated and facts == as_opened
    has_limits = request.holds_totals and bool(policy_in(request.policy).limited)
    if is_as_opened and not has_limits:
        return
    if asked:
        facts = facts.including(asked.tool, asked.agent, asked.metadata)
    facts, exceeded = replace(facts, arguments=real_arguments(request)), exceeded_by(request)
    if has_limits:
        _save_usages(request, unchecked_usages(request, policy_in(request.policy), facts))
    if is_as_opened and exceeded == exceeded_by(request):
        return
    _apply_stricter_terms(request, facts)
    if not request.fully_evaluated and request.status in UNRELEASED and (legible := _without_masked(facts)) != facts:
        _apply_stricter_terms(request, legible)


def _denied_for_its_requester(request: ApprovalRequest) -> bool:
    """Deny the request if it lacks a known requester that it needs, and return whether it did.

    A later asker can add a name, and a person can leave, at any time before the claim.
    """
    if refusal := requester_refusal(request):
        update(request, approved_at=None)
        deliveries_of(request).delete()
        deny_by_policy(request, refusal)
    return bool(refusal)


def recount(request: ApprovalRequest) -> None:
    """Tally the call again after an edit, which can change both what the call adds and to whose total."""
    tallies_of(request).delete()
    update(request, limits_json="[]")
    _save_usages(
        request, usages_of(request, policy_in(request.policy), request_facts(request, real_arguments(request)))
    )


def _save_usages(request: ApprovalRequest, usages: list[LimitUsage]) -> None:
    save_tallies(request, usages)
    if (limits_json := limits_column(request, usages)) != request.limits_json:
        update(request, limits_json=limits_json)


def _without_masked(facts: CallFacts) -> CallFacts:
    """Drop the facts that hold a mask. What was masked before every rule had seen it counts as unknown."""
    agents = () if any(map(MARK.search, facts.agents)) else facts.agents
    metadata = () if MARK.search(exact_json.dumps(list(facts.metadata))) else facts.metadata
    return replace(facts, agents=agents, metadata=metadata)


def _apply_stricter_terms(request: ApprovalRequest, facts: CallFacts) -> None:
    ruling = stricter_ruling(request, facts, exceeded := exceeded_by(request))
    afresh = ruling_for(policy_in(request.policy), facts, exceeded=exceeded)
    if afresh.requester_rule and not request.requester_rule:
        update(request, requester_rule=afresh.requester_rule)
        if _denied_for_its_requester(request):
            return
    if shorter := _shorter_times(request, afresh):
        update(request, **shorter)
    if ruling:
        _tighten(request, ruling)
    elif shorter:
        terms = {name: getattr(request, name) for name in TERMS}
        log_step(
            request, "tightened", WATCHBILL, **terms, reason="New information about this call shortens its deadline."
        )
    if request.is_overdue(request.now):
        lapse(request)


def _shorter_times(request: ApprovalRequest, ruling: Ruling) -> dict[str, Any]:
    """Return the request's times that this ruling shortens.

    A rule can allow less time though it asks for the same people.
    """
    rule = ruling.rule
    if not ruling.matched or rule.action == Action.DENY:
        return {}
    times: dict[str, Any] = {"use_within": rule.use_within, "report_within": rule.report_within}
    if request.status == Status.APPROVED and request.approved_at:
        times["deadline"] = request.approved_at + rule.use_within
    elif rule.action == Action.REVIEW:
        times["deadline"] = times["expires_at"] = request.now + rule.expires_in
    return {name: time for name, time in times.items() if time < getattr(request, name)}


def _tighten(request: ApprovalRequest, ruling: Ruling) -> None:
    rule, changes = ruling.rule, terms_of(ruling)
    if rule.name != request.rule:
        escalates_at = request.now + rule.escalate_after if rule.escalate_after else None
        changes |= {"escalated": False, "escalates_at": escalates_at}
    times = {name: min(getattr(request, name), getattr(rule, name)) for name in ("use_within", "report_within")}
    update(request, **changes, **times)
    if rule.action == Action.DENY:
        update(request, approved_at=None)
    elif request.status == Status.PENDING or not has_its_approvals(request):
        _wait_for_reviewers(request, rule)
    elif request.approved_at and request.deadline:
        update(request, deadline=min(request.deadline, request.approved_at + request.use_within))
    terms = {name: getattr(request, name) for name in TERMS}
    log_step(request, "tightened", WATCHBILL, **terms, **logged_limits(request), reason=_why(rule))
    if rule.action == Action.DENY:
        deny_by_policy(request)
    elif request.status == Status.PENDING:
        alert(request, "Approval needed", f"{_why(rule)} It is waiting for {needs_in_words(request)}.")


def _wait_for_reviewers(request: ApprovalRequest, rule: Rule) -> None:
    """Put the request back to pending. Votes that were given still count."""
    expires_at = request.now + rule.expires_in
    if request.status == Status.PENDING:
        expires_at = min(expires_at, request.expires_at)
    update(request, status=Status.PENDING, approved_at=None, expires_at=expires_at, deadline=expires_at)
    deliveries_of(request).delete()


def _why(rule: Rule) -> str:
    if rule.limit:
        return f"This call would now go over the limit of the rule “{rule.name}”."
    if rule.name:
        return f"New information about this call puts it under the rule “{rule.name}”."
    return "With new information about it, this call matches no rule."
