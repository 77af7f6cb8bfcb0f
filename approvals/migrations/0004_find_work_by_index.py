from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0003_move_webhook_posts_to_outbox"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="policyversion",
            index=models.Index(
                condition=models.Q(("checked_through__isnull", False)), fields=["id"], name="policies_to_check"
            ),
        ),
    ]
