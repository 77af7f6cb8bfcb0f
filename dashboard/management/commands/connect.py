import os
from argparse import ArgumentParser
from datetime import date
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from dashboard.management.base import WatchbillCommand, add_project_option
from sessions.connectors.connections import connect, set_webhook_secret
from sessions.connectors.remote import OPENAI_URL
from sessions.log.segments import COMMAND_LINE


class Command(WatchbillCommand):
    help = "Follow the OpenAI project of OPENAI_API_KEY, and backfill it. OPENAI_WEBHOOK_SECRET is kept too, if set."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--base-url", metavar="URL", help=f"default: OPENAI_BASE_URL, or {OPENAI_URL}")
        parser.add_argument("--since", type=date.fromisoformat, metavar="YYYY-MM-DD", help="default: all its history")
        add_project_option(parser)

    def handle(self, *, base_url: str | None, since: date | None, **options: Any) -> None:
        key = os.environ.get("OPENAI_API_KEY")
        if not key:
            raise CommandError("Set OPENAI_API_KEY to a key of the OpenAI project to follow.")
        project = self.project(options["project"])
        connection = connect(
            project, key, base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL, since, by=COMMAND_LINE
        )
        if webhook_secret := os.environ.get("OPENAI_WEBHOOK_SECRET"):
            set_webhook_secret(connection, webhook_secret, by=COMMAND_LINE)
        follower = "follow" if settings.REDIS_URL else "serve"
        self.stdout.write(f"Connected {project.slug}. Its sessions are captured while `watchbill {follower}` runs.")
