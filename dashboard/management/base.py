import os
import sqlite3
import sys
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError, call_command
from django.db import InterfaceError, OperationalError, connection, connections
from django.db.migrations.recorder import MigrationRecorder
from filelock import FileLock

from dashboard.config.pooled_sqlite.base import DatabaseWrapper
from dashboard.config.restore_files import FOLDERS
from dashboard.config.schema import create_tables, migration_names
from dashboard.operations.backups import back_up_automatically
from sessions.access.models import Project
from sessions.access.projects import create_project
from sessions.changes.command_line import WAITING_EXIT_CODE, WAITING_MESSAGE
from sessions.changes.models import Change
from sessions.infrastructure import redis_sender
from sessions.infrastructure.errors import Refused
from sessions.infrastructure.full_disk import disk_is_full
from sessions.ingest.upgrading import upgrade_sessions
from sessions.log.segments import COMMAND_LINE
from sessions.outbox.alerts import public_address
from sessions.projections.costs.published import update_price_book
from sessions.projections.locking import sessions_to_upgrade

DEFAULT_PROJECT = "default"
DISK_IS_FULL = "The disk is full. Make room, then run this again."


class ChangeWaits(Exception):
    """Ends a command with status 3. Raise it outside any transaction, or the change would be rolled back."""

    def __init__(self, change: Change) -> None:
        address = public_address() + change.get_absolute_url()
        super().__init__(WAITING_MESSAGE.format(change_id=change.pk, change_url=address))


class WatchbillCommand(BaseCommand):
    """Prepares the database on first use, and reports a failure in a sentence."""

    needs_database = True
    works_on_a_full_disk = False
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
            if self.works_on_a_full_disk and isinstance(store := connections["default"], DatabaseWrapper):
                store.open_even_without_room()
            if self.needs_database:
                prepare_database()
            return super().execute(*args, **options)
        except ChangeWaits as waiting:
            print(waiting, file=options.get("stderr") or sys.stderr)
            raise SystemExit(WAITING_EXIT_CODE) from None
        except ValidationError as error:
            message = " ".join(error.messages)
        except (InterfaceError, OperationalError, sqlite3.OperationalError) as error:
            problem = " ".join(str(error).split())
            message = DISK_IS_FULL if disk_is_full(error) else f"The database cannot be used: {problem}"
        except (CommandError, Refused) as error:
            message = str(error)
        except OSError as error:
            problem = DISK_IS_FULL if disk_is_full(error) else f"{error.strerror}."
            message = f"{error.filename}: {problem}" if error.filename else problem
        except KeyboardInterrupt:
            message = "Interrupted."
        finally:
            redis_sender.finish()
        print(message, file=options.get("stderr") or sys.stderr)
        raise SystemExit(1)

    def project(self, slug: str) -> Project:
        """The project of this name, made if it is new."""
        if project := Project.objects.filter(slug=slug).first():
            return project
        project = create_project(slug, slug.capitalize(), by=COMMAND_LINE)
        if slug != DEFAULT_PROJECT:
            self.stderr.write(f"Created a new project, {slug}.", style_func=str)
        return project

    def projects(self, slug: str | None) -> list[Project]:
        """One existing project, or all of them."""
        projects = list(Project.objects.filter(**({"slug": slug} if slug else {})).order_by("slug"))
        if slug and not projects:
            raise CommandError(f"There is no project named {slug}.")
        return projects


def add_project_option(parser: ArgumentParser) -> None:
    parser.add_argument("--project", default=DEFAULT_PROJECT, metavar="SLUG", help="created if new (default: default)")


def require_redis() -> None:
    if not settings.REDIS_URL:
        raise CommandError("Set REDIS_URL first. Without it, `watchbill serve` does this work itself.")


def prepare_database() -> None:
    with FileLock(settings.WATCHBILL_HOME / "migration.lock"):
        migrate()
        update_price_book()
        if sessions_to_upgrade().exists():
            _upgrade_sessions()
        if not Project.objects.exists():
            create_project(DEFAULT_PROJECT, "Default", by=COMMAND_LINE)


def migrate() -> None:
    recorder = MigrationRecorder(connection)
    applied = recorder.applied_migrations()
    if is_new := not applied:
        create_tables()
        applied = recorder.applied_migrations()
    if any(each not in applied for each in migration_names()):
        if not is_new and not os.environ.get("DATABASE_URL"):
            saved = back_up_automatically("upgrade", FOLDERS[:1])
            print(f"Upgrading the database. It was saved first, as {saved}.", file=sys.stderr)
        call_command("migrate", verbosity=0, skip_checks=True)


def _upgrade_sessions() -> None:
    from tqdm import tqdm

    print("Reading the log into the new tables. If this is interrupted, it carries on next time.", file=sys.stderr)
    for _ in tqdm(upgrade_sessions(), total=sessions_to_upgrade().count(), disable=None):
        pass
