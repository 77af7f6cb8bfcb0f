"""The tables that the migrations make, kept as SQL. Django takes ten seconds to work them out for a new database.

`make schema` writes the files. One that is behind is still right: the newer migrations are run after it.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from django.apps import apps
from django.db import connection, transaction
from django.db.migrations.recorder import MigrationRecorder

END_OF_STATEMENT = ";\n\n"


def migration_names() -> Iterator[tuple[str, str]]:
    """Each with its app. Django would import them all to tell, which is a tenth of a command's time."""
    for app in apps.get_app_configs():
        yield from ((app.label, file.stem) for file in Path(app.path, "migrations").glob("[0-9]*.py"))


def schema_file(vendor: str) -> Path:
    return Path(__file__).with_name(f"{vendor}.sql")


def read_schema(vendor: str) -> tuple[list[tuple[str, str]], list[str]]:
    """The migrations that it stands for, and its statements."""
    header, _, body = schema_file(vendor).read_text(encoding="utf-8").partition("\n\n")
    return re.findall(r"^-- (\w+)\.(\w+)$", header, re.MULTILINE), body.rstrip(";\n").split(END_OF_STATEMENT)


def create_tables() -> None:
    """In a database that no migration has touched. It makes all of them or none."""
    migrations, statements = read_schema(connection.vendor)
    if not set(migrations) <= set(migration_names()):  # A library is older than the one that the file was made with.
        return
    (recorder := MigrationRecorder(connection)).ensure_schema()
    with transaction.atomic(), connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
        recorder.migration_qs.bulk_create(recorder.Migration(app=app, name=name) for app, name in migrations)
