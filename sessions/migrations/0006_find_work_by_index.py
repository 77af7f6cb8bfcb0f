import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0005_move_alerts_to_outbox"),
    ]

    operations = [
        migrations.AddField(
            model_name="integrity",
            name="new_verified_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="integrity",
            name="pass_cursors",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="integrity",
            name="pass_records",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="integrity",
            name="pass_started_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="integrity",
            name="verified_from",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="integrity",
            name="verified_seals",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="stream",
            name="sealed_length",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AlterField(
            model_name="checkpoint",
            name="project",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="checkpoints",
                to="agent_sessions.project",
            ),
        ),
        migrations.AddIndex(
            model_name="checkpoint",
            index=models.Index(fields=["project", "id"], name="checkpoints_in_order"),
        ),
        migrations.AddIndex(
            model_name="stream",
            index=models.Index(
                condition=models.Q(("length__gt", models.F("sealed_length"))),
                fields=["project", "id"],
                name="streams_to_seal",
            ),
        ),
    ]
