"""Apply a change now, or hold it for a second admin.

To guard something:

1. In the function that writes it, call `guard(project)` from `sessions.access.guard`, or `guard_account(user)`.
2. Register a `Kind` whose `apply` calls that function, in a module that the app's `ready` imports.
3. Have each page, route and command call `submit(project, [KIND.step(...), ...], by=...)`. If that returns a change,
   a page redirects to it, a route answers 202, and a command raises `ChangeWaits` from `dashboard.management.base`.

Steps that meet no guard, such as a budget, can be in the same list. They then wait with the rest.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import timedelta
from difflib import unified_diff

from django.db import transaction
from django.utils import timezone

from sessions.access.guard import DryRun, NeedsSecondAdmin, lock_rules, needs_second_admin, with_authority
from sessions.access.models import ApiKey, Membership, Project, Role
from sessions.changes.kinds import KINDS, Step
from sessions.changes.models import Change, waiting_changes
from sessions.domain.exact_json import Json
from sessions.infrastructure.encryption import encrypt
from sessions.infrastructure.errors import Conflict, Forbidden
from sessions.infrastructure.live import announce
from sessions.log.segments import log_administration
from sessions.outbox.alerts import raise_alert
from sessions.outbox.models import AlertKind

LIFETIME = timedelta(days=7)
MAX_WAITING = 100


def apply_steps(project: Project, steps: Sequence[Step], by: str) -> None:
    for step in steps:
        KINDS[step.kind].apply(project, step.arguments, by)


@transaction.atomic
def submit(
    project: Project,
    steps: Sequence[Step],
    *,
    by: Membership | ApiKey | str,
    apply: Callable[[Project, Sequence[Step], str], None] = apply_steps,
) -> Change | None:
    """Return the change if it waits, and None if it was applied or changes nothing. A refusal is raised either way.

    `apply` is called once, and is for a caller that wants to see the project as the steps leave it.
    """
    lock_for(project, steps)
    # Through JSON, so that a step is given the same arguments now as after a wait.
    steps = [Step(**each) for each in json.loads(_as_json(steps))]
    actor, dry_run, guarded = by if isinstance(by, str) else by.actor, DryRun(), needs_second_admin(project)
    before = current_states(project, steps) if guarded else []
    with transaction.atomic(), with_authority(dry_run):
        # A copy, since what a step sets on it would outlast the rollback.
        apply(tried := Project.objects.get(pk=project.pk), steps, actor)
        if not dry_run.guarded_by:
            return None
        if not guarded:
            raise NeedsSecondAdmin("This account is also in a project that needs two admins. Propose the change there.")
        after = current_states(tried, steps)
        transaction.set_rollback(True)
    parts = [
        {"title": KINDS[step.kind].title(step.arguments), "before": old, "after": new}
        for step, old, new in zip(steps, before, after, strict=True)
    ]
    return _hold(project, steps, parts, by)


def current_states(project: Project, steps: Sequence[Step]) -> list[str]:
    return [KINDS[step.kind].state(project, step.arguments) for step in steps]


def lock_for(project: Project, steps: Sequence[Step]) -> None:
    for step in steps:
        KINDS[step.kind].lock_first(project, step.arguments)
    lock_rules(project)


def diff_of(part: Json, context: int = 3) -> list[str]:
    """Return a part's diff as `diff -u` gives it, without the names of files.

    Only a line feed ends a line, so nothing else is hidden.
    """
    return list(unified_diff(_lines(part["before"]), _lines(part["after"]), n=context, lineterm=""))[2:]


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _hold(project: Project, steps: Sequence[Step], parts: list[Json], by: Membership | ApiKey | str) -> Change:
    change = Change(project=project, parts=parts, by=by if isinstance(by, str) else by.actor)
    if not isinstance(by, str):
        change.key, change.proposer = (by, by.owner) if isinstance(by, ApiKey) else (None, by)
        if not (change.proposer and change.proposer.has(Role.ADMIN)):
            raise Forbidden("Only an admin, or a key that an admin owns, can propose this.")
    for earlier in waiting_changes(project).filter(by=change.by):
        if earlier.parts == parts and earlier.steps == steps:  # A pipeline that runs again asks only once.
            return earlier
    if waiting_changes(project).count() >= MAX_WAITING:
        raise Conflict(f"{MAX_WAITING} changes are waiting already. Decide or withdraw some first.")
    change.sealed_steps, change.expires_at = encrypt(_as_json(steps)), timezone.now() + LIFETIME
    change.save()
    diff = "\n".join(line for part in parts for line in (part["title"], *diff_of(part)))
    about = {"change": change.pk, "title": change.title, "owner": change.key and str(change.proposer), "diff": diff}
    log_administration(project, "change.proposed", by=change.by, **about)
    text = f"{change.title}. Proposed by {change.proposer or change.by}."
    raise_alert(project, "A change needs a second admin", text, change.get_absolute_url(), kind=AlertKind.CHANGE)
    announce(project.pk, "changes")
    return change


def _as_json(steps: Sequence[Step]) -> str:
    return json.dumps([asdict(step) for step in steps])
