"""Find the calls that ran without the approval that the policy asks for."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from approvals.core.call_facts import recorded_facts, with_askers
from approvals.core.calls import CALL_KINDS, call_identity
from approvals.core.limits import exceeded_by, exceeded_in, usages_when_it_ran
from approvals.core.pairing import (
    accounted_for,
    is_about,
    is_unnamed,
    pair_with_requests,
    requests_about,
    was_asked_as,
    was_refused,
)
from approvals.core.policy_versions import current_version, policy_in
from approvals.core.tallies import prepare_limits
from approvals.models import ApprovalRequest, PolicyVersion
from approvals.policy.rules import Action, Response, Rule
from approvals.policy.rulings import ruling_for, shares_under
from sessions.access.models import Project
from sessions.connectors.cancelling import cancel_turn_once
from sessions.domain.call_ids import is_provider_call_id, with_results
from sessions.domain.exact_json import Json
from sessions.domain.lenient import digest, label
from sessions.domain.rows import AGENTS_API, CODEX
from sessions.domain.steps import Outcome, ToolResult
from sessions.domain.times import to_datetime
from sessions.infrastructure.plans import in_project
from sessions.ingest.storing import record_actions
from sessions.log.segments import WATCHBILL
from sessions.outbox.alerts import raise_alert
from sessions.outbox.models import AlertKind
from sessions.projections.findings.models import Finding, Severity
from sessions.projections.hooks import Changed
from sessions.projections.locking import lock_session
from sessions.projections.models import Item, Session

UNAPPROVED = "unapproved_action"
HISTORY_AFTER = timedelta(minutes=10)
_ANSWERED = ("function", "command", "result")


class UnapprovedCall(NamedTuple):
    item: Item
    tool: str
    rule: Rule

    @property
    def message(self) -> str:
        what = "A command" if self.item.kind == "command" else label(self.tool, 80)
        needs = "forbids it" if self.rule.action == Action.DENY else "asks for approval"
        if self.rule.limit:
            needs += f" when the total may go {self.rule.limit}"
        return f"{what} ran unapproved. The rule “{self.rule.name}” {needs}."


def flag_new_calls(project: Project, changed: Changed, version: PolicyVersion, *, fresh: bool, confirmed: bool) -> None:
    """Raise a finding for each new call that ran unapproved.

    Only work that is going on now raises an alert, and only what the connection itself saw cancels a turn.
    """
    session, calls = changed.session, list(_unapproved_calls(project, changed, version))
    news = _flag(project, session, calls, version)
    for unapproved in calls:
        item, response = unapproved.item, unapproved.rule.if_it_runs
        recent = fresh or (item.started_at and timezone.now() - item.started_at < HISTORY_AFTER)
        if item.key in news and recent and response != Response.RECORD:
            raise_alert(
                project,
                "An action ran unapproved",
                unapproved.message,
                item.get_absolute_url(),
                kind=AlertKind.UNAPPROVED,
            )
        if confirmed and item.turn and response == Response.CANCEL:
            cancel_turn_once(session, item.turn.task_key, reason=unapproved.message)


def check_history() -> None:
    """Check what was recorded before each project's current policy, a session to a transaction."""
    for version in PolicyVersion.objects.filter(checked_through__isnull=False).select_related("project"):
        project, row = version.project, PolicyVersion.objects.filter(pk=version.pk)
        if current_version(project) == version:
            prepare_limits(version)
        while current_version(project) == version and _check_next_session(project, version):
            pass
        row.update(checked_through=None)


def ran_unapproved(project: Project, requests: Collection[ApprovalRequest]) -> set[ApprovalRequest]:
    """Return the requests whose call ran all the same, or with other arguments than were approved."""
    findings = Finding.objects.filter(session=OuterRef("session"), rule=UNAPPROVED, key=OuterRef("key"))
    items = Item.objects.filter(call_id__in={each.call_id for each in requests}).exclude(call_id="")
    flagged = items.filter(Exists(findings), session__project=project).values_list("session__key", "call_id")
    calls = {call_identity(*each) for each in flagged}
    return {each for each in requests if call_identity(each.session_id, each.call_id) in calls}


@transaction.atomic
def _check_next_session(project: Project, version: PolicyVersion) -> bool:
    unfinished = PolicyVersion.objects.filter(pk=version.pk).exclude(checked_through=None)
    after = unfinished.values_list("checked_through", flat=True).first()
    later = Session.objects.filter(in_project(project.pk), pk__gt=after or 0)
    key = later.order_by("pk").values_list("key", flat=True).first()
    if after is None or key is None:
        return False
    lock_session(project, key)
    session = project.sessions.get(key=key)
    items = list(session.items.filter(kind__in=CALL_KINDS).select_related("turn", "session"))
    pair_with_requests(project, session, items)
    _flag(project, session, list(_unapproved_calls(project, Changed(session, items), version)), version)
    unfinished.update(checked_through=session.pk)
    return True


