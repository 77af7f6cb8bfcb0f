from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from dashboard.audit.backups import restore
from dashboard.management.base import WatchbillCommand


class Command(WatchbillCommand):
    help = "Replace everything here with a backup. A running server starts again by itself."
    needs_database = False  # It may be damaged, which is the reason for the restore.

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")

    def handle(self, *, file: Path, **_: Any) -> None:
        saved = restore(file)
        self.stdout.write(f"Restored {file}, and withdrew its open approvals. What was here is saved as {saved}.")
