from decimal import Decimal
from typing import Any

from django.db import migrations, models

import sessions.projections.money


def _project() -> "models.ForeignKey[Any, Any]":
    return models.ForeignKey("agent_sessions.project", models.PROTECT, related_name="+", db_index=False)


def _period() -> "models.ForeignKey[Any, Any]":
    options: Any = {"related_name": "+", "db_index": False, "db_constraint": False}
    return models.ForeignKey("agent_sessions.rolledperiod", models.DO_NOTHING, **options)


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0025_stream_lacks_fingerprints"),
    ]

    operations = [
        *(migrations.DeleteModel(name) for name in ("TaskRollup", "CallRollup", "ChargeRollup")),
        migrations.CreateModel(
            name="RolledPeriod",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("project", _project()),
                ("start", models.IntegerField()),
                ("stop", models.IntegerField()),
                ("is_month", models.BooleanField()),
                ("changes", models.BigIntegerField(default=0)),
                ("changes_added", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="CallRollup",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("project", _project()),
                ("period", _period()),
                ("quarter_hour", models.IntegerField()),
                ("weight", models.IntegerField(default=0)),
                ("agent", models.CharField(default="")),
                ("model", models.CharField(default="")),
                ("verdict", models.CharField(default="")),
                ("tool", models.CharField(default="")),
                ("ending", models.SmallIntegerField()),
                ("durations", models.BinaryField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="ChargeRollup",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("project", _project()),
                ("period", _period()),
                ("quarter_hour", models.IntegerField()),
                ("weight", models.IntegerField(default=0)),
                ("agent", models.CharField(default="")),
                ("model", models.CharField(default="")),
                ("verdict", models.CharField(default="")),
                ("kind", models.CharField(default="")),
                ("subject", models.CharField(default="")),
                ("meter", models.CharField(default="")),
                ("has_rate", models.BooleanField()),
                ("long_tier", models.CharField(default="")),
                ("ended_on", models.DateField(null=True)),
                ("tasks", models.IntegerField()),
                ("quantity", models.BigIntegerField()),
                ("amount", sessions.projections.money.MoneyField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="FailureRollup",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("project", _project()),
                ("period", _period()),
                ("quarter_hour", models.IntegerField()),
                ("weight", models.IntegerField(default=0)),
                ("agent", models.CharField(default="")),
                ("model", models.CharField(default="")),
                ("verdict", models.CharField(default="")),
                ("group", models.CharField(max_length=16)),
                ("first_at", models.DateTimeField()),
                ("last_at", models.DateTimeField()),
                ("tasks", models.IntegerField()),
                ("incomplete_tasks", models.IntegerField()),
                ("total_cost", sessions.projections.money.MoneyField()),
                ("tool", models.CharField(default="")),
                ("pattern", models.CharField(default="")),
            ],
        ),
        migrations.CreateModel(
            name="FindingRollup",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("project", _project()),
                ("period", _period()),
                ("quarter_hour", models.IntegerField()),
                ("weight", models.IntegerField(default=0)),
                ("rule", models.CharField(default="")),
                ("severity", models.CharField(default="")),
                ("agent", models.CharField(default="")),
                ("is_acknowledged", models.BooleanField()),
                ("cost_complete", models.BooleanField()),
                ("task_kinds", models.TextField()),
                ("follows", models.IntegerField(null=True)),
                ("sessions", models.IntegerField()),
                ("first_at", models.DateTimeField()),
                ("last_at", models.DateTimeField()),
                ("total_cost", sessions.projections.money.MoneyField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="LabelRollup",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("project", _project()),
                ("period", _period()),
                ("input_tokens", models.BigIntegerField(null=True)),
                ("cached_tokens", models.BigIntegerField(null=True)),
                ("output_tokens", models.BigIntegerField(null=True)),
                ("reasoning_tokens", models.BigIntegerField(null=True)),
                ("container_minutes", models.BigIntegerField(default=0)),
                ("token_cost", sessions.projections.money.MoneyField(default=Decimal("0"))),
                ("container_cost", sessions.projections.money.MoneyField(default=Decimal("0"))),
                ("tool_cost", sessions.projections.money.MoneyField(default=Decimal("0"))),
                ("total_cost", sessions.projections.money.MoneyField(default=Decimal("0"))),
                ("high_cost", sessions.projections.money.MoneyField(default=Decimal("0"))),
                ("cost_complete", models.BooleanField(default=False)),
                ("quarter_hour", models.IntegerField()),
                ("weight", models.IntegerField(default=0)),
                ("agent", models.CharField(default="")),
                ("model", models.CharField(default="")),
                ("verdict", models.CharField(default="")),
                ("turn_count", models.IntegerField(default=0)),
                ("cache_savings", sessions.projections.money.MoneyField(default=Decimal("0"))),
                ("delegated_cost", sessions.projections.money.MoneyField(default=Decimal("0"))),
                ("minimum_cost", sessions.projections.money.MoneyField(default=Decimal("0"))),
                ("name", models.CharField(default="")),
                ("value", models.CharField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="SessionRollup",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("project", _project()),
                ("period", _period()),
                ("quarter_hour", models.IntegerField()),
                ("weight", models.IntegerField(default=0)),
                ("agent", models.CharField(default="")),
                ("model", models.CharField(default="")),
                ("verdict", models.CharField(default="")),
                ("counted", models.BigIntegerField()),
                ("subsecond", models.BigIntegerField()),
                ("tasks", models.BigIntegerField()),
                ("tasks_squared", models.BigIntegerField()),
                ("ended", models.BigIntegerField()),
                ("ended_squared", models.BigIntegerField()),
                ("timed", models.BigIntegerField()),
                ("timed_squared", models.BigIntegerField()),
                ("priced", models.BigIntegerField()),
                ("priced_squared", models.BigIntegerField()),
                ("cost", models.FloatField()),
                ("cost_squared", models.FloatField()),
                ("cost_by_priced", models.FloatField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="SplitSession",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("project", _project()),
                ("period", _period()),
                ("quarter_hour", models.IntegerField()),
                ("weight", models.IntegerField(default=0)),
                ("session", models.BigIntegerField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="TaskRollup",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("project", _project()),
                ("period", _period()),
                ("input_tokens", models.BigIntegerField(null=True)),
                ("cached_tokens", models.BigIntegerField(null=True)),
                ("output_tokens", models.BigIntegerField(null=True)),
                ("reasoning_tokens", models.BigIntegerField(null=True)),
                ("container_minutes", models.BigIntegerField(default=0)),
                ("token_cost", sessions.projections.money.MoneyField(default=Decimal("0"))),
                ("container_cost", sessions.projections.money.MoneyField(default=Decimal("0"))),
                ("tool_cost", sessions.projections.money.MoneyField(default=Decimal("0"))),
                ("total_cost", sessions.projections.money.MoneyField(default=Decimal("0"))),
                ("high_cost", sessions.projections.money.MoneyField(default=Decimal("0"))),
                ("cost_complete", models.BooleanField(default=False)),
                ("quarter_hour", models.IntegerField()),
                ("weight", models.IntegerField(default=0)),
                ("agent", models.CharField(default="")),
                ("model", models.CharField(default="")),
                ("verdict", models.CharField(default="")),
                ("turn_count", models.IntegerField(default=0)),
                ("cache_savings", sessions.projections.money.MoneyField(default=Decimal("0"))),
                ("delegated_cost", sessions.projections.money.MoneyField(default=Decimal("0"))),
                ("minimum_cost", sessions.projections.money.MoneyField(default=Decimal("0"))),
                ("most_total_cost", sessions.projections.money.MoneyField()),
                ("most_duration_ms", models.BigIntegerField(null=True)),
                ("most_input_tokens", models.BigIntegerField(null=True)),
                ("most_container_minutes", models.BigIntegerField()),
                ("uncounted", models.IntegerField()),
                ("unmetered", models.IntegerField()),
                ("delegating", models.IntegerField()),
                ("auto_tier", models.IntegerField()),
                ("page_visits", models.BigIntegerField()),
                ("durations", models.BinaryField()),
                ("costs", models.BinaryField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.RemoveIndex(
            model_name="finding",
            name="findings_by_kind",
        ),
        migrations.RemoveIndex(
            model_name="task",
            name="tasks_by_cost",
        ),
        migrations.AddIndex(
            model_name="finding",
            index=models.Index(fields=["project", "at", "rule", "acknowledged_at"], name="findings_by_time"),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("service_limit_cents__isnull", False)),
                fields=["project", "started_at"],
                name="sessions_with_a_limit",
            ),
        ),
        migrations.AddConstraint(
            model_name="rolledperiod",
            constraint=models.UniqueConstraint(fields=("project", "start", "is_month"), name="one_rolled_period"),
        ),
        migrations.AddIndex(
            model_name="labelrollup",
            index=models.Index(fields=["period", "name", "value"], name="labelrollup_by_period"),
        ),
        migrations.AddIndex(
            model_name="findingrollup",
            index=models.Index(fields=["period"], name="findingrollup_by_period"),
        ),
        migrations.AddIndex(
            model_name="failurerollup",
            index=models.Index(fields=["period", "group"], name="failurerollup_by_period"),
        ),
        migrations.AddIndex(
            model_name="chargerollup",
            index=models.Index(fields=["period"], name="chargerollup_by_period"),
        ),
        migrations.AddIndex(
            model_name="callrollup",
            index=models.Index(fields=["period"], name="callrollup_by_period"),
        ),
        migrations.AddIndex(
            model_name="sessionrollup",
            index=models.Index(fields=["period"], name="sessionrollup_by_period"),
        ),
        migrations.AddIndex(
            model_name="splitsession",
            index=models.Index(fields=["period"], name="splitsession_by_period"),
        ),
        migrations.AddIndex(
            model_name="taskrollup",
            index=models.Index(fields=["period"], name="taskrollup_by_period"),
        ),
        migrations.AddIndex(
            model_name="rolledperiod",
            index=models.Index(
                fields=["start"], condition=models.Q(changes__gt=models.F("changes_added")), name="months_due"
            ),
        ),
        # The sweep then makes every rollup again.
        migrations.RunSQL("DELETE FROM agent_sessions_rollupzone", migrations.RunSQL.noop),
    ]
