from contextlib import contextmanager
from importlib import import_module

from django.db import connection

GUARDS = import_module("sessions.migrations.0002_guard_log_and_index_text").GUARDS


@contextmanager
def unguarded_log():
    """Do what a database's administrator can: drop the log's triggers, and put them back afterwards."""
    statements = GUARDS[connection.vendor]
    on_table = " ON agent_sessions_segment" if connection.vendor == "postgresql" else ""
    with connection.cursor() as cursor:
        for statement in statements:
            if statement.startswith("CREATE TRIGGER"):
                cursor.execute(f"DROP TRIGGER {statement.split()[2]}{on_table}")
        yield
        for statement in statements:
            cursor.execute(statement)
