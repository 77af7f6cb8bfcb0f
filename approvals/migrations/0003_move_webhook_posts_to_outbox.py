from typing import Any

from django.db import migrations


def move_webhook_posts(apps: Any, schema_editor: Any) -> None:
    database, message = schema_editor.connection.alias, apps.get_model("agent_sessions", "Message")
    notices = apps.get_model("approvals", "Notice").objects.using(database)
    message.objects.using(database).bulk_create(
        message(
            project_id=notice.request.project_id,
            kind="webhook",
            subject=notice.request_id,
            details={"status": notice.status, "at": notice.at.isoformat()},
            status="waiting" if notice.due_at else "failed",
            attempts=notice.attempts,
            due_at=notice.due_at,
            problem=notice.problem,
        )
        for notice in notices.select_related("request").order_by("pk")
    )


class Migration(migrations.Migration):
    dependencies = [("approvals", "0002_facts_and_releases"), ("agent_sessions", "0004_one_outbox")]

    operations = [migrations.RunPython(move_webhook_posts), migrations.DeleteModel("Notice")]
