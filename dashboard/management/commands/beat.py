from typing import Any

from dashboard.celery import app
from dashboard.management.base import WatchbillCommand, require_redis


class Command(WatchbillCommand):
    help = "Wake the workers on a timer. Start one."

    def handle(self, **_: Any) -> None:
        require_redis()
        app.start(["--quiet", "beat", "--scheduler=celery.beat.Scheduler"])
