from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.utils import timezone

from approvals.core.restoring import blind_restore_warning
from approvals.models import BlindRestore
from dashboard.management.base import WatchbillCommand
from dashboard.operations.backups import restore


class Command(WatchbillCommand):
    help = "Replace everything here with a backup. A running server starts again by itself."
    needs_database = False  # It may be damaged, which is the reason for the restore.

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")
        parser.add_argument("--freeze", action="store_true", help="start with every project frozen")

    def handle(self, *, file: Path, freeze: bool, **_: Any) -> None:
        started = timezone.now()
        saved = restore(file, freeze=freeze)
        self.stdout.write(f"Restored {file}, and withdrew its open approvals. What was here is saved as {saved}.")
        if freeze:
            self.stdout.write("Every project is frozen. An operator lifts that under Approvals → Freezes.")
        for blind in BlindRestore.objects.filter(at__gte=started):
            self.stderr.write(blind_restore_warning(blind.project))
