import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import approvals.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("agent_sessions", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="PolicyVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("source", models.TextField()),
                ("by", models.CharField(max_length=255)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("checked_through", models.BigIntegerField(default=0, null=True)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="policies",
                        to="agent_sessions.project",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("project", "number"), name="one_policy_per_number")],
            },
        ),
        migrations.CreateModel(
            name="Webhook",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("url", models.CharField(max_length=2000)),
                ("sealed_secret", models.TextField()),
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="decision_webhook",
                        to="agent_sessions.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Freeze",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "scope",
                    models.CharField(
                        choices=[("project", "The whole project"), ("agent", "An agent"), ("tool", "A tool")],
                        max_length=20,
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=200)),
                ("reason", models.TextField()),
                ("by", models.CharField(max_length=255)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="freezes",
                        to="agent_sessions.project",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("project", "scope", "name"), name="one_freeze_per_subject")
                ],
            },
        ),
        migrations.CreateModel(
            name="ApprovalRequest",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=approvals.models.new_request_id, max_length=40, primary_key=True, serialize=False
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("function", "Function"),
                            ("mcp", "Mcp"),
                            ("browser_origin", "Origin"),
                            ("browser_sign_in", "Sign In"),
                        ],
                        default="function",
                        max_length=20,
                    ),
                ),
                ("session_id", models.CharField(max_length=200)),
                ("call_id", models.CharField(max_length=200)),
                ("turn_id", models.CharField(blank=True, max_length=200)),
                ("listed", models.BooleanField(default=False)),
                ("item_key", models.CharField(blank=True, max_length=200)),
                ("tool", models.CharField(max_length=200)),
                ("arguments_json", models.TextField()),
                ("sealed_arguments", models.TextField(blank=True)),
                ("digest", models.CharField(max_length=64)),
                ("masked_digest", models.CharField(blank=True, max_length=64)),
                ("revision", models.PositiveIntegerField(default=0)),
                ("agent", models.CharField(blank=True, max_length=200)),
                ("metadata_json", models.TextField(default="null")),
                ("requested_by", models.CharField(blank=True, max_length=200)),
                ("reason", models.TextField(blank=True)),
                ("asker", models.CharField(blank=True, max_length=255)),
                ("rule", models.CharField(blank=True, max_length=200)),
                ("approvals_needed", models.PositiveIntegerField(default=1)),
                ("reviewers", models.JSONField(default=list)),
                ("escalate_to", models.JSONField(default=list)),
                ("escalates_at", models.DateTimeField(db_index=True, null=True)),
                ("escalated", models.BooleanField(default=False)),
                ("use_within", models.DurationField()),
                ("report_within", models.DurationField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("approved", "Approved"),
                            ("claimed", "Claimed"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("outcome_unknown", "Outcome Unknown"),
                            ("denied", "Denied"),
                            ("expired", "Expired"),
                            ("withdrawn", "Withdrawn"),
                        ],
                        default="pending",
                        max_length=20,
                    ),
                ),
                ("created_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField()),
                ("approved_at", models.DateTimeField(null=True)),
                ("deadline", models.DateTimeField(db_index=True, null=True)),
                ("refusal", models.TextField(blank=True)),
                ("claim_digest", models.CharField(blank=True, max_length=64)),
                ("output_json", models.TextField(default="null")),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="approval_requests",
                        to="agent_sessions.project",
                    ),
                ),
                (
                    "policy",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="approvals.policyversion",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["project", "call_id"], name="requests_by_call"),
                    models.Index(fields=["project", "status"], name="requests_by_status"),
                    models.Index(fields=["project", "created_at"], name="requests_by_age"),
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("project", "session_id", "call_id"), name="one_request_per_call")
                ],
            },
        ),
        migrations.CreateModel(
            name="Edit",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("replaced_json", models.TextField()),
                (
                    "member",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="agent_sessions.membership"
                    ),
                ),
                (
                    "request",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="edits",
                        to="approvals.approvalrequest",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("approved", "Approved"),
                            ("claimed", "Claimed"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("outcome_unknown", "Outcome Unknown"),
                            ("denied", "Denied"),
                            ("expired", "Expired"),
                            ("withdrawn", "Withdrawn"),
                        ],
                        max_length=20,
                    ),
                ),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("due_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now, null=True)),
                ("problem", models.TextField(default="")),
                (
                    "request",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="notices",
                        to="approvals.approvalrequest",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Decision",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField()),
                ("approve", models.BooleanField()),
                ("reason", models.TextField(blank=True)),
                ("at", models.DateTimeField()),
                (
                    "member",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="decisions",
                        to="agent_sessions.membership",
                    ),
                ),
                (
                    "request",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="decisions",
                        to="approvals.approvalrequest",
                    ),
                ),
            ],
            options={
                "ordering": ["at"],
                "constraints": [
                    models.UniqueConstraint(fields=("request", "revision", "member"), name="one_decision_per_person")
                ],
            },
        ),
    ]
