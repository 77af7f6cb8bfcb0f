"""React to what is captured: open requests for what OpenAI is waiting on, and withdraw those that are dead."""

from collections import defaultdict

from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from approvals.core.arguments import is_request_for
from approvals.core.asking import judge, listing_columns, open_request
from approvals.core.call_facts import with_other_sources
from approvals.core.calls import CALL_KINDS
from approvals.core.dead_calls import own_items, why_dead, why_dead_anywhere, withdraw_if_dead
from approvals.core.freezes import freeze_on
from approvals.core.gateway_calls import report_result
from approvals.core.notifying import answer_openai
from approvals.core.pairing import pair_with_requests, was_asked_as
from approvals.core.policy_versions import current_version, policy_in
from approvals.core.releasing import report
from approvals.core.requesters import why_requester_unknown
from approvals.core.same_call import twins_of
from approvals.core.tightening import reassess
from approvals.core.transitions import apply_deadlines, locked, update
from approvals.core.unapproved_calls import HISTORY_AFTER, flag_new_calls
from approvals.models import UNRELEASED, ApprovalRequest, Kind, PolicyVersion, Showing, Status
from approvals.policy.facts import CallFacts
from approvals.policy.rules import Action
from approvals.policy.rulings import Ruling, policy_applies, ruling_for
from sessions.access.models import Project
from sessions.connectors.leases import request_read
from sessions.connectors.models import connection_for, upstream_of
from sessions.domain.call_ids import is_provider_call_id
from sessions.domain.facts import RequiredAction
from sessions.domain.lenient import identifier, printable
from sessions.domain.notes import NoteKind
from sessions.domain.records import Channel, Origin
from sessions.domain.rows import CODEX
from sessions.domain.steps import Outcome
from sessions.domain.times import to_datetime
from sessions.ingest.redaction import Redactor
from sessions.log.segments import WATCHBILL
from sessions.projections.hooks import Changed
from sessions.projections.locking import lock_session
from sessions.projections.models import Item, Session


def after_ingest(project: Project, batch: list[Changed], origin: Origin) -> None:
    version, unsettled = current_version(project), defaultdict(list)
    keys = [each.session.key for each in batch]
    any_open = project.approval_requests.filter(status__in=UNRELEASED).exists()
    for request in project.approval_requests.filter(session_id__in=keys, status__in=UNRELEASED) if any_open else ():
        unsettled[request.session_id].append(request)
    confirmed = origin.channel == Channel.CONNECTION
    for session, items, unmask, *_ in batch:
        # The provider's own clock, because a capture with no times of its own takes those of its import.
        fresh = not session.provider_clock or timezone.now() - to_datetime(session.provider_clock) < HISTORY_AFTER
        for request in unsettled[session.key]:
            reassess(apply_deadlines(request))
            withdraw_if_dead(request)
        if confirmed or fresh:
            for action in session.facts.required_actions or ():
                _open_request_for(project, session, RequiredAction(*map(unmask, action)), version, confirmed=confirmed)
        pair_with_requests(project, session, items)
        _report_results(project, session, items)
        if version:
            flag_new_calls(project, Changed(session, items, unmask), version, fresh=fresh, confirmed=confirmed)
    if any_open:
        _withdraw_those_asked_elsewhere(project, [each.session for each in batch])


def _report_results(project: Project, session: Session, items: list[Item]) -> None:
    if not (call_ids := {item.call_id for item in items} - {""}) or NoteKind.APPROVAL not in session.row.note_kinds:
        return
    awaited = project.approval_requests.filter(status__in=(Status.CLAIMED, Status.OUTCOME_UNKNOWN))
    awaited = awaited if session.runtime == CODEX else awaited.filter(showing=Showing.BY_GATEWAY)
    for request in awaited.filter(session_id=session.key, call_id__in=call_ids):
        own = own_items(session, request)
        if result := next((item for item in own if item.kind == "result"), None):
            report_result(request, result)
        elif run := next((item for item in own if _has_ended(item) and was_asked_as(item, request)), None):
            # Codex tells its hooks of no exit code and no failure, so the rollout is the only word on how it went.
            output = "\n".join(block.text for block in run.call.blocks if block.heading in ("Output", "Error"))
            report(request, by=WATCHBILL, success=run.outcome == Outcome.OK, output=output or run.call.problem)


def _has_ended(item: Item) -> bool:
    """Whether a call that holds its own result has ended. A command can go on after the model has been answered."""
    if item.kind not in CALL_KINDS or item.outcome == Outcome.OPEN or item.call.has_run is None:
        return False
    return item.kind != "command" or item.call.exit_code is not None or bool(item.call.problem)


