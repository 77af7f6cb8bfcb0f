from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from approvals.core.freezes import freeze
from approvals.core.restoring import blind_restore_warning, void_open_requests
from approvals.models import Freeze
from dashboard.management.base import DEFAULT_PROJECT, WatchbillCommand
from dashboard.operations.checkpoint_copies import copy_outside
from sessions.changes.deciding import void_waiting_changes
from sessions.log import checkpoints, signing
from sessions.log.segments import COMMAND_LINE


class Command(WatchbillCommand):
    help = "Seal the log now and print the signed checkpoint."

    def add_arguments(self, parser: ArgumentParser) -> None:
        instead = parser.add_mutually_exclusive_group()
        instead.add_argument("--public-key", action="store_true", help="print the verifier key instead")
        instead.add_argument("--rotate-key", action="store_true", help="replace the signing key first")
        instead.add_argument(
            "--new-epoch", action="store_true", help="accept a restored database, and void its requests and changes"
        )
        parser.add_argument("--reason", default="The database was restored.", help="for the log, with --new-epoch")
        parser.add_argument("--freeze", action="store_true", help="with --new-epoch, hold every release until lifted")
        parser.add_argument("--project", default=DEFAULT_PROJECT, metavar="SLUG")
        parser.add_argument("--all-projects", action="store_true")

    def handle(self, **options: Any) -> None:
        if options["freeze"] and not options["new_epoch"]:
            raise CommandError("--freeze goes with --new-epoch.")
        for project in self.projects(None if options["all_projects"] else options["project"]):
            if options["public_key"]:
                self.stdout.write(signing.verifier_key(project))
                continue
            if options["new_epoch"]:
                void_open_requests(project)
                checkpoints.start_epoch(project, by=COMMAND_LINE, reason=options["reason"])
                void_waiting_changes(project)
                if options["freeze"]:
                    freeze(project, Freeze.Scope.PROJECT, "", options["reason"], by=COMMAND_LINE)
                self.stderr.write(blind_restore_warning(project))
            elif options["rotate_key"]:
                checkpoints.rotate_key(project, by=COMMAND_LINE)
            checkpoint = checkpoints.make_checkpoint(project)
            self.stdout.write(checkpoint.note)
            if problem := copy_outside(checkpoint):
                raise CommandError(problem)
