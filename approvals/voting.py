"""What a reviewer does to a pending request: approve, deny or edit."""

from typing import Any

from django.utils import timezone

from approvals.arguments import columns_for, real_arguments, with_secrets_of
from approvals.calls import requested_call
from approvals.models import ApprovalRequest, Kind, Status
from approvals.policy.rules import Action
from approvals.policy.versions import policy_in
from approvals.reviewers import objection_to_approving, objection_to_deciding, standing_votes
from approvals.transitions import locked, log, move, said, update
from sessions.access.models import Membership
from sessions.audit.redaction import Redactor
from sessions.errors import Conflict, Forbidden, Refused
from sessions.formats import exact_json
from sessions.formats.lenient import printable
from sessions.formats.times import to_micros


def decide(
    request: ApprovalRequest, *, by: Membership, approve: bool, reason: str = "", revision: int | None = None
) -> None:
    """`revision` is the one that the reviewer saw. Leaving it out approves only arguments that were never edited."""
    with locked(request):
        if objection := (objection_to_approving if approve else objection_to_deciding)(request, by):
            raise Forbidden(objection)
        _require_unchanged(request, (0 if approve else request.revision) if revision is None else revision)
        if request.decisions.filter(member=by, revision=request.revision).exists():
            raise Conflict("You have already approved this. It is waiting for someone else.")
        if not (approve or (reason := reason.strip())):
            raise Refused("Give a reason for the denial. The agent is told it.")
        reason = Redactor(request.project).mask(reason)
        vote: dict[str, Any] = {"revision": request.revision, "reason": printable(reason)}
        vote["voted_at"] = to_micros(request.decisions.create(member=by, approve=approve, at=timezone.now(), **vote).at)
        if not approve:
            move(request, Status.DENIED, by.actor, refusal=f"A reviewer denied this call: {reason}", **vote)
        elif len(votes := standing_votes(request)) >= request.approvals_needed:
            move(request, Status.APPROVED, by.actor, approvers=[each.member.actor for each in votes], **vote)
        else:
            log(request, "voted", by.actor, **vote)


def edit(request: ApprovalRequest, arguments: Any, *, by: Membership, revision: int) -> None:
    """Earlier votes no longer count, and the editor cannot approve."""
    with locked(request):
        if objection := objection_to_deciding(request, by):
            raise Forbidden(objection)
        _require_unchanged(request, revision)
        if request.kind != Kind.FUNCTION:
            raise Refused("OpenAI runs this call itself, so its arguments cannot be edited.")
        if isinstance(request.arguments, dict) and not isinstance(arguments, dict):
            raise Refused("The arguments must stay a JSON object.")
        arguments = with_secrets_of(request, arguments)
        if exact_json.canonical(arguments) == exact_json.canonical(real_arguments(request)):
            raise Refused("Those are the arguments that it has already.")
        _require_no_stricter_rule(request, arguments)
        request.edits.create(member=by, replaced_json=request.arguments_json)
        update(request, **columns_for(request, arguments, request.revision + 1))
        log(request, "edited", by.actor, arguments=arguments, revision=request.revision)


def reveal(request: ApprovalRequest, *, by: Membership) -> Any:
    """So that nothing can be smuggled past a reviewer inside what only looks like a secret."""
    with locked(request):
        if objection := objection_to_deciding(request, by):
            raise Forbidden(objection)
        if not request.sealed_arguments:
            raise Conflict("Nothing is hidden in this request, or it has settled and its secrets are gone.")
        log(request, "revealed", by.actor, revision=request.revision)
        return real_arguments(request)


def _require_unchanged(request: ApprovalRequest, revision: int) -> None:
    if request.status != Status.PENDING:
        raise Conflict(f"It is too late: this request is {said(request)}. {request.refusal}".strip())
    if revision != request.revision:
        raise Conflict(f"The arguments were edited, so that did not count. Read revision {request.revision} first.")


def _require_no_stricter_rule(request: ApprovalRequest, arguments: Any) -> None:
    """Otherwise a small refund could be edited into a large one, and pass with a small one's approvals."""
    session = request.project.sessions.filter(key=request.session_id).first()
    rule = policy_in(request.policy).rule_for(requested_call(session, request, arguments))
    if rule is None or rule.action == Action.ALLOW or rule.name == request.rule:
        return
    same_people = not rule.reviewers or (
        set() < set(request.reviewers) <= set(rule.reviewers)
        and set(request.escalate_to) <= {*rule.reviewers, *rule.escalate_to}
    )
    if rule.action == Action.DENY or rule.approvals > request.approvals_needed or not same_people:
        raise Refused(f"Those arguments fall under the stricter rule “{rule.name}”. Deny this and say what to ask for.")
