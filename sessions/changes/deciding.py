"""How a change stops waiting. Each decision takes the project's lock, and then reads everything again."""

from django.db import transaction
from django.utils import timezone

from sessions.access.guard import ADMINS_NEEDED, Consent, admins_of, lock_rules, needs_second_admin, with_authority
from sessions.access.links import revoke_open_links
from sessions.access.models import Membership, Project
from sessions.changes.kinds import KINDS
from sessions.changes.models import Change
from sessions.changes.proposing import apply_steps, current_states, lock_for
from sessions.domain.lenient import label
from sessions.infrastructure.errors import Conflict, Forbidden, Refused
from sessions.infrastructure.live import announce
from sessions.log.segments import WATCHBILL, log_administration, noting
from sessions.outbox.alerts import raise_alert
from sessions.outbox.models import AlertKind

Status = Change.Status
MAX_REASON_CHARACTERS = 500


def approve(change: Change, *, by: Membership) -> Change:
    """Return it as it now is. One from the command line goes on waiting after its first approval."""
    with transaction.atomic():
        lock_for(change.project, change.steps)
        change = _still_waiting(change)
        if not _end_if_lapsed(change):
            _approve(change, by)
            return change
    raise Conflict(f"Nothing was changed. {change.reason}")  # Outside the transaction, so that its end is kept.


@transaction.atomic
def reject(change: Change, reason: str = "", *, by: Membership) -> None:
    change = _still_waiting(change)
    if objection := objection_to_rejecting(change, by):
        raise Forbidden(objection)
    _end(change, Status.REJECTED, by.actor, label(reason, MAX_REASON_CHARACTERS))


@transaction.atomic
def withdraw(change: Change, *, by: Membership) -> None:
    change = _still_waiting(change)
    if by != change.proposer:
        raise Forbidden("Only whoever proposed a change can withdraw it. You can reject it.")
    _end(change, Status.WITHDRAWN, by.actor)


def end_lapsed_changes() -> None:
    for change in Change.objects.filter(status=Status.WAITING).select_related("project"):
        if why_lapsed(change):
            with transaction.atomic():
                if (change := _locked(change)).status == Status.WAITING:
                    _end_if_lapsed(change)


@transaction.atomic
def void_waiting_changes(project: Project) -> None:
    """End every waiting change after a restore.

    Since the backup, a change may have been rejected, and a link that was approved used.
    """
    lock_rules(project)
    for change in project.changes.filter(status=Status.WAITING):
        _end(change, Status.OUTDATED, WATCHBILL, "Watchbill was restored from a backup. Propose it again.")
    if needs_second_admin(project):
        revoke_open_links(project, by=WATCHBILL)


def why_lapsed(change: Change) -> str:
    """Why a change that has not ended can never be applied. Nothing, if it still can."""
    project = change.project
    if change.expires_at <= timezone.now():
        return "It was not approved in time."
    if not needs_second_admin(project):
        return "The project no longer needs two admins, so make the change directly."
    if change.proposer and change.proposer not in admins_of(project):
        return f"{change.proposer}, who proposed it, is no longer an admin."
    if change.key and change.key.revoked_at:
        return "The key that proposed it has been revoked."
    try:
        unchanged = current_states(project, change.steps) == [part["before"] for part in change.parts]
    except Refused as refusal:
        return str(refusal)
    return "" if unchanged else "What it was based on has changed since it was proposed. Propose it again."


def objection_to_approving(change: Change, member: Membership) -> str:
    if member not in admins_of(change.project):
        return "Only an admin of this project can approve a change."
    if member == change.proposer:
        return f"{'Your key' if change.key else 'You'} proposed this, so another admin must approve it."
    if member in change.approvers.all():
        return "You have approved this, and another admin must too."
    return ""


def objection_to_rejecting(change: Change, member: Membership) -> str:
    if member not in admins_of(change.project):
        return "Only an admin of this project can reject a change."
    if any(KINDS[step.kind].demoted(step.arguments).lower() == str(member).lower() for step in change.steps):
        return "This takes away your admin role, so it is for the other admins to decide."
    return ""


def admins_needed(change: Change) -> int:
    """Return two, unless the command line is letting one of only two admins back in.

    That would otherwise lock the project.
    """
    admins = {str(each).lower() for each in admins_of(change.project)}
    helped = {KINDS[step.kind].locked_out(step.arguments).lower() for step in change.steps}
    rescue = change.proposer is None and len(admins) == ADMINS_NEEDED and len(helped) == 1 and helped <= admins
    return 1 if rescue else ADMINS_NEEDED


def backers(change: Change) -> list[Membership]:
    """Return those of its proposer and approvers who are admins now."""
    behind = {change.proposer, *change.approvers.all()}
    return [each for each in admins_of(change.project) if each in behind]


def _approve(change: Change, by: Membership) -> None:
    if objection := objection_to_approving(change, by):
        raise Forbidden(objection)
    project = change.project
    change.approvers.add(by)
    log_administration(project, "change.approved", by=by.actor, **_about(change))
    if len(admins := backers(change)) < admins_needed(change):
        announce(project.pk, "changes")
        return
    approved_by = [each.actor for each in admins if each != change.proposer]
    consent = Consent(project.pk, frozenset(each.user_id for each in admins))
    with with_authority(consent), noting(change=change.pk, approved_by=approved_by):
        apply_steps(project, change.steps, change.by)
    _end(change, Status.APPLIED, by.actor, approved_by=approved_by)
    for other in project.changes.filter(status=Status.WAITING):
        _end_if_lapsed(other)


def _locked(change: Change) -> Change:
    lock_rules(change.project)
    return Change.objects.select_related("project", "proposer__user", "key").get(pk=change.pk)


def _still_waiting(change: Change) -> Change:
    if (change := _locked(change)).status != Status.WAITING:
        raise Conflict(f"Nothing was done, because this change is already {change.status}.")
    return change


def _end_if_lapsed(change: Change) -> bool:
    if reason := why_lapsed(change):
        _end(change, Status.OUTDATED if change.is_waiting else Status.EXPIRED, WATCHBILL, reason)
    return bool(reason)


def _end(change: Change, status: str, by: str, reason: str = "", **details: object) -> None:
    change.status, change.ended_at, change.ended_by, change.reason = status, timezone.now(), by, reason
    change.sealed_steps = ""
    change.save()
    log_administration(change.project, f"change.{status}", by=by, **_about(change), reason=reason or None, **details)
    if status in (Status.APPLIED, Status.REJECTED, Status.EXPIRED):
        title = "A change expired" if status == Status.EXPIRED else f"A change was {status}"
        raise_alert(change.project, title, f"{change.title}.", change.get_absolute_url(), kind=AlertKind.CHANGE)
    announce(change.project_id, "changes")


def _about(change: Change) -> dict[str, object]:
    return {"change": change.pk, "title": change.title, "proposed_by": change.by}
