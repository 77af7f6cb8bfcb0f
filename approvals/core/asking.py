"""Open a request for a call, or add an asker to the request that it has."""

from dataclasses import replace
from datetime import timedelta
from itertools import chain
from typing import Any

from django.db import transaction
from django.utils import timezone

from approvals.core.arguments import (
    as_object,
    changes_more_than,
    columns_for,
    is_request_for,
    masked_digest,
    sealed_text_of,
)
from approvals.core.call_facts import with_other_sources
from approvals.core.calls import digest_of
from approvals.core.dead_calls import why_dead_anywhere, withdraw_if_dead
from approvals.core.freezes import freeze_on
from approvals.core.limits import LimitUsage, exceeded_in, limits_column, logged_limits, save_tallies, usages_of
from approvals.core.notifying import alert
from approvals.core.policy_versions import current_version, policy_in
from approvals.core.requesters import requester_refusal
from approvals.core.reviewers import needs_in_words
from approvals.core.same_call import RELEASED_ELSEWHERE, sessions_with_call, was_released
from approvals.core.tallies import lock_totals
from approvals.core.tightening import TERMS, reassess, terms_of
from approvals.core.transitions import apply_deadlines, change_status, deny_by_policy, log_step, update, withdraw
from approvals.models import RELEASED, UNRELEASED, ApprovalRequest, Kind, PolicyVersion, Showing, Status
from approvals.policy.facts import CallFacts, same_tool
from approvals.policy.rules import ONLY_COUNTED, Action, Call
from approvals.policy.rulings import Ruling, ruling_for
from sessions.access.models import Project
from sessions.domain import exact_json
from sessions.domain.call_ids import is_provider_call_id
from sessions.domain.facts import RequiredAction
from sessions.domain.lenient import identifier, label, printable
from sessions.infrastructure import sql
from sessions.infrastructure.errors import Conflict
from sessions.ingest.joining import UNNAMED, lock_joins
from sessions.ingest.redaction import Redactor
from sessions.log.segments import WATCHBILL
from sessions.projections.aliases import is_erased, joined_on_content, own_key
from sessions.projections.locking import lock_session
from sessions.projections.models import Session

SIGN_IN_LIFETIME = timedelta(minutes=5)
MAX_ASKERS = 10
"""Who each say something different of one call. Every combination of what they say is evaluated."""
MAX_WAITING_SESSIONS = 100
"""How many are searched for a call when it is asked about. Any other is matched when it is next captured."""


