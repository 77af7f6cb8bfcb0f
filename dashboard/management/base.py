import os
import sys
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError, call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from dashboard.audit.backups import back_up_automatically
from dashboard.audit.switching import FOLDERS
from sessions.access.models import Project
from sessions.access.projects import create_project
from sessions.audit.log import COMMAND_LINE
from sessions.costs.published import update_price_book
from sessions.errors import Refused

DEFAULT_PROJECT = "default"


class WatchbillCommand(BaseCommand):
    """Prepares the database on first use, and reports a failure in a sentence."""

    needs_database = True
    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        "--force-color",
        "--no-color",
        "--pythonpath",
        "--settings",
        "--traceback",
        "--verbosity",
        "--version",
    }

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            if self.needs_database:
                prepare_database()
            return super().execute(*args, **options)
        except ValidationError as error:
            message = " ".join(error.messages)
        except OperationalError as error:
            message = f"The database cannot be used: {' '.join(str(error).split())}"
        except (CommandError, Refused) as error:
            message = str(error)
        except OSError as error:
            message = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
        except KeyboardInterrupt:
            message = "Interrupted."
        print(message, file=options.get("stderr") or sys.stderr)
        raise SystemExit(1)

    def project(self, slug: str) -> Project:
        """The project of this name, made if it is new."""
        if project := Project.objects.filter(slug=slug).first():
            return project
        project = create_project(slug, slug.capitalize(), by=COMMAND_LINE)
        if slug != DEFAULT_PROJECT:
            self.stderr.write(f"Made a new project, {slug}.", style_func=str)
        return project

    def projects(self, slug: str | None) -> list[Project]:
        """One existing project, or all of them."""
        projects = list(Project.objects.filter(**({"slug": slug} if slug else {})).order_by("slug"))
        if slug and not projects:
            raise CommandError(f"There is no project named {slug}.")
        return projects


def add_project_option(parser: ArgumentParser) -> None:
    parser.add_argument("--project", default=DEFAULT_PROJECT, metavar="SLUG", help="made if new (default: default)")


def require_redis() -> None:
    if not settings.REDIS_URL:
        raise CommandError("Set REDIS_URL first. Without it, `watchbill serve` does this work itself.")


def prepare_database() -> None:
    with FileLock(settings.WATCHBILL_HOME / "migration.lock"):
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            if executor.loader.applied_migrations and not os.environ.get("DATABASE_URL"):
                saved = back_up_automatically("upgrade", FOLDERS[:1])
                print(f"Upgrading the database. It was saved first, as {saved}.", file=sys.stderr)
            call_command("migrate", verbosity=0, skip_checks=True)
        update_price_book()
        if not Project.objects.exists():
            create_project(DEFAULT_PROJECT, "Default", by=COMMAND_LINE)
