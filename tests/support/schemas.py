"""`make schema`: run the migrations on each database, and keep what they make in `dashboard/config/schema`."""

import os
import re
import subprocess
import sys
from tempfile import TemporaryDirectory

import django
from django.core.management import call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from tests.support.programs import postgresql

# The migrations' own record, and what Django adds after any of them for an admin site that Watchbill does not have.
BOOKKEEPING = {"django_migrations", "django_content_type", "auth_permission"}
_ABOUT_ROWS = re.compile(r"\s*(SELECT|INSERT|UPDATE|DELETE|SAVEPOINT|RELEASE)\b")
_SQLITE_OBJECTS = """
    SELECT sql FROM sqlite_master
    WHERE sql IS NOT NULL AND name NOT IN ('django_migrations', 'sqlite_sequence')
      AND name NOT IN (SELECT name FROM pragma_table_list WHERE type = 'shadow')
    ORDER BY type != 'table', tbl_name, type, name"""


def write_schema():
    django.setup()
    from dashboard.config.schema import END_OF_STATEMENT, schema_file

    (recorder := MigrationRecorder(connection)).ensure_schema()
    statements = _migrate_sqlite() if connection.vendor == "sqlite" else _migrate_postgresql()
    if filled := [model._meta.db_table for model in django.apps.apps.get_models() if _has_rows(model)]:
        sys.exit(f"A migration puts rows in {', '.join(filled)}, and the schema would not have them.")
    header = ["-- Written by `make schema`, from these migrations. Do not edit it."]
    header += [f"-- {app}.{name}" for app, name in sorted(recorder.applied_migrations())]
    body = END_OF_STATEMENT.join(each.strip().rstrip(";") for each in statements)
    schema_file(connection.vendor).write_text("\n".join([*header, "", f"{body};\n"]), encoding="utf-8")


def _has_rows(model):
    return model._meta.db_table not in BOOKKEEPING and model._base_manager.exists()


def _migrate_sqlite():
    call_command("migrate", verbosity=0, skip_checks=True)
    with connection.cursor() as cursor:
        return [sql for (sql,) in cursor.execute(_SQLITE_OBJECTS)]


def _migrate_postgresql():
    """The statements as they were run. What `pg_dump` writes suits only its own version of the server."""
    statements = []

    def keep(execute, sql, params, many, context):
        if not _ABOUT_ROWS.match(sql):
            statements.append(connection.ops.compose_sql(sql, params) if params else sql)
        return execute(sql, params, many, context)

    with connection.execute_wrapper(keep):
        call_command("migrate", verbosity=0, skip_checks=True)
    return statements


def check_schemas():
    django.setup()
    from dashboard.config.schema import migration_names, read_schema

    for vendor in ("sqlite", "postgresql"):
        if differing := set(migration_names()) ^ set(read_schema(vendor)[0]):
            sys.exit(f"Run `make schema`, for {', '.join(sorted(map('.'.join, differing)))}.")


def write_schemas():
    with postgresql() as server, TemporaryDirectory() as home:
        for url in ("", server):
            env = {"WATCHBILL_HOME": home, "DATABASE_URL": url}
            script = "from tests.support.schemas import write_schema; write_schema()"
            subprocess.run([sys.executable, "-c", script], env=os.environ | env, check=True)


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    check_schemas() if sys.argv[1:] == ["--check"] else write_schemas()
