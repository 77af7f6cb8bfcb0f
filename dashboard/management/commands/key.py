from argparse import ArgumentParser
from typing import Any

from django.db import transaction

from dashboard.management.base import ChangeWaits, WatchbillCommand, add_project_option
from sessions.access.models import Scope
from sessions.access.people import find_member, parse_choices
from sessions.changes.credentials import new_key
from sessions.changes.proposing import submit
from sessions.log.segments import COMMAND_LINE


class Command(WatchbillCommand):
    help = "Create an API key and print it. It cannot be shown again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_subparsers(dest="action", required=True).add_parser("add", help=self.help)
        add.add_argument("name")
        add.add_argument("--scope", required=True, help=f"comma-separated: {', '.join(Scope.values)}")
        add.add_argument("--user", help="the key's owner, which the review and configure scopes need")
        add_project_option(add)

    def handle(self, *, name: str, scope: str, user: str | None, **options: Any) -> None:
        scopes = parse_choices(Scope.values, scope, "scope")
        with transaction.atomic():
            project = self.projects(options["project"])[0] if user else self.project(options["project"])
            owner = find_member(project, user) if user else None
            step, secret = new_key(name, scopes, owner)
            held = submit(project, [step], by=COMMAND_LINE)
        self.stdout.write(secret)
        if held:
            self.stderr.write("Keep this key. It works once the change is approved.", style_func=str)
            raise ChangeWaits(held)
