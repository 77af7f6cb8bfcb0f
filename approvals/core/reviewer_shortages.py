"""Whether there are enough reviewers for the policy and for the requests that are open."""

from collections.abc import Collection, Iterator
from copy import copy
from itertools import islice

from django.utils import timezone

from approvals.core.policy_versions import current_version, policy_in
from approvals.core.reviewers import Quorum, groups_for, objection_to_approving, quorums_of, reviewers_in
from approvals.core.tightening import TERMS
from approvals.models import UNRELEASED, ApprovalRequest, Kind, Status
from approvals.policy.rules import Action
from sessions.access.models import Project
from sessions.access.reviewer_needs import Need


def needs_of(project: Project) -> Iterator[Need]:
    for rule in policy_in(current_version(project)).rules:
        if rule.action == Action.REVIEW:
            yield from _needs([Quorum(rule.approvals, list(rule.reviewers))], rule.escalate_to, rule=rule.name)
    # An approved request is still open, because its votes are counted again when it is claimed.
    requests = project.approval_requests.filter(status__in=UNRELEASED, deadline__gt=timezone.now())
    for request in requests.only("project", "escalate_to", "escalated", *TERMS):
        yield from _needs(quorums_of(request), request.escalate_to, request=request.id)


def _needs(quorums: list[Quorum], escalate_to: Collection[str], **whose: str) -> Iterator[Need]:
    yield from (Need(quorum.approvals, frozenset(quorum.groups), **whose) for quorum in quorums)
    if not set(escalate_to) <= set(quorums[0].groups):
        yield Need(1, frozenset(escalate_to), **whose)


def why_unapprovable(request: ApprovalRequest) -> str:
    """Return why a pending request cannot get its approvals from those who may give them, or nothing."""
    if request.status != Status.PENDING or request.kind == Kind.SIGN_IN or _all_quorums_can_be_met(request):
        return ""
    (escalated := copy(request)).escalated = True
    until = " until it escalates" if request.escalates_at and _all_quorums_can_be_met(escalated) else ""
    anybody = _can_be_met(Quorum(1, groups_for(request)), request)
    return f"{'Too few people' if anybody else 'Nobody'} can approve this{until}."


def _all_quorums_can_be_met(request: ApprovalRequest) -> bool:
    return all(_can_be_met(quorum, request) for quorum in quorums_of(request))


def _can_be_met(quorum: Quorum, request: ApprovalRequest) -> bool:
    """Whether enough people may approve. Counting stops at the quorum, since each person takes several queries."""
    able = (each for each in reviewers_in(request.project, quorum.groups) if not objection_to_approving(request, each))
    return len(list(islice(able, quorum.approvals))) == quorum.approvals
