from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("agent_sessions", "0024_quick_lists")]

    operations = [migrations.AddField("stream", "lacks_fingerprints", models.BooleanField(default=False))]
