from django.db import migrations

import sessions.projections.money


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0004_find_work_by_index"),
    ]

    operations = [
        migrations.AlterField(
            model_name="billedline",
            name="amount",
            field=sessions.projections.money.MoneyField(null=True),  # type: ignore[misc]
        ),
    ]
