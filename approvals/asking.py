"""Opening a request, and withdrawing one that no longer needs an answer."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from approvals.arguments import columns_for, masked_digest
from approvals.calls import call_in, digest_of, required_actions
from approvals.freezes import freeze_on
from approvals.models import RELEASED, UNRELEASED, ApprovalRequest, Kind, PolicyVersion, Status
from approvals.policy.rules import ONE_APPROVAL, Action, Call, Rule
from approvals.policy.versions import current_version, policy_in
from approvals.transitions import alert, current, log, move, update, withdraw
from sessions.access.models import Project
from sessions.audit.log import WATCHBILL
from sessions.audit.redaction import Redactor
from sessions.capture.settling import ENDED
from sessions.errors import Conflict
from sessions.formats import exact_json
from sessions.formats.lenient import identifier, label, printable
from sessions.ingest import lock_session
from sessions.joining import lock_joins
from sessions.tree.models import Runtime, Session

_RESPONSES_IDS = ("resp_", "conv_")
SIGN_IN_LASTS = timedelta(minutes=5)


@transaction.atomic
def ask(
    project: Project, session_id: str, call_id: str, asked: Call, *, by: str, requested_by: str = "", reason: str = ""
) -> tuple[ApprovalRequest, bool]:
    """Return the call's request, and whether this opened it."""
    if by_call_alone := session_id.startswith(_RESPONSES_IDS):
        lock_joins(project)
    # Responses sessions can turn out to be one, so there a call is known by its id alone.
    same_call = project.approval_requests.filter(call_id=call_id)
    of_responses = same_call.filter(Q() if by_call_alone else Q(session_id__regex="^(resp|conv)_"))
    session_id = lock_session(project, of_responses.values_list("session_id", flat=True).first() or session_id)
    session, mask = project.sessions.filter(key=session_id).first(), Redactor(project).mask
    if session and session.erased_at:
        raise Conflict("This session has been erased.")
    said: dict[str, Any] = {
        "asker": by,
        "requested_by": identifier(mask(requested_by)),
        "reason": printable(mask(reason)),
    }
    if known := project.approval_requests.filter(session_id=session_id, call_id=call_id).first():
        if known.digest != digest_of(asked.tool, asked.arguments):
            raise Conflict("This call was already asked about, with another tool or other arguments.")
        if not known.asker:
            update(known, **said | {"reason": said["reason"] or known.reason})
            log(known, "joined", by, requested_by=requested_by, reason=reason)
        return current(known), False
    version, shown = current_version(project), masked_digest(asked.tool, mask(asked.arguments))
    call = call_in(session, asked.tool, asked.arguments, asked.agent, asked.metadata)
    request = ApprovalRequest(project=project, session_id=session_id, call_id=call_id, **said)
    for action in required_actions(session and session.state.get("required_actions")):
        if action.id == call_id and masked_digest(action.tool, action.arguments) == shown:
            request.listed, request.turn_id = True, action.turn_id
    dead = why_dead(session, request) if session else ""
    open_request(request, call, policy_in(version).rule_for(call), version, dead=dead)
    return request, True


def open_request(
    request: ApprovalRequest, call: Call, rule: Rule | None, version: PolicyVersion | None, *, dead: str = ""
) -> None:
    """The caller holds the session's lock."""
    rule, now = rule or ONE_APPROVAL, timezone.now()
    if rule.action == Action.ALLOW and freeze_on(request.project, call.tool, call.agent):
        rule = replace(rule, action=Action.REVIEW)
    vars(request).update(columns_for(request, call.arguments, revision=0), tool=call.tool)
    request.digest = digest_of(call.tool, call.arguments)
    request.masked_digest = masked_digest(call.tool, request.arguments)
    request.agent, request.metadata_json = (
        label(Redactor(request.project).mask(call.agent)),
        exact_json.dumps(Redactor(request.project).mask(call.metadata)),
    )
    request.policy, request.rule = version, rule.name
    request.approvals_needed = rule.approvals if rule.action == Action.REVIEW else 0
    request.reviewers, request.escalate_to = list(rule.reviewers), list(rule.escalate_to)
    request.use_within, request.report_within = rule.use_within, rule.report_within
    request.created_at, request.escalates_at = now, now + rule.escalate_after if rule.escalate_after else None
    to_decide = min(rule.expires_in, SIGN_IN_LASTS) if request.kind == Kind.SIGN_IN else rule.expires_in
    request.expires_at = request.deadline = now + to_decide
    request.save(force_insert=True)

    logged = ("kind", "digest", "requested_by", "reason", "rule", "approvals_needed", "reviewers")
    details = {name: getattr(request, name) for name in logged} | {"arguments": call.arguments}
    log(request, "requested", request.asker or WATCHBILL, policy=version and version.number, **details)
    if dead:
        withdraw(request, dead)
    elif rule.action == Action.ALLOW:
        move(request, Status.APPROVED, WATCHBILL, reason=f"Allowed by the rule “{rule.name}”.")
    elif rule.action == Action.DENY:
        reason = f"The rule “{rule.name}” forbids this call."
        move(request, Status.DENIED, WATCHBILL, refusal=reason, reason=reason)
    else:
        reviewers = f" from {' or '.join(rule.reviewers)}" if rule.reviewers else ""
        needs = f"{rule.approvals} approval{'s' * (rule.approvals > 1)}{reviewers}"
        alert(request, "Approval needed", f"{request.agent or 'An agent'} is waiting for {needs}.")


def why_dead(session: Session, request: ApprovalRequest) -> str:
    """Why nothing is waiting for this request's answer any more, or nothing if something may be."""
    items = list(session.items.filter(call_id=request.call_id).values_list("kind", "turn__key"))
    turn_ids = {request.turn_id, *(turn_id for _, turn_id in items)}
    if any(kind == "result" for kind, _ in items) and session.runtime != Runtime.AGENTS_SDK:
        return "Someone else answered the call."
    if session.runtime == Runtime.RESPONSES:
        # A response ends as soon as it has made its call, which stays open until another follows.
        return "A later response followed it." if session.turns.filter(follows__in=turn_ids - {""}).exists() else ""
    if session.runtime == Runtime.AGENTS_SDK:
        return ""  # A run ends at its interruptions, and is resumed.
    if session.turns.filter(key__in=turn_ids, status__in=ENDED).exists():
        return "Its turn ended."
    if session.status in ("failed", "expired"):
        return f"Its session {session.status}."
    waiting_for = {action.id for action in required_actions(session.state.get("required_actions"))}
    return "OpenAI is no longer waiting for an answer." if request.listed and request.call_id not in waiting_for else ""


def move_requests(project: Project, old_key: str, new_key: str) -> None:
    """When one session is joined to another. A call that was asked about in both is released once at most."""
    requests = project.approval_requests
    taken = requests.filter(session_id=new_key).values("call_id")
    requests.filter(session_id=old_key).exclude(call_id__in=taken).update(session_id=new_key)
    # One that was released stays under the id that it had, if the session already has a request for its call.
    old_keys = project.aliases.filter(session_key=new_key).values("key")
    released = requests.filter(session_id__in=old_keys, status__in=RELEASED).values("call_id")
    surplus = Q(session_id=old_key) | Q(session_id=new_key, call_id__in=released)
    for repeated in requests.filter(surplus, status__in=UNRELEASED):
        withdraw(repeated, "The same call was asked about under another of the session's ids.")
