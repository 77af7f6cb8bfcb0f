from argparse import ArgumentParser
from typing import Any

from dashboard.celery import app
from dashboard.management.base import WatchbillCommand, require_redis


class Command(WatchbillCommand):
    help = "Run background tasks. Start as many as you need."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--concurrency", type=int, default=4, help="tasks at once (default: 4)")

    def handle(self, *, concurrency: int, **_: Any) -> None:
        require_redis()
        app.start(["--quiet", "worker", "--pool=threads", f"--concurrency={concurrency}", "--without-mingle"])
