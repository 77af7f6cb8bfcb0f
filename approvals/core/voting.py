"""What a reviewer does to a pending request: approve, deny or edit."""

from collections.abc import Callable
from typing import Any, NamedTuple

from approvals.core.arguments import changes_more_than, columns_for, real_arguments, with_secrets_of
from approvals.core.call_facts import request_facts
from approvals.core.limits import exceeded_in, usages_of
from approvals.core.policy_versions import policy_in
from approvals.core.requesters import why_requester_unknown
from approvals.core.reviewers import has_its_approvals, objection_to_approving, objection_to_deciding, standing_votes
from approvals.core.tightening import reassess, recount, stricter_ruling
from approvals.core.transitions import change_status, locked, log_step, status_in_words, update
from approvals.models import ApprovalRequest, Kind, Status
from approvals.policy.rulings import ruling_for
from sessions.access.models import Membership
from sessions.domain import exact_json
from sessions.domain.lenient import printable
from sessions.domain.times import to_micros
from sessions.infrastructure.errors import Conflict, Forbidden, Refused
from sessions.ingest.redaction import Redactor


class ExternalVote(NamedTuple):
    """Where a vote was cast, if not in Watchbill itself."""

    place: str
    account: str
    objection: Callable[[ApprovalRequest], str]
    """Why it cannot be cast there. This is asked under the request's lock."""


def decide(
    request: ApprovalRequest,
    *,
    by: Membership,
    approve: bool,
    reason: str = "",
    revision: int | None = None,
    via: ExternalVote | None = None,
) -> None:
    """Cast a reviewer's vote.

    `revision` is the one that the reviewer saw. Leaving it out approves only arguments that were never edited.
    """
    with locked(request, reassess):
        if objection := (objection_to_approving if approve else objection_to_deciding)(request, by):
            raise Forbidden(objection)
        require_unchanged(request, (0 if approve else request.revision) if revision is None else revision)
        if via and (objection := via.objection(request)):
            raise Forbidden(objection)
        if request.decisions.filter(member=by, revision=request.revision).exists():
            raise Conflict("You have already approved this. It is waiting for someone else.")
        if not (approve or (reason := reason.strip())):
            raise Refused("Give a reason for the denial. The agent is told it.")
        reason = Redactor(request.project).mask(reason)
        vote: dict[str, Any] = {"revision": request.revision, "reason": printable(reason)}
        vote["voted_at"] = to_micros(request.decisions.create(member=by, approve=approve, at=request.now, **vote).at)
        vote |= {"via": via.place, "account": via.account} if via else {}
        if not approve:
            change_status(request, Status.DENIED, by.actor, refusal=f"A reviewer denied this call: {reason}", **vote)
        elif has_its_approvals(request):
            approvers = [each.member.actor for each in standing_votes(request)]
            change_status(request, Status.APPROVED, by.actor, approvers=approvers, **vote)
        else:
            log_step(request, "voted", by.actor, **vote)


def edit(request: ApprovalRequest, arguments: Any, *, by: Membership, revision: int) -> None:
    """Replace a pending request's arguments. Earlier votes no longer count, and the editor cannot approve."""
    with locked(request, reassess):
        if objection := objection_to_deciding(request, by):
            raise Forbidden(objection)
        require_unchanged(request, revision)
        if objection := objection_to_editing(request):
            raise Refused(objection)
        if isinstance(request.arguments, dict) and not isinstance(arguments, dict):
            raise Refused("The arguments must stay a JSON object.")
        arguments = with_secrets_of(request, arguments)
        if exact_json.canonical(arguments) == exact_json.canonical(real_arguments(request)):
            raise Refused("Those are the arguments that it has already.")
        if changes_more_than(request.editable, real_arguments(request), arguments):
            raise Refused(f"Only {', '.join(request.editable or ())} can be edited. Leave the rest as it was.")
        _require_no_stricter_rule(request, arguments)
        _apply_requester_rule(request, arguments)
        request.edits.create(member=by, replaced_json=request.arguments_json)
        update(request, **columns_for(request, arguments, request.revision + 1))
        recount(request)
        log_step(request, "edited", by.actor, arguments=arguments, revision=request.revision)


def objection_to_editing(request: ApprovalRequest) -> str:
    if request.kind != Kind.FUNCTION:
        return "OpenAI runs this call itself, so its arguments cannot be edited."
    return "" if request.can_be_edited else "This call can only run as it was made, so its arguments cannot be edited."


def reveal(request: ApprovalRequest, *, by: Membership) -> Any:
    """Log that a reviewer saw the unmasked arguments, and return them.

    Otherwise something could be smuggled past a reviewer inside what only looks like a secret.
    """
    with locked(request):
        if objection := objection_to_deciding(request, by):
            raise Forbidden(objection)
        if not request.sealed_arguments:
            raise Conflict("Nothing is hidden in this request, or it has settled and its secrets are gone.")
        log_step(request, "revealed", by.actor, revision=request.revision)
        return real_arguments(request)


def require_unchanged(request: ApprovalRequest, revision: int) -> None:
    if request.status != Status.PENDING:
        raise Conflict(f"It is too late: this request is {status_in_words(request)}. {request.refusal}".strip())
    if revision != request.revision:
        raise Conflict(f"The arguments were edited, so that did not count. Read revision {request.revision} first.")


def _require_no_stricter_rule(request: ApprovalRequest, arguments: Any) -> None:
    """Refuse an edit that a stricter rule covers.

    Otherwise a small refund could be edited into a large one, and pass with a small one's approvals.
    """
    if ruling := stricter_ruling(request, request_facts(request, arguments)):
        held = request.rule_names
        name = next((rule.name for rule in (ruling.rule, *ruling.further) if rule.name not in held), request.rule)
        raise Refused(f"Those arguments fall under the stricter rule “{name}”. Deny this and say what to ask for.")


def _apply_requester_rule(request: ApprovalRequest, arguments: Any) -> None:
    policy, facts = policy_in(request.policy), request_facts(request, arguments)
    if rule := ruling_for(policy, facts, exceeded=exceeded_in(usages_of(request, policy, facts))).requester_rule:
        if unmet := why_requester_unknown(request, rule):
            raise Refused(f"Those arguments would be denied. {unmet}")
        update(request, requester_rule=request.requester_rule or rule)
