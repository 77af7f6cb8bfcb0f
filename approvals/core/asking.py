"""Opening a request, and withdrawing one that no longer needs an answer."""

from dataclasses import replace
from datetime import timedelta
from itertools import chain
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from approvals.core.arguments import (
    as_object,
    changes_more_than,
    columns_for,
    is_request_for,
    masked_digest,
    sealed_text_of,
)
from approvals.core.call_facts import with_the_rest
from approvals.core.calls import digest_of
from approvals.core.freezes import freeze_on
from approvals.core.limits import Usage, exceeded_in, limits_column, logged_limits, tally, usages_of
from approvals.core.pairing import is_about, was_asked_as
from approvals.core.policy_versions import current_version, policy_in
from approvals.core.requesters import requester_refusal
from approvals.core.reviewers import needs_in_words
from approvals.core.same_call import RELEASED_ELSEWHERE, sessions_with_call, was_released
from approvals.core.tallies import lock_totals
from approvals.core.tightening import TERMS, reassess, terms_of
from approvals.core.transitions import alert, current, forbid, log, move, update, withdraw
from approvals.models import RELEASED, UNRELEASED, ApprovalRequest, Kind, PolicyVersion, Showing, Status
from approvals.policy.facts import CallFacts, same_tool
from approvals.policy.rules import ONLY_COUNTED, Action, Call
from approvals.policy.rulings import Ruling, ruling_for
from sessions.access.models import Project
from sessions.domain import exact_json
from sessions.domain.call_ids import is_provider_call_id, with_results
from sessions.domain.facts import ENDED, RequiredAction
from sessions.domain.lenient import identifier, label, printable
from sessions.domain.notes import ApprovalStep, NoteKind
from sessions.domain.rows import AGENTS_SDK, CODEX, MODEL_APIS
from sessions.infrastructure import sql
from sessions.infrastructure.errors import Conflict
from sessions.ingest.joining import UNNAMED, lock_joins
from sessions.ingest.redaction import Redactor
from sessions.log.segments import WATCHBILL
from sessions.projections.aliases import is_erased, joined_on_content, own_key
from sessions.projections.locking import lock_session
from sessions.projections.models import Item, Session

SIGN_IN_LASTS = timedelta(minutes=5)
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
    patience: timedelta | None = None,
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
        if not current(known).asker:
            kept_text = said["sealed_text"] if known.deadline else ""
            kept = {"reason": said["reason"] or known.reason, "sealed_text": kept_text}
            update(known, **said | kept | {"requested_by": known.requested_by or said["requested_by"]})
            log(known, "joined", by, requested_by=requested_by, reason=reason)
        _limit_edits(known, editable)
        known.holds_totals = holds_totals
        _hear(known, own_key(project, session_id), call, said["requested_by"])
        known.holds_totals = False
        withdraw_if_dead(known)
        return known, False
    request = ApprovalRequest(project=project, session_id=home, call_id=call_id, tool=call.tool, **said)
    request.response_id, request.turn_id, request.editable = response_id, turn_id, editable
    request.masked_digest = masked_digest(call.tool, mask(call.arguments))
    vars(request).update({} if gateway_turn == session_id else _find_listing(request))
    vars(request).update({"showing": Showing.BY_GATEWAY, "turn_id": gateway_turn} if by_gateway else {})
    # `lock_totals` read the policy too, but a stricter one can have been saved while we waited for the locks.
    facts, version = with_the_rest(CallFacts.of(call), request), current_version(project)
    request.holds_totals = holds_totals
    ruling, usages = judge(request, facts, version, only_if_matched=only_if_matched)
    if patience:
        ruling = replace(ruling, rule=replace(ruling.rule, expires_in=min(ruling.rule.expires_in, patience)))
    open_request(request, facts, ruling, version, usages, dead=why_dead_anywhere(request))
    request.holds_totals = False
    return request, True


