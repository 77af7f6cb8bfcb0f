"""Put every session's cursor back to the start. The next command projects them again, one to a transaction."""

from typing import Any

from django.db import migrations

# Otherwise SQLite keeps each fingerprint twice, in the table and in its primary key's index.
LEAN_FINGERPRINTS = """CREATE TABLE agent_sessions_fingerprint
                       (value BLOB NOT NULL, session_id bigint NOT NULL, PRIMARY KEY (session_id, value)) WITHOUT ROWID"""


def project_again(apps: Any, editor: Any) -> None:
    if editor.connection.vendor == "sqlite":
        editor.execute("DROP TABLE agent_sessions_fingerprint")
        editor.execute(LEAN_FINGERPRINTS)
    editor.execute(
        "UPDATE agent_sessions_stream SET unprojected_from = 0 WHERE id IN (SELECT stream_id FROM agent_sessions_session)"
    )
    # Marks them as having rows to replace, even one whose only batch could not be merged.
    editor.execute("UPDATE agent_sessions_session SET last_seen_at = started_at WHERE last_seen_at IS NULL")


class Migration(migrations.Migration):
    dependencies = [("agent_sessions", "0008_point_into_the_log")]
    operations = [migrations.RunPython(project_again)]
