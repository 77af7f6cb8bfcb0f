"""Approvals for the gateway. An application runs whatever call it is shown, so showing one is its claim."""

from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.db.models import Q

from approvals.core.arguments import as_object, is_request_for
from approvals.core.asking import ask
from approvals.core.call_facts import with_other_sources
from approvals.core.calls import digest_of
from approvals.core.freezes import freeze_on
from approvals.core.policy_versions import current_version, policy_in
from approvals.core.releasing import claim, is_frozen, report, settle_before_claim
from approvals.core.tallies import lock_totals
from approvals.core.transitions import locked, withdraw
from approvals.models import RELEASED, UNRELEASED, ApprovalRequest, Showing, Status
from approvals.policy.facts import CallFacts, dotted_suffixes
from approvals.policy.rules import Call, Policy
from approvals.policy.rulings import policy_applies, ruling_for, shares_under
from sessions.access.models import Project
from sessions.domain.call_ids import is_provider_call_id
from sessions.domain.steps import Outcome
from sessions.ingest.joining import lock_joins
from sessions.ingest.redaction import Redactor
from sessions.log.segments import WATCHBILL
from sessions.projections.locking import lock_session
from sessions.projections.models import Item


@dataclass(frozen=True)
class ToolScreen:
    """Tells by a call's name alone, which comes before its arguments, whether it might be held."""

    policy: Policy
    has_freezes: bool

    def may_hold(self, tool: str) -> bool:
        """Whether a rule or a freeze could hold a call of this tool.

        `tool` is empty for a call that cannot be read, which could be any rule's.
        """
        names = [tool, *dotted_suffixes(tool)]
        return self.has_freezes or any(not tool or any(map(rule.covers, names)) for rule in self.policy.rules)


def screen_of(project: Project) -> ToolScreen:
    return ToolScreen(policy_in(current_version(project)), project.freezes.exists())


@transaction.atomic
def ask_before_showing(
    project: Project,
    response_id: str,
    call_id: str,
    call: Call,
    *,
    by: str,
    requested_by: str,
    is_readable: bool,
    turn_id: str | None = None,
) -> ApprovalRequest | None:
    """Open or find a call's request, or return None if no rule, limit or freeze bears on the call.

    With `turn_id`, `response_id` is a session's.
    """
    lock_joins(project)
    draft = ApprovalRequest(project=project, session_id=lock_session(project, response_id), call_id=call_id)
    draft.tool, draft.response_id, draft.showing = call.tool, response_id * (turn_id is None), Showing.BY_GATEWAY
    facts, policy = with_other_sources(_facts_of(call), draft), policy_in(current_version(project))
    applies = policy_applies(policy, facts) or freeze_on(project, facts) or (policy.rules and not is_readable)
    if not (applies or request_for(project, response_id, call_id)):
        return None
    turn_id = response_id if turn_id is None else turn_id
    asker: dict[str, Any] = {"by": by, "requested_by": requested_by, "gateway_turn": turn_id}
    return ask(project, response_id, call_id, call, **asker, only_if_matched=is_readable)[0]


def request_for(project: Project, response_id: str, call_id: str) -> ApprovalRequest | None:
    requests = ApprovalRequest.objects.filter(project=project, call_id=call_id)
    if not is_provider_call_id(call_id):
        its_own = Q(response_id=response_id) | Q(session_id=response_id, response_id="")
        requests = requests.filter(its_own) if response_id else requests.none()
    return next(iter(requests.oldest_first()), None)


def is_about_call(request: ApprovalRequest, call: Call) -> bool:
    """Whether the request is for this call, as the model made it, or as a history repeats it after an edit."""
    masked = Redactor(request.project).mask(as_object(call.arguments))
    return is_request_for(request, call.tool, masked) or (masked == request.arguments and call.tool == request.tool)


def was_withheld(project: Project, call_id: str, call: Call) -> bool:
    """Whether any call just like this one was not released. It is for an id that recurs, such as `call_0`."""
    digest = digest_of(call.tool, as_object(call.arguments))
    return project.approval_requests.filter(call_id=call_id, digest=digest).exclude(status__in=RELEASED).exists()


def would_be_held(project: Project, call: Call, is_readable: bool) -> bool:
    facts, policy = _facts_of(call), policy_in(current_version(project))
    is_ruled = ruling_for(policy, facts).holds_back or shares_under(policy, facts)
    return bool(is_ruled or freeze_on(project, facts) or (policy.rules and not is_readable))


def is_decided(request: ApprovalRequest) -> bool:
    """Whether it is settled or can be claimed now."""
    with locked(request, settle_before_claim):
        return request.status not in UNRELEASED or (request.status == Status.APPROVED and not is_frozen(request))


def prepare_to_claim(requests: list[ApprovalRequest]) -> None:
    """Lock the limits' totals. Call it first in a transaction that will lock a session before it claims these."""
    for request in requests:
        lock_totals(request.project, request.policy)


def claim_by_showing(request: ApprovalRequest, *, by: str) -> Any:
    return claim(request, by=by, by_gateway=True)


def withdraw_unshown(project: Project, response_id: str, reason: str) -> None:
    for request in project.approval_requests.filter(status__in=UNRELEASED, turn_id=response_id).exclude(showing=""):
        with locked(request):
            if request.status in UNRELEASED:
                withdraw(request, reason)


def report_result(request: ApprovalRequest, result: Item) -> None:
    """Report a released call's outcome from its captured result.

    Its output, in the application's next request, is the only word on how it went.
    """
    output = result.content.source.get("output")
    report(request, by=WATCHBILL, success=result.outcome != Outcome.FAILED, output=output)


def _facts_of(call: Call) -> CallFacts:
    return CallFacts.of(Call(call.tool, as_object(call.arguments), call.agent, call.metadata))