@transaction.atomic
def ask(
    project: Project,
    session_id: str,
    call_id: str,
    asked: Call,
    *,
    by: str,
    requested_by: str = "",
    reason: str = "",
    gateway_turn: str | None = None,
    turn_id: str = "",
    editable: list[str] | None = None,
    expires_in: timedelta | None = None,
    only_if_matched: bool = False,
) -> tuple[ApprovalRequest, bool]:
    """Return the call's request, and whether this opened it.

    The gateway names the turn in which it would show the call. If that is a response, its id is `session_id` too.
    Any other asker may give the turn that waits, the only arguments that it can replace, and how long it will wait.
    With `only_if_matched`, the asker would have run a call that matches no rule, so a limit only counts it.
    """
    by_gateway, holds_totals = gateway_turn is not None, lock_totals(project)
    if session_id.startswith((*UNNAMED, "conv_")):
        lock_joins(project)  # Or the id could become another session's alias while we make it a session of its own.
    home = lock_session(project, _session_that_holds(project, session_id, call_id))
    session, mask = project.sessions.filter(key=home).first(), Redactor(project).mask
    if (session and session.erased_at) or is_erased(project, session_id):
        raise Conflict("This session has been erased.")
    said: dict[str, Any] = {
        "asker": by,
        "requested_by": identifier(mask(requested_by)),
        "reason": printable(mask(reason)),
        "sealed_text": sealed_text_of(asked.arguments),
    }
    call = replace(asked, arguments=as_object(asked.arguments))
    is_response = gateway_turn == session_id or session_id.startswith(("resp_", "chatcmpl-"))
    response_id = session_id if is_response and not is_provider_call_id(call_id) else ""
    namesakes = ApprovalRequest.objects.filter(project=project, session_id=home, call_id=call_id)
    if response_id and (by_gateway or joined_on_content(project.pk, home)):
        namesakes = namesakes.filter(response_id=response_id)
    oldest_first = namesakes.oldest_first()
    if known := next((each for each in reversed(oldest_first) if each.showing), next(iter(oldest_first), None)):
        digests = {digest_of(known.tool, arguments) for arguments in (call.arguments, asked.arguments)}
        was_shown = bool(known.showing) and known.status in RELEASED
        is_as_shown = was_shown and mask(call.arguments) == known.arguments
        if not (known.digest in digests or is_as_shown) or not same_tool(call.tool, known.tool):
            raise Conflict("This call was already asked about, with another tool or other arguments.")
        if by_gateway and not known.showing and known.status in UNRELEASED:
            update(known, showing=Showing.BY_GATEWAY, turn_id=gateway_turn)
        elif was_shown and not by_gateway and known.showing == Showing.BY_GATEWAY:
            update(known, showing=Showing.OFFERED)
        if not apply_deadlines(known).asker:
            kept_text = said["sealed_text"] if known.deadline else ""
            kept = {"reason": said["reason"] or known.reason, "sealed_text": kept_text}
            update(known, **said | kept | {"requested_by": known.requested_by or said["requested_by"]})
            log_step(known, "joined", by, requested_by=requested_by, reason=reason)
        _limit_edits(known, editable)
        known.holds_totals = holds_totals
        _add_asker(known, own_key(project, session_id), call, said["requested_by"])
        known.holds_totals = False
        withdraw_if_dead(known)
        return known, False
    request = ApprovalRequest(project=project, session_id=home, call_id=call_id, tool=call.tool, **said)
    request.response_id, request.turn_id, request.editable = response_id, turn_id, editable
    request.masked_digest = masked_digest(call.tool, mask(call.arguments))
    vars(request).update({} if gateway_turn == session_id else _find_listing(request))
    vars(request).update({"showing": Showing.BY_GATEWAY, "turn_id": gateway_turn} if by_gateway else {})
    # `lock_totals` read the policy too, but a stricter one can have been saved while we waited for the locks.
    facts, version = with_other_sources(CallFacts.of(call), request), current_version(project)
    request.holds_totals = holds_totals
    ruling, usages = judge(request, facts, version, only_if_matched=only_if_matched)
    if expires_in:
        ruling = replace(ruling, rule=replace(ruling.rule, expires_in=min(ruling.rule.expires_in, expires_in)))
    open_request(request, facts, ruling, version, usages, dead=why_dead_anywhere(request))
    request.holds_totals = False
    return request, True


def judge(
    request: ApprovalRequest, facts: CallFacts, version: PolicyVersion | None, *, only_if_matched: bool
) -> tuple[Ruling, list[LimitUsage]]:
    """Return the ruling and the limits' usage for a request that is about to be opened."""
    usages = usages_of(request, policy := policy_in(version), facts)
    ruling = ruling_for(policy, facts, exceeded=exceeded_in(usages))
    if only_if_matched and not ruling.matched and (usages or ruling.requester_rule):
        ruling = Ruling(ONLY_COUNTED, requester_rule=ruling.requester_rule)
    return ruling, usages


def _limit_edits(request: ApprovalRequest, editable: list[str] | None) -> None:
    """Narrow which arguments can be edited.

    Any of its askers may be the one that runs it, so an edit must suit them all.
    """
    if editable is None or request.status not in UNRELEASED:
        return
    if changes_more_than(editable, request.asked_arguments, request.arguments):
        raise Conflict("A reviewer has already edited arguments of this call that cannot be replaced.")
    update(request, editable=[name for name in editable if request.editable is None or name in request.editable])


def _find_listing(request: ApprovalRequest) -> dict[str, Any]:
    """Return `listing_columns` for a session that waits for the call, if any does.

    A call can be listed before its item is captured, and then nothing indexes it.
    """
    waiting = request.project.sessions.filter(status="requires_action").order_by("-last_seen_at")
    others = waiting[:MAX_WAITING_SESSIONS] if is_provider_call_id(request.call_id) else ()
    for session in chain(sessions_with_call(request), others):
        for action in session.facts.required_actions or ():
            if action.id == request.call_id and is_request_for(request, action.tool, action.arguments):
                return listing_columns(request, session, action)
    return {}


