"""Who may decide a request."""

from collections.abc import Collection
from itertools import chain
from typing import NamedTuple

from approvals.core.requesters import asked_for_by, may_yet_be_named
from approvals.models import ApprovalRequest, Decision, Kind
from sessions.access import second_factor
from sessions.access.models import Membership, Project, Role


def reviewers_in(project: Project, groups: Collection[str]) -> list[Membership]:
    members = project.memberships.filter(**({"groups__name__in": groups} if groups else {})).distinct()
    return [member for member in members if member.has(Role.REVIEWER)]


class Quorum(NamedTuple):
    approvals: int
    groups: list[str]
    """Empty if any reviewer will do."""

    def __str__(self) -> str:
        return (
            f"{self.approvals} approval{'s' * (self.approvals != 1)} from {' or '.join(self.groups) or 'any reviewer'}"
        )


def quorums_of(request: ApprovalRequest) -> list[Quorum]:
    groups = [*request.reviewers, *(request.escalate_to if request.escalated and request.reviewers else ())]
    further = (Quorum(each["approvals"], each["reviewers"]) for each in request.further_rules)
    return [Quorum(request.approvals_needed, groups), *further]


def needs_in_words(request: ApprovalRequest) -> str:
    return " and ".join(map(str, quorums_of(request)))


def groups_for(request: ApprovalRequest) -> list[str]:
    """Return the groups whose members can decide it. Empty if any reviewer can."""
    groups = [quorum.groups for quorum in quorums_of(request)]
    return list(dict.fromkeys(chain(*groups))) if all(groups) else []


def objection_to_deciding(request: ApprovalRequest, member: Membership) -> str:
    """Why this person may not deny or edit this request, or nothing if they may."""
    if member.project_id != request.project_id or not member.has(Role.REVIEWER):
        return "Only a reviewer can decide."
    if (groups := groups_for(request)) and not member.groups.filter(name__in=groups).exists():
        return f"Only a reviewer in {' or '.join(groups)} can decide this."
    if request.project.requires_second_factor and not second_factor.has_second_factor(member):
        return second_factor.NEEDED
    return ""


def objection_to_approving(request: ApprovalRequest, member: Membership) -> str:
    if objection := objection_to_deciding(request, member):
        return objection
    if request.kind == Kind.SIGN_IN:
        return "Watchbill never takes credentials, so a sign-in can only be cancelled here."
    if asked_for_by(request, member):
        return "This was asked on your behalf, so someone else must approve it."
    if request.edits.filter(member=member).exists():
        return "You edited the arguments, so someone else must approve them."
    if request.requester_rule and may_yet_be_named(request):
        return f"The rule “{request.requester_rule}” needs a known requester, and no application has named one yet."
    return ""


def standing_votes(request: ApprovalRequest) -> list[Decision]:
    """Return the approvals that count now. An approval counts only for as long as its reviewer could still give it."""
    votes = request.decisions.filter(approve=True, revision=request.revision).select_related("member__user")
    return [vote for vote in votes if not objection_to_approving(request, vote.member)]


def has_its_approvals(request: ApprovalRequest) -> bool:
    voters = [set(vote.member.groups.values_list("name", flat=True)) for vote in standing_votes(request)]
    return all(
        sum(not quorum.groups or not groups.isdisjoint(quorum.groups) for groups in voters) >= quorum.approvals
        for quorum in quorums_of(request)
    )
