from typing import Any

from django.db import migrations


def move_alerts(apps: Any, schema_editor: Any) -> None:
    database, message = schema_editor.connection.alias, apps.get_model("agent_sessions", "Message")
    alerts = apps.get_model("agent_sessions", "Alert").objects.using(database)
    message.objects.using(database).bulk_create(
        message(
            project_id=alert.destination.project_id,
            kind="alert",
            subject=str(alert.destination_id),
            details={"title": alert.title, "body": alert.body},
            attempts=alert.attempts,
            due_at=alert.due_at,
        )
        for alert in alerts.select_related("destination").order_by("pk")
    )


class Migration(migrations.Migration):
    dependencies = [("agent_sessions", "0004_one_outbox")]

    operations = [migrations.RunPython(move_alerts), migrations.DeleteModel("Alert")]
