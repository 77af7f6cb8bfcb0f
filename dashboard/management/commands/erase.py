from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from dashboard.management.base import DEFAULT_PROJECT, WatchbillCommand
from dashboard.operations.erasure import erase_session
from sessions.domain.lenient import identifier
from sessions.log.segments import COMMAND_LINE
from sessions.projections.aliases import session_named


class Command(WatchbillCommand):
    help = "Erase a session's content permanently. Its amounts, and who decided what, remain."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("session", metavar="SESSION")
        parser.add_argument("--reason", required=True, metavar="TEXT", help="it stays in the log")
        parser.add_argument("--project", default=DEFAULT_PROJECT, metavar="SLUG")

    def handle(self, *, session: str, reason: str, **options: Any) -> None:
        [project] = self.projects(options["project"])
        if not (found := session_named(project, identifier(session)).first()):
            raise CommandError(f"There is no session {session} in {project.slug}.")
        erase_session(found, reason, by=COMMAND_LINE)
        self.stdout.write(f"Erased {found.key}. Backups, downloaded reports and OpenAI's own copy are not affected.")
