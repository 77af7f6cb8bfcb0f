"""Who may decide a request."""

from collections.abc import Collection, Mapping

from approvals.calls import sessions_of
from approvals.models import ApprovalRequest, Decision, Kind
from approvals.policy.reading import read_policy
from sessions.access.models import Membership, Project, Role
from sessions.audit.redaction import Redactor
from sessions.formats import exact_json
from sessions.formats.lenient import identifier, mapping
from sessions.tree.models import Session


def reviewers_in(project: Project, groups: Collection[str]) -> list[Membership]:
    members = project.memberships.filter(**({"groups__name__in": groups} if groups else {})).distinct()
    return [member for member in members if member.has(Role.REVIEWER)]


def groups_for(request: ApprovalRequest) -> list[str]:
    """Empty if any reviewer will do."""
    return [*request.reviewers, *(request.escalate_to if request.escalated and request.reviewers else ())]


def requesters(request: ApprovalRequest, sessions: Mapping[str, Session] | None = None) -> list[str]:
    """On whose behalf it was asked, by the application's word and by the session's, which can arrive later."""
    names = [request.requested_by]
    if request.policy and (policy := read_policy(request.policy.source)).requester_key:
        session = (sessions or sessions_of(request.project, [request])).get(request.session_id)
        for metadata in (exact_json.loads(request.metadata_json), session and session.state.get("metadata")):
            names.append(identifier(policy.requester_in(mapping(metadata)).strip()))
    return list(dict.fromkeys(filter(None, names)))


def objection_to_deciding(request: ApprovalRequest, member: Membership) -> str:
    """Why this person may not deny or edit this request, or nothing if they may."""
    if member.project_id != request.project_id or not member.has(Role.REVIEWER):
        return "Only a reviewer can decide."
    if (groups := groups_for(request)) and not member.groups.filter(name__in=groups).exists():
        return f"Only a reviewer in {' or '.join(groups)} can decide this."
    return ""


def objection_to_approving(request: ApprovalRequest, member: Membership) -> str:
    if objection := objection_to_deciding(request, member):
        return objection
    if request.kind == Kind.SIGN_IN:
        return "Watchbill never takes credentials, so a sign-in can only be cancelled here."
    if _names_of(member, request.project) & set(map(str.casefold, requesters(request))):
        return "This was asked on your behalf, so someone else must approve it."
    if request.edits.filter(member=member).exists():
        return "You edited the arguments, so someone else must approve them."
    return ""


def _names_of(member: Membership, project: Project) -> set[str]:
    """A project's own patterns can mask the requester's name, and equal texts have equal marks."""
    names = [spelling for name in (member.user.username, member.user.email) for spelling in (name, name.casefold())]
    return {each.casefold() for each in (*names, *Redactor(project).mask(names))}


def standing_votes(request: ApprovalRequest) -> list[Decision]:
    """An approval counts only for as long as its reviewer could still give it."""
    votes = request.decisions.filter(approve=True, revision=request.revision).select_related("member__user")
    return [vote for vote in votes if not objection_to_approving(request, vote.member)]
