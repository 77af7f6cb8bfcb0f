"""Content is now kept only in the log. What is dropped here is derived, and 0009 has it all projected again."""

from typing import Any

from django.db import migrations

EMPTY_THE_INDEX = {
    "sqlite": "INSERT INTO passage_index (passage_index) VALUES ('delete-all')",
    "postgresql": "TRUNCATE passage_index",
}


def drop_copies(apps: Any, editor: Any) -> None:
    editor.execute(EMPTY_THE_INDEX[editor.connection.vendor])
    editor.execute("DELETE FROM agent_sessions_passage")
    editor.execute("DELETE FROM agent_sessions_item")


class Migration(migrations.Migration):
    dependencies = [("agent_sessions", "0006_find_work_by_index")]
    operations = [
        migrations.DeleteModel("Draft"),
        migrations.DeleteModel("Fingerprint"),
        migrations.RunPython(drop_copies),
    ]
