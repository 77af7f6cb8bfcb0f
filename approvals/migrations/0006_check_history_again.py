"""Check stored sessions against each project's policy again, since more kinds of call are now understood."""

from django.db import migrations

CHECK_AGAIN = """UPDATE approvals_policyversion SET checked_through = 0
                 WHERE id IN (SELECT MAX(id) FROM approvals_policyversion GROUP BY project_id)"""


class Migration(migrations.Migration):
    dependencies = [("approvals", "0005_tell_namesakes_apart"), ("agent_sessions", "0011_read_again")]
    operations = [migrations.RunSQL(CHECK_AGAIN)]