def _withdraw_those_asked_elsewhere(project: Project, sessions: list[Session]) -> None:
    """Withdraw other sessions' requests for calls that these sessions show to be dead.

    Another session's lock is taken only when there is something to do under it.
    """
    keys = [session.key for session in sessions]
    recorded = Item.objects.filter(session__in=sessions, call_id=OuterRef("call_id")).exclude(call_id="")
    requests = project.approval_requests.filter(Q(listed_in__in=keys) | Exists(recorded), status__in=UNRELEASED)
    for request in sorted(requests.exclude(session_id__in=keys), key=lambda each: each.session_id):
        if is_provider_call_id(request.call_id) and why_dead_anywhere(request):
            with locked(request):
                withdraw_if_dead(request)


def _mark_listed(request: ApprovalRequest, session: Session, action: RequiredAction) -> None:
    if not request.listed:
        update(request, **listing_columns(request, session, action))
        answer_openai(request)


def is_left_to_application(session: Session, action: RequiredAction) -> bool:
    """Whether the application answers this action itself.

    Behind the gateway, an application goes on answering the approval requests in which the policy has no say.
    """
    draft, version = _draft(session, action), current_version(session.project)
    facts, policy = _facts_of(action, draft), policy_in(version)
    ruling = ruling_for(policy, facts)
    if action.kind == Kind.SIGN_IN and _allows_sign_in(ruling, draft, version):
        return True  # Only the application has the credentials.
    return not (
        policy_applies(policy, facts) or (action.nameless and policy.rules) or freeze_on(session.project, facts)
    )


@transaction.atomic
def recheck_action(session: Session, action: RequiredAction) -> None:
    """Open a request, if one is needed, for an action that the gateway has just read from OpenAI.

    A rule or a freeze can come after the follower passed it.
    """
    project = session.project
    session = project.sessions.get(key=lock_session(project, session.key))
    if any(listed.id == action.id for listed in session.facts.required_actions or ()):
        _open_request_for(project, session, action, current_version(project), confirmed=True)
    else:
        request_read(project.pk, session.key)


def _draft(session: Session, action: RequiredAction) -> ApprovalRequest:
    about = {"call_id": action.id, "turn_id": action.turn_id, "kind": action.kind, "tool": action.tool}
    about |= {"requested_by": identifier(session.facts.requested_by)}
    return ApprovalRequest(project=session.project, session_id=session.key, listed=True, **about)


def _allows_sign_in(ruling: Ruling, draft: ApprovalRequest, version: PolicyVersion | None) -> bool:
    draft.policy = version
    return ruling.rule.action == Action.ALLOW and not why_requester_unknown(draft, ruling.requester_rule)


def _facts_of(action: RequiredAction, request: ApprovalRequest) -> CallFacts:
    facts = CallFacts(action.arguments, (action.tool,))
    return with_other_sources(facts.including_captured(action.tool, is_function=action.kind == Kind.FUNCTION), request)


def _open_request_for(
    project: Project, session: Session, action: RequiredAction, version: PolicyVersion | None, *, confirmed: bool
) -> None:
    if known := project.approval_requests.filter(session_id=session.key, call_id=action.id).first():
        _mark_listed(known, session, action)
        return
    mask = Redactor(project).mask
    request = _draft(session, action)
    request.reason = printable(mask(action.reason))
    twins = twins_of(request).order_by("-listed", "created_at")
    if twin := next((each for each in twins if is_request_for(each, action.tool, mask(action.arguments))), None):
        if not twin.listed:  # Its application asked under a name of its own.
            with locked(twin):
                _mark_listed(twin, session, action)
        return
    # A function that no rule matches gets no request here wherever it came from, so its upstream is not looked up.
    is_behind_gateway = action.kind != Kind.FUNCTION and bool(upstream_of(project.pk, session.key))
    if is_behind_gateway and is_left_to_application(session, action):
        return
    facts = _facts_of(action, request)
    ruling, usages = judge(request, facts, version, only_if_matched=is_behind_gateway)
    allowed = ruling.rule.action == Action.ALLOW
    if allowed and action.nameless:
        ruling, allowed = Ruling(), False  # It could be a tool that an earlier rule forbids.
    if action.kind == Kind.FUNCTION and (allowed or not ruling.matched):
        return
    if action.kind == Kind.SIGN_IN and _allows_sign_in(ruling, request, version):
        return
    if why_dead(session, request):
        return
    if not confirmed and connection_for(project.pk, session.key):
        request_read(project.pk, session.key)  # Nothing goes to OpenAI on the word of an upload.
    elif confirmed or not allowed:
        open_request(request, facts, ruling, version, usages)
