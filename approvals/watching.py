"""React to what is captured: open requests for what OpenAI is waiting on, and withdraw those that are dead."""

from collections import defaultdict

from django.utils import timezone

from approvals.asking import open_request, why_dead
from approvals.calls import RequiredAction, call_in, required_actions
from approvals.models import UNRELEASED, ApprovalRequest, Kind, PolicyVersion
from approvals.pairing import pair_with_requests
from approvals.policy.rules import Action
from approvals.policy.versions import current_version, policy_in
from approvals.slips import HISTORY_AFTER, flag_new_calls
from approvals.transitions import answer_openai, current, update, withdraw
from sessions.access.models import Project
from sessions.audit.log import Origin
from sessions.audit.models import Channel
from sessions.audit.redaction import Redactor
from sessions.capture.leases import cue
from sessions.capture.models import Connection
from sessions.formats.lenient import printable
from sessions.formats.times import to_datetime
from sessions.ingest import Changed
from sessions.tree.models import Session


def after_ingest(project: Project, batch: list[Changed], origin: Origin) -> None:
    version, unsettled = current_version(project), defaultdict(list)
    keys = [each.session.key for each in batch]
    for request in project.approval_requests.filter(session_id__in=keys, status__in=UNRELEASED):
        unsettled[request.session_id].append(request)
    confirmed = origin.channel == Channel.CONNECTION
    for session, items, unmask in batch:
        # The provider's own clock, because a capture with no times of its own takes those of its import.
        fresh = not session.provider_clock or timezone.now() - to_datetime(session.provider_clock) < HISTORY_AFTER
        for request in unsettled[session.key]:
            if (reason := why_dead(session, request)) and current(request).status in UNRELEASED:
                withdraw(request, reason)
        if confirmed or fresh:
            for action in required_actions(unmask(session.state.get("required_actions"))):
                _notice(project, session, action, version, confirmed=confirmed)
        pair_with_requests(project, session, items)
        if version:
            flag_new_calls(project, Changed(session, items, unmask), version, fresh=fresh, confirmed=confirmed)


def _notice(
    project: Project, session: Session, action: RequiredAction, version: PolicyVersion | None, *, confirmed: bool
) -> None:
    if known := project.approval_requests.filter(session_id=session.key, call_id=action.id).first():
        if not known.listed:
            update(known, listed=True, turn_id=action.turn_id)
            answer_openai(known)
        return
    call = call_in(session, action.tool, action.arguments)
    rule = policy_in(version).rule_for(call)
    allowed = rule is not None and rule.action == Action.ALLOW
    if allowed and action.nameless:
        rule, allowed = None, False  # It could be a tool that an earlier rule forbids.
    if (action.kind == Kind.FUNCTION and (allowed or rule is None)) or (action.kind == Kind.SIGN_IN and allowed):
        return
    about = {
        "call_id": action.id,
        "turn_id": action.turn_id,
        "kind": action.kind,
        "reason": printable(Redactor(project).mask(action.reason)),
    }
    request = ApprovalRequest(project=project, session_id=session.key, listed=True, **about)
    if why_dead(session, request):
        return
    if not confirmed and Connection.objects.filter(project=project).exists():
        cue(project.pk, session.key)  # Nothing goes to OpenAI on the word of an upload.
    elif confirmed or not allowed:
        open_request(request, call, rule, version)
