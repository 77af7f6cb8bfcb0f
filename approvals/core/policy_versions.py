"""A project's policies. The newest is current, and none is ever changed."""

from collections.abc import Iterator
from datetime import timedelta

from django.db import transaction

from approvals.core.reviewers import reviewers_in
from approvals.models import PolicyVersion
from approvals.policy.reading import read_policy
from approvals.policy.rules import Action, Policy, Rule
from sessions.access.guard import guard, lock_rules
from sessions.access.models import Project
from sessions.infrastructure.errors import Conflict
from sessions.infrastructure.workers import wake_worker
from sessions.log.segments import log_administration


def current_version(project: Project) -> PolicyVersion | None:
    return project.policies.order_by("-number").first()


def policy_in(version: PolicyVersion | None) -> Policy:
    return read_policy(version.source) if version else Policy()


def save_policy(project: Project, source: str, *, by: str, replacing: int | None = None) -> PolicyVersion:
    """Make this the current policy. `replacing` is the version that the author was editing."""
    source = source.replace("\r\n", "\n")
    read_policy(source)
    with transaction.atomic():
        lock_rules(project)
        current = current_version(project)
        if current and current.source == source:
            return current
        if current and replacing not in (None, current.number):
            raise Conflict(f"Version {current.number} was saved while you were editing. Read it before you replace it.")
        guard(project)
        version = project.policies.create(number=current.number + 1 if current else 1, source=source, by=by)
        log_administration(project, "policy.saved", by=by, version=version.number, source=source)
        wake_worker("approvals.tasks.check_history")
    return version


def warnings_about(project: Project, policy: Policy) -> Iterator[str]:
    groups = set(project.groups.values_list("name", flat=True))
    for index, rule in enumerate(policy.rules):
        for name in sorted({*rule.reviewers, *rule.escalate_to} - groups):
            yield f"Line {rule.line}: there is no reviewer group named {name}."
        if rule.action == Action.REVIEW and (count := len(reviewers_in(project, rule.reviewers))) < rule.approvals:
            needs = f"{rule.approvals} approval{'s' * (rule.approvals > 1)}"
            yield f"Line {rule.line}: “{rule.name}” needs {needs}, but has {count} reviewer{'s' * (count != 1)}."
        if rule.limit and rule.limit.sum and 0 < (project.retention_days or 0) < rule.limit.within / timedelta(days=1):
            yield f"Line {rule.line}: sessions are erased sooner than the window ends, which makes a total unknown."
        unconditional = [earlier for earlier in policy.rules[:index] if not earlier.is_conditional]
        if all(any(earlier.covers(tool) for earlier in unconditional) for tool in rule.tools):
            yield f"Line {rule.line}: “{rule.name}” can never apply, because an earlier rule takes all its tools."
        elif laxer := next((earlier for earlier in policy.rules[:index] if _undercuts(earlier, rule)), None):
            both = f"a call that matches both “{laxer.name}” and “{rule.name}”"
            yield f"Line {rule.line}: {both} is decided by the first, which asks for less. Put the stricter one above."


def _undercuts(earlier: Rule, later: Rule) -> bool:
    """Whether an earlier rule can take calls that a stricter, later one is meant for.

    Conditions are often written to exclude each other. A limit cannot be, since any call can go over it.
    """
    has_limit = bool(earlier.limit or later.limit)
    return (
        has_limit and not later.is_catch_all and earlier.shares_a_tool_with(later) and later.is_stricter_than(earlier)
    )
