"""Export a project's configuration, and make the project match a file.

A file is applied once. That finds every refusal, with its line, and gives the difference as the project's own export
before and after. A check is an apply that is rolled back, so the two cannot disagree.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import unified_diff
from functools import partial

from django.db import transaction

from dashboard.as_code import alerts, budgets, groups, policy, prices
from dashboard.as_code.document import SECTIONS, Section, read_sections
from dashboard.as_code.nodes import with_line_of
from dashboard.as_code.outcome import Outcome, Result
from dashboard.as_code.plan import Plan
from sessions.access.guard import lock_rules
from sessions.access.models import ApiKey, Project
from sessions.access.reviewer_needs import shortages
from sessions.changes.kinds import KINDS, Kind, Step, register
from sessions.changes.models import waiting_changes
from sessions.changes.proposing import submit
from sessions.domain.exact_json import Json
from sessions.log.segments import log_administration
from sessions.outbox.alerts import public_address
from sessions.projections.costs.book import lock_prices

_TITLE = "Apply a configuration file"
_MODULES = {"policy": policy, "groups": groups, "budgets": budgets, "prices": prices, "alerts": alerts}


def export_configuration(project: Project) -> str:
    return "".join(_export(project, SECTIONS).values())


def apply_configuration(
    project: Project, source: str, secrets: Mapping[str, str], *, by: ApiKey | str, check: bool = False
) -> Outcome:
    sections = read_sections(source)
    # Before the locks, since a replay is slow.
    replayed = policy.effects(project, sections["policy"]) if "policy" in sections else []
    with transaction.atomic():
        if "prices" in sections:
            lock_prices(project.pk)  # First, as setting a price on the page does.
        lock_rules(project)
        plan = _plan(project, sections, secrets, owner=None if isinstance(by, str) else str(by.owner))
        outcome = Outcome(Result.UNCHANGED, effects=replayed, warnings=plan.warnings)
        change = submit(project, [step for _, step in plan.steps], by=by, apply=partial(_apply, plan, outcome))
        if check:
            transaction.set_rollback(True)
    if change and not check:
        outcome.status = Result.WAITING
        outcome.change_id, outcome.change_url = change.pk, public_address() + change.get_absolute_url()
    elif plan.changed:
        outcome.status = Result.WOULD_WAIT if change else Result.WOULD_APPLY if check else Result.APPLIED
    if not check:
        outcome.warnings += _earlier_files(project, but=outcome.change_id)
    return outcome


def _plan(project: Project, sections: dict[str, Section], secrets: Mapping[str, str], owner: str | None) -> Plan:
    plan = Plan(project, sections, secrets)
    for name in (name for name in SECTIONS if name in sections):
        planned = len(plan.steps + plan.last_steps)
        _MODULES[name].plan(plan, sections[name])
        if len(plan.steps + plan.last_steps) > planned:
            plan.changed.append(name)
    if plan.changed:
        heading = sections[plan.changed[0]].key, _APPLY.step(sections=plan.changed, owner=owner)
        plan.steps = [heading, *plan.steps, *plan.last_steps]
    return plan


def _apply(plan: Plan, outcome: Outcome, project: Project, steps: Sequence[Step], by: str) -> None:
    """Apply the plan's steps, and note in `outcome` what they do."""
    before, short = _export(project, plan.changed), shortages(project)
    for (node, _), step in zip(plan.steps, steps, strict=True):
        with with_line_of(node):
            outcome.effects += KINDS[step.kind].apply_with_cautions(project, step.arguments, by)
    after = _export(project, plan.changed)
    outcome.difference = "".join(_difference(name, before[name], after[name]) for name in plan.changed)
    if "policy" in plan.sections:
        outcome.warnings += policy.warnings(project, plan.sections["policy"])
    if "groups" in plan.changed:
        outcome.warnings += [each for each in shortages(project) if each not in short]


def _earlier_files(project: Project, *, but: int | None) -> list[str]:
    """Warn of earlier files' changes that still wait.

    Reverting a file does not withdraw the change that it proposed.
    """
    others = (each for each in waiting_changes(project) if each.pk != but)
    return [
        f"Change {each.pk}, from an earlier file, still waits. Withdraw it if it is no longer wanted."
        for each in others
        if each.title.startswith(_TITLE)
    ]


def _export(project: Project, sections: Iterable[str]) -> dict[str, str]:
    return {name: _MODULES[name].export(project) for name in sections}


def _difference(section: str, before: str, after: str) -> str:
    lines = unified_diff(before.split("\n")[:-1], after.split("\n")[:-1], n=2, lineterm="")
    return "".join(f"@@ {section} @@\n" if line.startswith("@@") else f"{line}\n" for line in list(lines)[2:])


class ApplyFile(Kind):
    """Heads the file's steps, so that the log says where they came from."""

    name = "config.apply"

    def title(self, arguments: Json) -> str:
        return f"{_TITLE} ({', '.join(arguments['sections'])})"

    def state(self, project: Project, arguments: Json) -> str:
        return ""

    def apply(self, project: Project, arguments: Json, by: str) -> None:
        log_administration(project, "config.applied", by=by, **arguments)

    def cautions(self, project: Project, arguments: Json) -> Iterator[str]:
        if owner := arguments["owner"]:
            yield f"Anyone who can use {owner}’s key could have sent this file. Do not approve one that you wrote."

    def apply_with_cautions(self, project: Project, arguments: Json, by: str) -> list[str]:
        self.apply(project, arguments, by)
        return []  # Its caution is for whoever approves.


_APPLY = register(ApplyFile())
