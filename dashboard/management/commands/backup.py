import sqlite3
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError
from django.db import OperationalError

from dashboard.management.base import WatchbillCommand
from dashboard.operations.backups import back_up
from sessions.infrastructure.full_disk import disk_is_full
from sessions.log.segments import COMMAND_LINE, log_administration


class Command(WatchbillCommand):
    help = "Save the database, the keys, artifacts and reports in one file. The server can stay up."
    works_on_a_full_disk = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")

    def handle(self, *, file: Path, **_: Any) -> None:
        try:
            back_up(file)
        except (OSError, sqlite3.OperationalError) as error:
            if disk_is_full(error):
                raise CommandError(
                    f"Nothing was saved, because the disk is full. Put {file.name} on another."
                ) from None
            raise
        try:
            for project in self.projects(None):
                log_administration(project, "backup.made", by=COMMAND_LINE)
        except OperationalError as error:
            if not disk_is_full(error):
                raise
            self.stderr.write("The data folder's disk is full, so this backup is not recorded.", style_func=str)
        self.stdout.write(f"Saved {file}. It holds every key, so keep it as safe as the data folder.")
