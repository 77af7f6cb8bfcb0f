import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0003_find_calls_by_id"),
        ("approvals", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="approvalrequest",
            name="further_rules",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="approvalrequest",
            name="later_askers_json",
            field=models.TextField(default="[]"),
        ),
        migrations.AddField(
            model_name="approvalrequest",
            name="sealed_text",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="approvalrequest",
            name="listed_in",
            field=models.CharField(blank=True, default="", max_length=200),
        ),
        migrations.AddField(
            model_name="approvalrequest",
            name="fully_evaluated",
            field=models.BooleanField(default=False),
        ),
        migrations.AddIndex(
            model_name="approvalrequest",
            index=models.Index(
                condition=models.Q(("later_askers_json", "[]"), _negated=True),
                fields=["project"],
                name="requests_asked_again",
            ),
        ),
        migrations.CreateModel(
            name="BlindRestore",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="blind_restores",
                        to="agent_sessions.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Release",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("call_id", models.CharField(max_length=200)),
                ("session_id", models.CharField(blank=True, max_length=200)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="agent_sessions.project",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("project", "call_id", "session_id"), name="one_release_per_call")
                ],
            },
        ),
    ]
