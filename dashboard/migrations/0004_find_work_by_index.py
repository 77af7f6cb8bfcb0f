from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0003_cache"),
    ]

    operations = [
        migrations.AlterField(
            model_name="budgetcheck",
            name="due",
            field=models.BooleanField(),
        ),
        migrations.AddIndex(
            model_name="budgetcheck",
            index=models.Index(condition=models.Q(("due", True)), fields=["session"], name="budget_checks_due"),
        ),
    ]
