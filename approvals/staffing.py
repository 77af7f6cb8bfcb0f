"""Whether there are enough reviewers for the policy and for the requests that are open."""

from collections.abc import Collection, Iterator
from copy import copy
from itertools import islice

from django.utils import timezone

from approvals.models import UNRELEASED, ApprovalRequest, Kind, Status
from approvals.policy.rules import Action
from approvals.policy.versions import current_version, policy_in
from approvals.reviewers import groups_for, objection_to_approving, reviewers_in
from sessions.access.models import Project
from sessions.access.reliance import Need


def needs_of(project: Project) -> Iterator[Need]:
    for rule in policy_in(current_version(project)).rules:
        if rule.action == Action.REVIEW:
            yield from _needs(rule.approvals, rule.reviewers, rule.escalate_to, rule=rule.name)
    # An approved request is still open, because its votes are counted again when it is claimed.
    requests = project.approval_requests.filter(status__in=UNRELEASED, deadline__gt=timezone.now())
    for request in requests.only("project", "approvals_needed", "reviewers", "escalate_to", "escalated"):
        yield from _needs(request.approvals_needed, groups_for(request), request.escalate_to, request=request.id)


def _needs(count: int, groups: Collection[str], escalate_to: Collection[str], **whose: str) -> Iterator[Need]:
    yield Need(count, frozenset(groups), **whose)
    if not set(escalate_to) <= set(groups):
        yield Need(1, frozenset(escalate_to), **whose)


def why_stranded(request: ApprovalRequest) -> str:
    """Nothing, unless it is pending and cannot get its approvals from those who may give them."""
    if request.status != Status.PENDING or request.kind == Kind.SIGN_IN:
        return ""
    if (able := _able_to_approve(request)) >= request.approvals_needed:
        return ""
    (escalated := copy(request)).escalated = True
    relieved = request.escalates_at and _able_to_approve(escalated) >= request.approvals_needed
    return f"{'Too few people' if able else 'Nobody'} can approve this{' until it escalates' if relieved else ''}."


def _able_to_approve(request: ApprovalRequest) -> int:
    """Counting stops at the quorum, since each person takes several queries."""
    reviewers = reviewers_in(request.project, groups_for(request))
    able = (member for member in reviewers if not objection_to_approving(request, member))
    return len(list(islice(able, request.approvals_needed)))
