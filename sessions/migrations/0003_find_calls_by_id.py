from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0002_guard_log_and_index_text"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="item",
            index=models.Index(
                condition=models.Q(("call_id", ""), _negated=True), fields=["call_id", "session"], name="items_by_call"
            ),
        ),
        migrations.AddIndex(
            model_name="note",
            index=models.Index(
                condition=models.Q(("kind", "approval")), fields=["call_id"], name="approval_notes_by_call"
            ),
        ),
    ]