def judge(
    request: ApprovalRequest, facts: CallFacts, version: PolicyVersion | None, *, only_if_matched: bool
) -> tuple[Ruling, list[Usage]]:
    """For a request that is about to be opened."""
    usages = usages_of(request, policy := policy_in(version), facts)
    ruling = ruling_for(policy, facts, exceeded=exceeded_in(usages))
    if only_if_matched and not ruling.matched and (usages or ruling.requester_rule):
        ruling = Ruling(ONLY_COUNTED, requester_rule=ruling.requester_rule)
    return ruling, usages


def _limit_edits(request: ApprovalRequest, editable: list[str] | None) -> None:
    """Any of its askers may be the one that runs it, so an edit must suit them all."""
    if editable is None or request.status not in UNRELEASED:
        return
    if changes_more_than(editable, request.asked_arguments, request.arguments):
        raise Conflict("A reviewer has already edited arguments of this call that cannot be replaced.")
    update(request, editable=[name for name in editable if request.editable is None or name in request.editable])


def _find_listing(request: ApprovalRequest) -> dict[str, Any]:
    """A call can be listed before its item is captured, and then nothing indexes it."""
    waiting = request.project.sessions.filter(status="requires_action").order_by("-last_seen_at")
    others = waiting[:MAX_WAITING_SESSIONS] if is_provider_call_id(request.call_id) else ()
    for session in chain(sessions_with_call(request), others):
        for action in session.facts.required_actions or ():
            if action.id == request.call_id and is_request_for(request, action.tool, action.arguments):
                return listing(request, session, action)
    return {}


def listing(request: ApprovalRequest, session: Session, action: RequiredAction) -> dict[str, Any]:
    """The columns that say where OpenAI is waiting for the request's answer."""
    elsewhere = session.key if session.key != request.session_id else ""
    return {"listed": True, "listed_in": elsewhere, "turn_id": action.turn_id}


def _session_that_holds(project: Project, session_id: str, call_id: str) -> str:
    """The session of the call's request, or the asker's if it has none. No other asker opens one meanwhile."""
    if not is_provider_call_id(call_id):
        return session_id
    sql.lock(f"call {project.pk} {call_id}")
    requests = ApprovalRequest.objects.filter(project=project, call_id=call_id)
    holders = [each.session_id for each in requests.oldest_first()]
    return holders[0] if holders and own_key(project, session_id) not in holders else session_id


def _hear(request: ApprovalRequest, session_id: str, call: Call, requested_by: str) -> None:
    """What a later asker says of the call counts like the first one's word."""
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
    usages: list[Usage],
    *,
    dead: str = "",
) -> None:
    """The caller holds the session's lock."""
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
    to_decide = min(rule.expires_in, SIGN_IN_LASTS) if request.kind == Kind.SIGN_IN else rule.expires_in
    request.expires_at = request.deadline = now + to_decide
    request.fully_evaluated, request.requester_rule = True, ruling.requester_rule
    request.limits_json = limits_column(request, usages)
    request.save(force_insert=True)
    tally(request, usages)

    logged = ("kind", "digest", "requested_by", "reason", *TERMS)
    details = {name: getattr(request, name) for name in logged} | {"arguments": facts.arguments}
    details |= logged_limits(request)
    log(request, "requested", request.asker or WATCHBILL, policy=version and version.number, **details)
    if dead or was_released(request):
        withdraw(request, dead or RELEASED_ELSEWHERE)
    elif rule.action != Action.DENY and (refusal := requester_refusal(request)):
        forbid(request, refusal)
    elif rule.action == Action.ALLOW:
        why = f"Allowed by the rule “{rule.name}”." if rule.name else "No rule or limit holds it back."
        move(request, Status.APPROVED, WATCHBILL, reason=why)
    elif rule.action == Action.DENY:
        forbid(request)
    else:
        alert(request, "Approval needed", f"{request.agent or 'An agent'} is waiting for {needs_in_words(request)}.")


def withdraw_if_dead(request: ApprovalRequest) -> None:
    """The caller holds the lock of the request's session."""
    if request.status in UNRELEASED and (reason := why_dead_anywhere(request)):
        withdraw(request, reason)


def why_dead_anywhere(request: ApprovalRequest) -> str:
    """An application can ask under a name of its own, while the call's fate is captured in another session."""
    return next(filter(None, (why_dead(session, request) for session in sessions_with_call(request))), "")


