import os
from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from dashboard.gateway.upstreams import add_upstream, remove_upstream
from dashboard.management.base import WatchbillCommand, add_project_option
from sessions.connectors.remote import OPENAI_URL
from sessions.log.segments import COMMAND_LINE


class Command(WatchbillCommand):
    help = "Name the services that the gateway calls."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="add one, with the key in OPENAI_API_KEY")
        add.add_argument("name")
        add.add_argument("--base-url", default=OPENAI_URL, metavar="URL", help=f"default: {OPENAI_URL}")
        remove = actions.add_parser("remove", help="forget one and its key")
        remove.add_argument("name")
        for each in (add, remove, actions.add_parser("list", help="print each one's name and address")):
            add_project_option(each)

    def handle(self, *, action: str, **options: Any) -> None:
        project = self.project(options["project"])
        if action == "list":
            for upstream in project.upstreams.order_by("name"):
                self.stdout.write(f"{upstream.name}\t{upstream.base_url}")
        elif action == "remove":
            remove_upstream(project, options["name"], by=COMMAND_LINE)
        elif key := os.environ.get("OPENAI_API_KEY"):
            upstream = add_upstream(project, options["name"], options["base_url"], key, by=COMMAND_LINE)
            self.stdout.write(f"Added {upstream.name}. Applications reach it at /gateway/{upstream.name}/v1.")
        else:
            raise CommandError("Set OPENAI_API_KEY to the upstream's key.")
