from typing import Any

from dashboard.management.base import WatchbillCommand
from dashboard.operations.move_to_postgresql import move_to_postgresql


class Command(WatchbillCommand):
    help = "Move the SQLite database into the empty PostgreSQL one at DATABASE_URL. Stop the server first."
    needs_database = False

    def handle(self, **_: Any) -> None:
        self.stdout.write(
            f"Moved, and the log verifies. Delete {move_to_postgresql()} once you have checked the result."
        )
