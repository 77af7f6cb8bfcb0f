from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0006_submissions"),
    ]

    operations = [
        migrations.AddField(
            model_name="crossing",
            name="message",
            field=models.TextField(default=""),
        ),
    ]
