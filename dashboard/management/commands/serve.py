from argparse import ArgumentParser
from typing import Any

from dashboard.config.server import listen, public_url, run_server
from dashboard.management.base import DEFAULT_PROJECT, WatchbillCommand
from sessions.access.links import issue_link
from sessions.access.models import Link, Role, User


class Command(WatchbillCommand):
    help = "Run the dashboard."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *, host: str, port: int, **_: Any) -> None:
        listener = listen(host, port)
        url = public_url(listener)
        greeting = f"Watchbill is at {url}/"
        if not User.objects.exists():
            path = issue_link(self.project(DEFAULT_PROJECT), Link.Purpose.FIRST_ACCOUNT, roles=Role.values)
            greeting += f"\nCreate the first account with this link, which works once:\n\n  {url}{path}\n"
        run_server(listener, greeting)
