"""Tell when a session last did something from when its records last arrived."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("agent_sessions", "0011_read_again")]
    operations = [
        migrations.AddField("session", "last_active_at", models.DateTimeField(null=True)),
    ]
