from typing import Any

from dashboard.celery import app
from dashboard.management.base import WatchbillCommand, require_redis


class Command(WatchbillCommand):
    help = "Run the scheduler for background tasks (Celery beat). Start exactly one."

    def handle(self, **_: Any) -> None:
        require_redis()
        app.start(["--quiet", "beat", "--scheduler=celery.beat.Scheduler"])
