from typing import Any

from django.core.management import call_command
from django.db import migrations


def make_table(apps: Any, editor: Any) -> None:
    call_command("createcachetable", "dashboard_cache", database=editor.connection.alias, verbosity=0)


def drop_table(apps: Any, editor: Any) -> None:
    editor.execute("DROP TABLE dashboard_cache")


class Migration(migrations.Migration):
    dependencies = [("dashboard", "0002_saved_views")]

    operations = [migrations.RunPython(make_table, drop_table)]
