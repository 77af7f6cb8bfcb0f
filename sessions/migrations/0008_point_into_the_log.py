import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0007_drop_copies_of_content"),
    ]

    operations = [
        migrations.CreateModel(
            name="Fingerprint",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "session_id", "value", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("value", models.BinaryField()),
                (
                    "session",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="agent_sessions.session",
                    ),
                ),
            ],
        ),
        migrations.RemoveField(
            model_name="item",
            name="has_drafts",
        ),
        migrations.RemoveField(
            model_name="item",
            name="packed_state",
        ),
        migrations.RemoveField(
            model_name="item",
            name="record",
        ),
        migrations.RemoveField(
            model_name="passage",
            name="packed_text",
        ),
        migrations.AddField(
            model_name="item",
            name="delta_ranges",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="item",
            name="records",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="passage",
            name="packed_words",
            field=models.BinaryField(default=b""),
        ),
        migrations.AddField(
            model_name="passage",
            name="records",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="project",
            name="recheck_from",
            field=models.BigIntegerField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="session",
            name="findings_due_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="stream",
            name="histories",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="stream",
            name="unprojected_from",
            field=models.PositiveBigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="task",
            name="skill_uses",
            field=models.JSONField(default=list),
        ),
        migrations.AlterField(
            model_name="session",
            name="runtime",
            field=models.CharField(default="agents_api", max_length=20),
        ),
        migrations.AddIndex(
            model_name="segment",
            index=models.Index(fields=["stream", "first_record"], name="segments_by_record"),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("findings_due_at__isnull", False)), fields=["findings_due_at"], name="findings_due"
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("erased_at", None), ("inherits_erasure", True)),
                fields=["project"],
                name="sessions_to_erase",
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("erased_at", None), ("held", False), ("last_seen_at__isnull", False)),
                fields=["project", "last_seen_at"],
                name="sessions_by_last_record",
            ),
        ),
        migrations.AddIndex(
            model_name="stream",
            index=models.Index(
                condition=models.Q(("unprojected_from__isnull", False)), fields=["project"], name="streams_behind"
            ),
        ),
        migrations.AddIndex(
            model_name="upload",
            index=models.Index(fields=["status"], name="uploads_by_status"),
        ),
    ]
