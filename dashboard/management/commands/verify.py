from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from dashboard.management.base import WatchbillCommand
from sessions.audit.verify import verify_log


class Command(WatchbillCommand):
    help = "Check the log's hash chains. The status is 1, and the first fault is named, if anything was changed."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--project", metavar="SLUG", help="check only this project")

    def handle(self, **options: Any) -> None:
        for project in self.projects(options["project"]):
            result = verify_log(project)
            if result.fault:
                raise CommandError(result.fault)
            counts = f"records: {result.records:,}, segments: {result.segments:,}, streams: {result.streams:,}"
            self.stdout.write(f"The log of {project.slug} is intact ({counts}).")