def _unapproved_calls(project: Project, changed: Changed, version: PolicyVersion) -> Iterator[UnapprovedCall]:
    (session, items, unmask, *_), policy = changed, policy_in(version)
    if not (ran := _calls_that_ran(session, items)):
        return
    by_call, by_item = defaultdict(list), defaultdict(list)
    for request in requests_about(project, session, list(ran)):
        by_call[request.call_id].append(request)
        by_item[request.item_key].append(request)
    for item, facts in recorded_facts(sorted(ran, key=_ran_at) if policy.limited else ran):
        requests = by_item[item.key] if is_unnamed(item) else [r for r in by_call[item.call_id] if is_about(r, item)]
        for request in requests:
            facts = with_askers(facts, request) if was_asked_as(item, request) else facts
        facts = replace(facts, arguments=unmask(facts.arguments))
        ruling, is_counted = ruling_for(policy, facts), bool(shares_under(policy, facts))
        if not (is_counted or ruling.withholds) or accounted_for(item, requests):
            continue
        if was_refused(item, requests) and _may_be_a_refusal(session, item, ran[item]):
            continue
        if is_counted:
            usages = usages_when_it_ran(
                project, policy, facts, call=_tally_id(item), session_id=session.key, at=_ran_at(item)
            )
            ruling = ruling_for(policy, facts, exceeded=exceeded_in(usages).union(*map(exceeded_by, requests)))
        if ruling.withholds:
            yield UnapprovedCall(item, facts.tools[0], ruling.rule)


def _ran_at(item: Item) -> datetime:
    return min(item.started_at or to_datetime(item.seen_at), timezone.now())


def _tally_id(item: Item) -> str:
    """Return one id for all the captures of a call, as far as its own id shows them to be one."""
    return digest(item.call_id if is_provider_call_id(item.call_id) else f"{item.session.key} {item.key}").hex()


def _may_be_a_refusal(session: Session, call: Item, result: Item | None) -> bool:
    """Whether a result could be a denial that was passed on to the model.

    Outside the Agents API, few results say whether the call ran or the application is only passing on a denial.
    """
    if call.call.has_run:
        return False
    says_it_ran = result and isinstance(result.step, ToolResult) and result.step.says_it_ran
    return session.runtime != AGENTS_API and call.kind != "mcp" and not says_it_ran


def _calls_that_ran(session: Session, items: list[Item]) -> dict[Item, Item | None]:
    """Return the calls that ran, with their results.

    A command counts from its start, and a function only by a result that says it succeeded.
    """
    ran: dict[Item, Item | None] = dict.fromkeys(filter(_ran_with_no_result, items))
    if call_ids := {item.call_id for item in items if item.kind in _ANSWERED} - {""}:
        related = session.items.filter(call_id__in=call_ids, kind__in=_ANSWERED).select_related("turn")
        answered = with_results(related.order_by(*Item.ORDER))
        ran |= {call: result for call, result in answered if call.kind == "command" or result.outcome == Outcome.OK}
    return ran


def _ran_with_no_result(item: Item) -> bool:
    if item.session.runtime == CODEX and item.kind in CALL_KINDS and item.call.has_run is not None:
        return item.call.has_run
    if item.kind == "mcp":
        return item.outcome != Outcome.OPEN
    if item.call_id or item.kind not in CALL_KINDS:
        return False
    return item.outcome == Outcome.OK if item.call.is_unnamed else item.kind == "command"


def _flag(project: Project, session: Session, calls: list[UnapprovedCall], version: PolicyVersion) -> set[str]:
    """Return the keys of the items that are news."""
    flagged = session.findings.filter(rule=UNAPPROVED, key__in=[each.item.key for each in calls])
    known = set(flagged.values_list("key", flat=True))
    findings = {each.item.key: _finding(each, version) for each in calls if each.item.key not in known}
    if findings:
        record_actions(project, session.key, list(findings.values()), by=WATCHBILL)
    return set(findings)


def _finding(unapproved: UnapprovedCall, version: PolicyVersion) -> Json:
    item, severity, message = unapproved.item, Severity.CRITICAL, unapproved.message
    ran_by = [to_datetime(item.seen_at), item.started_at, item.turn.ended_at if item.turn else None]
    if min(filter(None, ran_by)) + timedelta(seconds=1) < version.at:
        severity, message = Severity.WARNING, f"{message} The call is older than this policy."
    return Finding.raising(UNAPPROVED, item.key, severity, message) | {"item_id": item.key, "policy": version.number}
