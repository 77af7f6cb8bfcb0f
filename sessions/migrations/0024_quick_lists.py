"""Indexes that give a filtered list in order, and a search index that keeps no second copy of its words."""

from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def find_passages_by_session(apps: Any, editor: Any) -> None:
    if editor.connection.vendor == "postgresql":
        editor.execute(
            "ALTER TABLE passage_index DROP CONSTRAINT passage_index_pkey, ADD PRIMARY KEY (session_id, passage_id)"
        )


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0023_address_variables"),
    ]

    operations = [
        migrations.RunPython(find_passages_by_session),
        migrations.RemoveIndex(
            model_name="passage",
            name="sessions_of_passages",
        ),
        migrations.RemoveIndex(
            model_name="session",
            name="sessions_by_start",
        ),
        migrations.RemoveIndex(
            model_name="session",
            name="sessions_by_verdict",
        ),
        migrations.RemoveIndex(
            model_name="session",
            name="sessions_by_model",
        ),
        migrations.RemoveField(
            model_name="passage",
            name="packed_words",
        ),
        migrations.AddField(
            model_name="passage",
            name="erased",
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name="passage",
            name="session",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="passages",
                to="agent_sessions.session",
            ),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(("status", "failed")), fields=["kind", "status"], name="failed_messages"
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                fields=[
                    "project",
                    "started_at",
                    "id",
                    "runtime",
                    "environment_type",
                    "task_count",
                    "total_cost",
                    "active_seconds",
                ],
                name="sessions_by_start",
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                fields=["project", "verdict", "started_at", "id", "agent", "model"], name="sessions_by_verdict"
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["project", "model", "started_at", "id", "agent"], name="sessions_by_model"),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("runtime", "opentelemetry"), ("task_count", 0)),
                fields=["project", "runtime", "task_count"],
                name="plumbing_traces",
            ),
        ),
    ]
