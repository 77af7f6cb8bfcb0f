from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("approvals", "0011_slack")]
    operations = [
        migrations.AddIndex(
            model_name="approvalrequest",
            index=models.Index(fields=["project", column, "created_at"], name=f"requests_by_{column}"),
        )
        for column in ("tool", "rule", "agent")
    ]
