import sys
from argparse import ArgumentParser
from importlib.resources import files
from io import TextIOWrapper
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from approvals.core.policy_changes import SAVE_POLICY
from approvals.core.policy_preview import preview
from approvals.core.policy_versions import current_version, policy_in, warnings_about
from approvals.core.unapproved_calls import check_history
from approvals.policy.nodes import decode_file
from approvals.policy.reading import MAX_POLICY_CHARACTERS, read_policy
from approvals.policy.rules import Action, Rule
from dashboard.management.base import ChangeWaits, WatchbillCommand, add_project_option
from sessions.changes.proposing import submit
from sessions.log.segments import COMMAND_LINE


class Command(WatchbillCommand):
    help = "Load a policy, check one without loading it, or print the current or the starter policy."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["load", "check", "show", "starter"])
        parser.add_argument("file", nargs="?", type=Path, help="YAML, to load or check")
        add_project_option(parser)

    def handle(self, *, action: str, file: Path | None, **options: Any) -> None:
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # What `show` prints must load again, whatever the locale.
        if action == "starter":
            self.stdout.write(files("approvals.policy").joinpath("starter.yaml").read_text("utf-8"))
            return
        project = self.project(options["project"]) if action == "load" else self.projects(options["project"])[0]
        version = current_version(project)
        if action == "show":
            self.stdout.write(version.source if version else "rules: []")
            return
        if file is None:
            raise CommandError(f"Name the file to {action}.")
        policy = read_policy(source := _read(file))
        for warning in warnings_about(project, policy):
            self.stderr.write(f"Warning. {warning}", style_func=str)
        for effect in preview(project, policy, policy_in(version)):
            self.stdout.write(
                f"{_describe(effect.rule)}: {effect.count} recorded, {effect.changed} treated differently"
            )
        if action == "load":
            if held := submit(project, [SAVE_POLICY.step(source=source)], by=COMMAND_LINE):
                raise ChangeWaits(held)
            self.stdout.write(f"Version {project.policies.latest('number').number} is now the policy.")
            check_history()


def _read(file: Path) -> str:
    with file.open("rb") as opened:
        content = opened.read(4 * MAX_POLICY_CHARACTERS + 8)
    return decode_file(content)


def _describe(rule: Rule | None) -> str:
    if rule is None:
        return "No rule"
    reach = "" if rule.action == Action.ALLOW else f", {rule.reach.replace('_', ' ')}"
    return f"{rule.name} ({rule.action}{reach})"
