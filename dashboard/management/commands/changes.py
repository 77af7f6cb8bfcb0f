from argparse import ArgumentParser
from typing import Any

from dashboard.management.base import DEFAULT_PROJECT, ChangeWaits, WatchbillCommand
from sessions.changes.models import waiting_changes
from sessions.changes.proposing import submit
from sessions.changes.second_admin import TURN_OFF, turn_on
from sessions.log.segments import COMMAND_LINE


class Command(WatchbillCommand):
    help = "Require a second admin for changes to the rules, propose to stop, or list the changes that wait."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["on", "off", "list"])
        parser.add_argument("--project", default=DEFAULT_PROJECT, metavar="SLUG", help="(default: default)")

    def handle(self, *, action: str, **options: Any) -> None:
        [project] = self.projects(options["project"])
        if action == "on" and (withdrawn := turn_on(project, by=COMMAND_LINE)):
            self.stdout.write(f"Withdrew {withdrawn} open invitation or reset link{'s' * (withdrawn > 1)}.")
        if action == "off" and (held := submit(project, [TURN_OFF.step()], by=COMMAND_LINE)):
            raise ChangeWaits(held)
        needed = "two admins" if project.second_admin else "one admin"
        self.stdout.write(f"Changes to the rules of {project.slug} need {needed}.")
        for change in waiting_changes(project):
            self.stdout.write(f"{change.pk}: {change.title}. Proposed by {change.by}.")
