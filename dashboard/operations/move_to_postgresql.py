"""Move an embedded install's database into an empty PostgreSQL one."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import OperationalError, connection, connections, models, transaction

from dashboard.config.home import MOVED
from dashboard.operations.integrity import verify_project
from sessions.access.models import Project
from sessions.infrastructure.errors import Refused
from sessions.log.signing import signing_lock
from sessions.projections.search.index import index_stored_passages

SOURCE = "embedded"
ROWS_AT_A_TIME = 50  # A row can hold 32 MiB.
_MADE_BY_MIGRATING = ("auth", "contenttypes")


def move_to_postgresql() -> Path:
    """Return the SQLite file's new name. Nothing changes unless the copy verifies."""
    file = Path(settings.WATCHBILL_HOME) / "watchbill.sqlite3"
    if connection.vendor != "postgresql":
        raise Refused("Set DATABASE_URL to the PostgreSQL database to move into.")
    if not file.exists():
        raise Refused(f"There is no {file} to move.")
    call_command("migrate", verbosity=0, skip_checks=True)
    if Project.objects.exists():
        raise Refused("That database has been used. Move into a new, empty one before you run any other command on it.")
    copied = [
        each for each in apps.get_models(include_auto_created=True) if each._meta.app_label not in _MADE_BY_MIGRATING
    ]
    with signing_lock(), _opened(file), transaction.atomic(using=SOURCE), transaction.atomic():
        for model in copied:
            _copy(model)
        with connection.cursor() as cursor:
            for statement in connection.ops.sequence_reset_sql(no_style(), copied):
                cursor.execute(statement)
        index_stored_passages()
        for project in Project.objects.all():
            if fault := verify_project(project).fault:
                raise Refused(f"Nothing was moved. {fault}")
    # Two stores must not go on under one signing key.
    file.with_name(MOVED).touch()
    return file.rename(file.with_name("moved-to-postgresql.sqlite3"))


@contextmanager
def _opened(file: Path) -> Iterator[None]:
    """Open the SQLite file exclusively. What a server acknowledged after the copy would be left behind."""
    options = {"init_command": "PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT", "timeout": 1}
    embedded = {"ENGINE": "django.db.backends.sqlite3", "NAME": file, "OPTIONS": options}
    connections.settings[SOURCE] = connections.configure_settings({"default": embedded})["default"]
    try:
        connections[SOURCE].ensure_connection()
    except OperationalError as error:
        raise Refused(f"{file} cannot be moved ({error}). Stop the server, and any other command, first.") from error
    try:
        call_command("migrate", database=SOURCE, verbosity=0, skip_checks=True)
        yield
    finally:
        connections[SOURCE].close()


def _copy(model: type[models.Model]) -> None:
    rows = model._base_manager.using(SOURCE).iterator(ROWS_AT_A_TIME)
    while chunk := list(islice(rows, ROWS_AT_A_TIME)):
        model._base_manager.using("default").bulk_create(chunk)