def listing_columns(request: ApprovalRequest, session: Session, action: RequiredAction) -> dict[str, Any]:
    """Return the columns that say where OpenAI is waiting for the request's answer."""
    elsewhere = session.key if session.key != request.session_id else ""
    return {"listed": True, "listed_in": elsewhere, "turn_id": action.turn_id}


def _session_that_holds(project: Project, session_id: str, call_id: str) -> str:
    """Return the session of the call's request, or the asker's if it has none. No other asker opens one meanwhile."""
    if not is_provider_call_id(call_id):
        return session_id
    sql.lock(f"call {project.pk} {call_id}")
    requests = ApprovalRequest.objects.filter(project=project, call_id=call_id)
    holders = [each.session_id for each in requests.oldest_first()]
    return holders[0] if holders and own_key(project, session_id) not in holders else session_id


def _add_asker(request: ApprovalRequest, session_id: str, call: Call, requested_by: str) -> None:
    """Record what a later asker says of the call, and judge it again. It counts like the first asker's word."""
    if request.status not in UNRELEASED:
        return
    mask, askers = Redactor(request.project).mask, request.askers
    asker = {"session_id": session_id, "tool": call.tool, "agent": label(mask(call.agent))}
    asker |= {"requested_by": requested_by, "metadata": mask(call.metadata)}
    if any(value not in (None, "", *(each[name] for each in askers)) for name, value in asker.items()):
        if len(askers) >= MAX_ASKERS:
            raise Conflict(f"This call has been described in {MAX_ASKERS} different ways, which is the limit.")
        update(request, later_askers_json=exact_json.dumps([*askers[1:], asker]))
    reassess(request, asked=call)


def open_request(
    request: ApprovalRequest,
    facts: CallFacts,
    ruling: Ruling,
    version: PolicyVersion | None,
    usages: list[LimitUsage],
    *,
    dead: str = "",
) -> None:
    """Save a new request, and settle it at once if it needs no reviewer. The caller holds the session's lock."""
    rule, now, mask = ruling.rule, timezone.now(), Redactor(request.project).mask
    if rule.action == Action.ALLOW and freeze_on(request.project, facts):
        rule = replace(rule, action=Action.REVIEW)
    vars(request).update(columns_for(request, facts.arguments, revision=0) | terms_of(replace(ruling, rule=rule)))
    request.digest = digest_of(request.tool, facts.arguments)
    request.masked_digest = masked_digest(request.tool, request.arguments)
    request.agent = label(mask(next(iter(facts.agents), None)))
    request.metadata_json = exact_json.dumps(mask(next(iter(facts.metadata), None)))
    request.policy, request.use_within, request.report_within = version, rule.use_within, rule.report_within
    request.created_at, request.escalates_at = now, now + rule.escalate_after if rule.escalate_after else None
    to_decide = min(rule.expires_in, SIGN_IN_LIFETIME) if request.kind == Kind.SIGN_IN else rule.expires_in
    request.expires_at = request.deadline = now + to_decide
    request.fully_evaluated, request.requester_rule = True, ruling.requester_rule
    request.limits_json = limits_column(request, usages)
    request.save(force_insert=True)
    save_tallies(request, usages)

    logged = ("kind", "digest", "requested_by", "reason", *TERMS)
    details = {name: getattr(request, name) for name in logged} | {"arguments": facts.arguments}
    details |= logged_limits(request)
    log_step(request, "requested", request.asker or WATCHBILL, policy=version and version.number, **details)
    if dead or was_released(request):
        withdraw(request, dead or RELEASED_ELSEWHERE)
    elif rule.action != Action.DENY and (refusal := requester_refusal(request)):
        deny_by_policy(request, refusal)
    elif rule.action == Action.ALLOW:
        why = f"Allowed by the rule “{rule.name}”." if rule.name else "No rule or limit holds it back."
        change_status(request, Status.APPROVED, WATCHBILL, reason=why)
    elif rule.action == Action.DENY:
        deny_by_policy(request)
    else:
        alert(request, "Approval needed", f"{request.agent or 'An agent'} is waiting for {needs_in_words(request)}.")
