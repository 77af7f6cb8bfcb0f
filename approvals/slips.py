"""What slipped through: calls that ran without the approval that the policy asks for."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from approvals.calls import CALL_KINDS, recorded_call
from approvals.models import WITHHELD, PolicyVersion
from approvals.pairing import accounted_for
from approvals.policy.rules import Action, Call, Response, Rule
from approvals.policy.versions import current_version, policy_in
from sessions.access.models import Project
from sessions.alerts.sending import raise_alert
from sessions.audit.log import WATCHBILL
from sessions.capture.cancelling import cancel_turn_once
from sessions.checks.models import Finding, Severity
from sessions.formats.lenient import label
from sessions.formats.steps import Outcome
from sessions.formats.times import to_datetime
from sessions.ingest import Changed, lock_session, record_act
from sessions.tree.models import Item, Runtime, Session

UNAPPROVED = "unapproved_action"
HISTORY_AFTER = timedelta(minutes=10)


class Slip(NamedTuple):
    item: Item
    call: Call
    rule: Rule

    @property
    def message(self) -> str:
        what = "A command" if self.item.kind == "command" else label(self.call.tool, 80)
        needs = "forbids it" if self.rule.action == Action.DENY else "asks for approval"
        return f"{what} ran unapproved. The rule “{self.rule.name}” {needs}."


def flag_new_calls(project: Project, changed: Changed, version: PolicyVersion, *, fresh: bool, confirmed: bool) -> None:
    """Only work that is going on now raises an alert, and only what the connection itself saw cancels a turn."""
    session = changed.session
    for slip in _slips(project, changed, version):
        item, response = slip.item, slip.rule.if_it_runs
        recent = fresh or (item.started_at and timezone.now() - item.started_at < HISTORY_AFTER)
        if _flag(project, session, slip, version) and recent and response != Response.RECORD:
            raise_alert(project, "An action ran unapproved", slip.message, item.get_absolute_url())
        if confirmed and item.turn and response == Response.CANCEL:
            cancel_turn_once(session, item.turn.task_key, reason=slip.message)


def check_history() -> None:
    """Check what was recorded before each project's current policy, a session to a transaction."""
    for version in PolicyVersion.objects.exclude(checked_through=None).select_related("project"):
        project, row = version.project, PolicyVersion.objects.filter(pk=version.pk)
        while current_version(project) == version and _check_next_session(project, version):
            pass
        row.update(checked_through=None)


@transaction.atomic
def _check_next_session(project: Project, version: PolicyVersion) -> bool:
    unfinished = PolicyVersion.objects.filter(pk=version.pk).exclude(checked_through=None)
    after = unfinished.values_list("checked_through", flat=True).first()
    key = project.sessions.filter(pk__gt=after or 0).order_by("pk").values_list("key", flat=True).first()
    if after is None or key is None:
        return False
    lock_session(project, key)
    session = project.sessions.get(key=key)
    items = session.items.filter(kind__in=CALL_KINDS).select_related("turn")
    for slip in _slips(project, Changed(session, list(items), lambda masked: masked), version):
        _flag(project, session, slip, version)
    unfinished.update(checked_through=session.pk)
    return True


def _slips(project: Project, changed: Changed, version: PolicyVersion) -> Iterator[Slip]:
    (session, items, unmask), policy, suspects = changed, policy_in(version), []
    for item in _calls_that_ran(session, items):
        call = recorded_call(session, item)
        if (
            call
            and (rule := policy.rule_for(replace(call, arguments=unmask(call.arguments))))
            and rule.action != Action.ALLOW
        ):
            suspects.append(Slip(item, call, rule))
    if suspects:
        requests = list(project.approval_requests.filter(session_id=session.key).order_by("created_at"))
        # Outside the Agents API a result does not say whether it is a refusal, so after one it is taken for it.
        refused = {
            each.call_id for each in requests if each.status in WITHHELD and session.runtime != Runtime.AGENTS_API
        }
        suspects = [slip for slip in suspects if slip.item.call_id not in refused or slip.item.kind == "mcp"]
        yield from (slip for slip in suspects if not accounted_for(slip.item, slip.call, requests))


def _calls_that_ran(session: Session, items: list[Item]) -> Iterable[Item]:
    """A command counts from its start. A function is known to have run only by a result that says it succeeded."""
    ran = [
        item
        for item in items
        if (item.kind == "command" and not item.call_id) or (item.kind == "mcp" and item.outcome != Outcome.OPEN)
    ]
    if call_ids := {item.call_id for item in items if item.kind in ("function", "command", "result")} - {""}:
        succeeded = session.items.filter(call_id__in=call_ids, kind="result", outcome=Outcome.OK).values("call_id")
        answered = session.items.filter(call_id__in=call_ids, kind="result").values("call_id")
        calls = Q(kind="function", call_id__in=succeeded) | Q(kind="command", call_id__in=answered)
        ran += session.items.filter(calls).select_related("turn")
    return ran


def _flag(project: Project, session: Session, slip: Slip, version: PolicyVersion) -> bool:
    """Return whether it is news."""
    item, severity, message = slip.item, Severity.CRITICAL, slip.message
    if session.findings.filter(rule=UNAPPROVED, key=item.key).exists():
        return False
    ran_by = [to_datetime(item.seen_at), item.started_at, item.turn.ended_at if item.turn else None]
    if min(filter(None, ran_by)) + timedelta(seconds=1) < version.at:
        severity, message = Severity.WARNING, f"{message} The call is older than this policy."
    finding = Finding.raising(UNAPPROVED, item.key, severity, message)
    record_act(project, session.key, finding | {"item_id": item.key, "policy": version.number}, by=WATCHBILL)
    return True
