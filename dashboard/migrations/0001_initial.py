import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import dashboard.reports.models
import sessions.tree.money


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("agent_sessions", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="BilledDay",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField()),
                ("read_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="billed_days",
                        to="agent_sessions.project",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("project", "day"), name="one_bill_per_day")],
            },
        ),
        migrations.CreateModel(
            name="BillingKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("base_url", models.CharField(max_length=500)),
                ("sealed_key", models.TextField()),
                ("openai_project_id", models.CharField(max_length=200)),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("read_at", models.DateTimeField(null=True)),
                ("problem", models.TextField(default="")),
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="billing_key",
                        to="agent_sessions.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Budget",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("limit", sessions.tree.money.MoneyField()),
                (
                    "per",
                    models.CharField(
                        choices=[("task", "Task"), ("session", "Session"), ("day", "Day"), ("month", "Month")],
                        max_length=10,
                    ),
                ),
                ("filters", models.JSONField(default=dict)),
                ("thresholds", models.JSONField()),
                ("cancels", models.BooleanField(default=False)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="budgets", to="agent_sessions.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="BudgetCheck",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("standing", models.CharField(max_length=300)),
                ("due", models.BooleanField(db_index=True)),
                ("confirmed", models.BooleanField()),
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="agent_sessions.session"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Report",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=dashboard.reports.models.new_report_id, max_length=40, primary_key=True, serialize=False
                    ),
                ),
                ("actor", models.CharField(max_length=255)),
                (
                    "format",
                    models.CharField(
                        choices=[("html", "HTML"), ("pdf", "PDF"), ("csv", "CSV"), ("bundle", "Bundle")], max_length=10
                    ),
                ),
                ("scope", models.JSONField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("erased", "Erased"),
                        ],
                        db_index=True,
                        default="queued",
                        max_length=20,
                    ),
                ),
                ("attempt", models.PositiveIntegerField(default=0)),
                ("stage", models.CharField(default="", max_length=50)),
                ("done", models.BigIntegerField(default=0)),
                ("total", models.BigIntegerField(default=0)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("touched_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("problem", models.TextField(default="")),
                ("counts", models.JSONField(default=dict)),
                ("checkpoint", models.TextField(default="")),
                ("checkpoint_size", models.BigIntegerField(null=True)),
                ("size", models.BigIntegerField(null=True)),
                ("sha256", models.CharField(default="", max_length=64)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="reports", to="agent_sessions.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="BilledLine",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("line_item", models.CharField(default="")),
                ("model", models.CharField(default="")),
                ("token_type", models.CharField(default="")),
                ("api_source", models.CharField(default="")),
                ("amount", sessions.tree.money.MoneyField()),
                (
                    "day",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="lines", to="dashboard.billedday"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Crossing",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("subject", models.CharField(max_length=410)),
                ("threshold", models.PositiveIntegerField()),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "budget",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="crossings",
                        to="dashboard.budget",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("budget", "subject", "threshold"), name="one_alert_per_threshold")
                ],
            },
        ),
        migrations.CreateModel(
            name="ReportedSession",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(db_index=True, max_length=200)),
                (
                    "report",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="covered", to="dashboard.report"
                    ),
                ),
            ],
        ),
    ]
