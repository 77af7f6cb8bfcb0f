"""Have every session projected and joined again, since more of what they hold is now understood."""

from django.db import migrations

READ_AGAIN = """UPDATE agent_sessions_stream SET unprojected_from = 0
                WHERE id IN (SELECT stream_id FROM agent_sessions_session WHERE last_seen_at IS NOT NULL)"""


class Migration(migrations.Migration):
    dependencies = [("agent_sessions", "0010_real_traffic")]
    operations = [migrations.RunSQL(READ_AGAIN)]