def why_dead(session: Session, request: ApprovalRequest) -> str:
    """Why nothing is waiting for this request's answer any more, or nothing if something may be."""
    items = own_items(session, request)
    turn_ids = {request.turn_id, *(item.turn.key for item in items if item.turn)}
    if any(item.kind == "result" for item in items) and session.runtime != AGENTS_SDK:
        return "Someone else answered the call."
    if session.runtime in MODEL_APIS:
        # A response ends as soon as it has made its call, which stays open until another follows, or if it is
        # async until it has an output.
        followed = session.turns.filter(follows__in=turn_ids - {""}).exists()
        return "A later response followed it." if followed and not any(item.call.is_async for item in items) else ""
    if session.runtime == AGENTS_SDK:
        return ""  # A run ends at its interruptions, and is resumed.
    ended = session.turns.filter(key__in=turn_ids, status__in=ENDED)
    # A response that the gateway recorded in a Codex thread has ended too, while its call is still held.
    if any(session.runtime != CODEX or not turn.facts.request for turn in ended):
        return "Its turn ended."
    if session.status in ("failed", "expired"):
        return f"Its session {session.status}."
    waiting_for = {action.id for action in session.facts.required_actions or ()}
    was_listed = request.listed and session.key == request.waiting_session_id
    return "OpenAI is no longer waiting for an answer." if was_listed and request.call_id not in waiting_for else ""


def own_items(session: Session, request: ApprovalRequest) -> list[Item]:
    """The request's call and its result. Responses can use an id again, and then they are the latest that it fits."""
    items = list(session.items.filter(call_id=request.call_id).select_related("turn").order_by(*Item.ORDER))
    calls = [item for item in items if item.kind != "result"]
    if session.runtime not in MODEL_APIS or is_provider_call_id(request.call_id) or not calls:
        return items
    own = [call for call in calls if is_about(request, call) and (not call.tool or was_asked_as(call, request))][-1:]
    return own + [result for call, result in with_results(items) if call in own]


def move_requests(project: Project, old_key: str, new_key: str) -> None:
    """When one session is joined to another. A call that was asked about in both is released once at most."""
    requests = project.approval_requests
    requests.filter(status__in=UNRELEASED, listed_in=old_key).update(listed_in=new_key)
    if not requests.filter(session_id__in=[old_key, new_key]).exists():
        return
    if joined_on_content(project.pk, new_key):
        _move_apart(project, old_key, new_key)
        return
    taken = requests.filter(session_id=new_key).values("call_id")
    requests.filter(session_id=old_key).exclude(call_id__in=taken).update(session_id=new_key)
    # One that was released stays under the id that it had, if the session already has a request for its call.
    old_keys = project.aliases.filter(session_key=new_key).values("key")
    released = requests.filter(session_id__in=old_keys, status__in=RELEASED).values("call_id")
    surplus = Q(session_id=old_key) | Q(session_id=new_key, call_id__in=released)
    for repeated in requests.filter(surplus, status__in=UNRELEASED):
        withdraw(repeated, "The same call was asked about under another of the session's ids.")


def _move_apart(project: Project, old_key: str, new_key: str) -> None:
    """Content alone does not show that two calls are one, so each request goes on being about its own response."""
    for request in project.approval_requests.filter(session_id__in=[old_key, new_key]):
        response_id = request.response_id or ("" if is_provider_call_id(request.call_id) else request.session_id)
        moved = {"session_id": new_key, "response_id": response_id}
        if not project.approval_requests.filter(call_id=request.call_id, **moved).exists():
            project.approval_requests.filter(pk=request.pk).update(**moved)


def return_requests(project: Project, old_key: str, session: Session) -> None:
    """When a session is separated from another again. Its log says which requests are its own."""
    ids = {note.facts_as(ApprovalStep).approval_id for note in session.notes.filter(kind=NoteKind.APPROVAL)}
    project.approval_requests.filter(session_id=old_key, pk__in=ids).update(session_id=session.key)
