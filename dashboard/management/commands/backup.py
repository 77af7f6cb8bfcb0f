from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from dashboard.audit.backups import back_up
from dashboard.management.base import WatchbillCommand
from sessions.audit.log import COMMAND_LINE, log_administration


class Command(WatchbillCommand):
    help = "Save the database, the keys, artifacts and reports in one file. The server can stay up."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")

    def handle(self, *, file: Path, **_: Any) -> None:
        back_up(file)
        for project in self.projects(None):
            log_administration(project, "backup.made", by=COMMAND_LINE)
        self.stdout.write(f"Saved {file}. It holds every key, so keep it as safe as the data folder.")
