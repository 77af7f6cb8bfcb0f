"""Let the table of calls to OpenAI hold every kind of message."""

import django.db.models.deletion
from django.db import migrations, models

IDENTITY = ["project", "session_id", "kind", "subject"]


class Migration(migrations.Migration):
    dependencies = [("agent_sessions", "0003_find_calls_by_id")]

    operations = [
        migrations.AlterModelTable("Errand", "agent_sessions_errand"),
        migrations.RenameModel("Errand", "Message"),
        migrations.AlterField(
            "Message",
            "project",
            models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="outbox",
                to="agent_sessions.project",
            ),
        ),
        migrations.RemoveConstraint("Message", "one_errand_per_subject"),
        migrations.AddIndex("Message", models.Index(fields=IDENTITY, name="messages_by_subject")),
        migrations.AddConstraint(
            "Message",
            models.UniqueConstraint(
                fields=IDENTITY, condition=~models.Q(session_id=""), name="one_message_per_subject"
            ),
        ),
    ]
