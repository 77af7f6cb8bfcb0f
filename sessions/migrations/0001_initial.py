import uuid
from decimal import Decimal

import django.contrib.auth.models
import django.contrib.auth.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import sessions.tree.money


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
    ]

    operations = [
        migrations.CreateModel(
            name="Project",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("slug", models.SlugField(unique=True)),
                ("name", models.CharField(max_length=100)),
                ("uid", models.UUIDField(default=uuid.uuid4, editable=False, unique=True)),
                ("simulated", models.BooleanField(default=False)),
                ("reporting_zone", models.CharField(default="UTC", max_length=100)),
                ("retention_days", models.PositiveIntegerField(blank=True, null=True)),
                ("legal_hold", models.BooleanField(default=False)),
                ("finding_settings", models.JSONField(blank=True, default=dict)),
                ("secret_patterns", models.JSONField(blank=True, default=list)),
            ],
        ),
        migrations.CreateModel(
            name="PriceEdition",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200, unique=True)),
            ],
        ),
        migrations.CreateModel(
            name="User",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                (
                    "is_superuser",
                    models.BooleanField(
                        default=False,
                        help_text="Designates that this user has all permissions without explicitly assigning them.",
                        verbose_name="superuser status",
                    ),
                ),
                (
                    "username",
                    models.CharField(
                        error_messages={"unique": "A user with that username already exists."},
                        help_text="Required. 150 characters or fewer. Letters, digits and @/./+/-/_ only.",
                        max_length=150,
                        unique=True,
                        validators=[django.contrib.auth.validators.UnicodeUsernameValidator()],
                        verbose_name="username",
                    ),
                ),
                ("first_name", models.CharField(blank=True, max_length=150, verbose_name="first name")),
                ("last_name", models.CharField(blank=True, max_length=150, verbose_name="last name")),
                ("email", models.EmailField(blank=True, max_length=254, verbose_name="email address")),
                (
                    "is_staff",
                    models.BooleanField(
                        default=False,
                        help_text="Designates whether the user can log into this admin site.",
                        verbose_name="staff status",
                    ),
                ),
                (
                    "is_active",
                    models.BooleanField(
                        default=True,
                        help_text="Designates whether this user should be treated as active. Unselect this instead of deleting accounts.",
                        verbose_name="active",
                    ),
                ),
                ("date_joined", models.DateTimeField(default=django.utils.timezone.now, verbose_name="date joined")),
                ("sign_in_epoch", models.PositiveIntegerField(default=0)),
                (
                    "groups",
                    models.ManyToManyField(
                        blank=True,
                        help_text="The groups this user belongs to. A user will get all permissions granted to each of their groups.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.group",
                        verbose_name="groups",
                    ),
                ),
                (
                    "user_permissions",
                    models.ManyToManyField(
                        blank=True,
                        help_text="Specific permissions for this user.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.permission",
                        verbose_name="user permissions",
                    ),
                ),
            ],
            options={
                "verbose_name": "user",
                "verbose_name_plural": "users",
                "abstract": False,
            },
            managers=[
                ("objects", django.contrib.auth.models.UserManager()),
            ],
        ),
        migrations.CreateModel(
            name="Destination",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100)),
                ("service", models.CharField(max_length=100)),
                ("sealed_url", models.TextField()),
                ("last_sent_at", models.DateTimeField(null=True)),
                ("failing", models.BooleanField(default=False)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="destinations",
                        to="agent_sessions.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="MeteringDue",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("environment_key", models.CharField(default="")),
                ("since", models.DateTimeField()),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="agent_sessions.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Integrity",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("verified_at", models.DateTimeField(null=True)),
                ("records", models.BigIntegerField(default=0)),
                ("fault", models.TextField(default="")),
                ("signing_fault", models.TextField(default="")),
                ("copy_problem", models.TextField(default="")),
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="integrity",
                        to="agent_sessions.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Connection",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("owner", models.CharField(db_index=True, default="", max_length=40)),
                ("lease_until", models.DateTimeField(null=True)),
                ("base_url", models.CharField(max_length=500)),
                ("sealed_key", models.TextField()),
                ("sealed_webhook_secret", models.TextField(default="")),
                ("since", models.DateTimeField(null=True)),
                ("connected_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("checked_at", models.DateTimeField(null=True)),
                (
                    "problem",
                    models.CharField(
                        choices=[
                            ("key_refused", "Key Refused"),
                            ("rate_limited", "Rate Limited"),
                            ("unreachable", "Unreachable"),
                        ],
                        default="",
                        max_length=20,
                    ),
                ),
                ("problem_detail", models.TextField(default="")),
                ("newest_created_at", models.BigIntegerField(default=0)),
                ("scan_cursor", models.CharField(default="", max_length=200)),
                ("history_listed", models.BooleanField(default=False)),
                ("traces_refused_at", models.DateTimeField(null=True)),
                ("last_webhook_at", models.DateTimeField(null=True)),
                ("paused_until", models.FloatField(default=0)),
                ("stall_announced", models.BooleanField(default=False)),
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="connection",
                        to="agent_sessions.project",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Checkpoint",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("size", models.BigIntegerField()),
                ("root", models.BinaryField()),
                ("note", models.TextField()),
                ("at", models.DateTimeField()),
                ("copied", models.BooleanField(default=False)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="checkpoints",
                        to="agent_sessions.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Rate",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("subject", models.CharField(default="")),
                ("tier", models.CharField(default="")),
                (
                    "meter",
                    models.CharField(
                        choices=[
                            ("input", "Input tokens"),
                            ("cached_input", "Cached input tokens"),
                            ("cache_write", "Cache writes"),
                            ("cache_write_12h", "12-hour cache writes"),
                            ("output", "Output tokens"),
                            ("minute", "Container minutes"),
                            ("block", "20-minute container blocks"),
                            ("call", "Calls"),
                            ("reported", "Reported by the application"),
                        ],
                        max_length=20,
                    ),
                ),
                ("starts_on", models.DateField()),
                ("usd", sessions.tree.money.MoneyField()),
                ("per", models.PositiveIntegerField()),
                ("source", models.CharField(max_length=200)),
                ("above", models.PositiveIntegerField(default=0)),
                ("ends_own_price", models.BooleanField(default=False)),
                (
                    "project",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="rates",
                        to="agent_sessions.project",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("project", None)),
                        fields=("subject", "tier", "meter", "starts_on"),
                        name="one_rate_per_day",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="ReviewerGroup",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.SlugField()),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="groups", to="agent_sessions.project"
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
                "constraints": [models.UniqueConstraint(fields=("project", "name"), name="one_group_per_name")],
            },
        ),
        migrations.CreateModel(
            name="Seal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("index", models.BigIntegerField()),
                ("stream_name", models.CharField(max_length=255)),
                ("length", models.PositiveIntegerField()),
                ("head", models.BinaryField()),
                ("subtrees", models.BinaryField()),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="seals",
                        to="agent_sessions.project",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["project", "stream_name", "length"], name="seals_by_stream")],
                "constraints": [models.UniqueConstraint(fields=("project", "index"), name="one_seal_per_index")],
            },
        ),
        migrations.CreateModel(
            name="Stream",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=255)),
                ("length", models.PositiveIntegerField(default=0)),
                ("record_count", models.PositiveBigIntegerField(default=0)),
                (
                    "head",
                    models.BinaryField(
                        default=b"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
                    ),
                ),
                ("tails", models.JSONField(default=dict)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="streams",
                        to="agent_sessions.project",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("project", "name"), name="one_stream_per_name")],
            },
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("actor", models.CharField(max_length=255)),
                ("file_name", models.CharField(max_length=200)),
                ("session_id", models.CharField(blank=True, max_length=200)),
                ("size", models.BigIntegerField()),
                ("bytes_read", models.BigIntegerField(default=0)),
                (
                    "status",
                    models.CharField(
                        choices=[("queued", "Queued"), ("running", "Running"), ("done", "Done"), ("failed", "Failed")],
                        default="queued",
                        max_length=20,
                    ),
                ),
                ("report", models.JSONField(default=dict)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("touched_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="uploads", to="agent_sessions.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Watch",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("owner", models.CharField(db_index=True, default="", max_length=40)),
                ("lease_until", models.DateTimeField(null=True)),
                ("session_id", models.CharField(max_length=200)),
                ("due_at", models.DateTimeField(db_index=True, null=True)),
                ("active", models.BooleanField(default=False)),
                ("listed_as", models.CharField(default="", max_length=64)),
                ("heard_at", models.DateTimeField(null=True)),
                ("progress", models.JSONField(default=dict)),
                ("awaiting", models.JSONField(default=list)),
                ("problem", models.TextField(default="")),
                ("gone_at", models.DateTimeField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="watches",
                        to="agent_sessions.project",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("project", "session_id"), name="one_watch_per_session")
                ],
            },
        ),
        migrations.CreateModel(
            name="Errand",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("session_id", models.CharField(max_length=200)),
                ("kind", models.CharField(max_length=20)),
                ("subject", models.CharField(default="", max_length=200)),
                ("details", models.JSONField(default=dict)),
                ("idempotency_key", models.UUIDField(default=uuid.uuid4)),
                (
                    "status",
                    models.CharField(
                        choices=[("waiting", "Waiting"), ("done", "Done"), ("failed", "Failed")],
                        default="waiting",
                        max_length=20,
                    ),
                ),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("due_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now, null=True)),
                ("problem", models.TextField(default="")),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="errands",
                        to="agent_sessions.project",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("project", "session_id", "kind", "subject"), name="one_errand_per_subject"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Alias",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(default="")),
                ("session_key", models.CharField(default="")),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="aliases",
                        to="agent_sessions.project",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["project", "session_key"], name="aliases_by_session")],
                "constraints": [models.UniqueConstraint(fields=("project", "key"), name="one_session_per_alias")],
            },
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("title", models.CharField(max_length=300)),
                ("body", models.TextField()),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("due_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                (
                    "destination",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="alerts",
                        to="agent_sessions.destination",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Membership",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("roles", models.JSONField(default=list)),
                ("active", models.BooleanField(default=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="memberships",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="memberships",
                        to="agent_sessions.project",
                    ),
                ),
                ("groups", models.ManyToManyField(related_name="members", to="agent_sessions.reviewergroup")),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("project", "user"), name="one_membership_per_project")],
            },
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(default="")),
                ("packed_state", models.BinaryField(default=b"")),
                ("input_tokens", models.BigIntegerField(null=True)),
                ("cached_tokens", models.BigIntegerField(null=True)),
                ("output_tokens", models.BigIntegerField(null=True)),
                ("reasoning_tokens", models.BigIntegerField(null=True)),
                ("container_minutes", models.BigIntegerField(default=0)),
                ("token_cost", sessions.tree.money.MoneyField(default=Decimal("0"))),
                ("container_cost", sessions.tree.money.MoneyField(default=Decimal("0"))),
                ("tool_cost", sessions.tree.money.MoneyField(default=Decimal("0"))),
                ("total_cost", sessions.tree.money.MoneyField(default=Decimal("0"))),
                ("high_cost", sessions.tree.money.MoneyField(default=Decimal("0"))),
                ("cost_complete", models.BooleanField(default=False)),
                (
                    "runtime",
                    models.CharField(
                        choices=[
                            ("agents_api", "Agents API"),
                            ("responses", "Responses API"),
                            ("agents_sdk", "Agents SDK"),
                        ],
                        default="agents_api",
                        max_length=20,
                    ),
                ),
                ("title", models.CharField(default="")),
                ("status", models.CharField(default="")),
                (
                    "verdict",
                    models.CharField(
                        choices=[
                            ("unfinished", "Unfinished"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                            ("completed_with_errors", "Completed with errors"),
                            ("completed", "Completed"),
                        ],
                        default="unfinished",
                        max_length=30,
                    ),
                ),
                ("agent", models.CharField(default="")),
                ("model", models.CharField(default="")),
                ("environment_type", models.CharField(default="")),
                ("environment_key", models.CharField(default="")),
                ("started_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("last_seen_at", models.DateTimeField(null=True)),
                ("provider_clock", models.BigIntegerField(default=0)),
                ("active_seconds", models.BigIntegerField(default=0)),
                ("task_count", models.IntegerField(default=0)),
                ("item_count", models.IntegerField(default=0)),
                ("subagent_count", models.IntegerField(default=0)),
                ("service_limit_cents", models.BigIntegerField(null=True)),
                ("service_spent_cents", models.BigIntegerField(null=True)),
                ("held", models.BooleanField(default=False)),
                ("inherits_erasure", models.BooleanField(default=False)),
                ("erased_at", models.DateTimeField(null=True)),
                ("merge_fault", models.TextField(default="")),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="sessions",
                        to="agent_sessions.project",
                    ),
                ),
                (
                    "stream",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT, related_name="session", to="agent_sessions.stream"
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["project", "started_at", "id"], name="sessions_by_start"),
                    models.Index(fields=["project", "environment_key"], name="sessions_by_environment"),
                    models.Index(fields=["project", "verdict"], name="sessions_by_verdict"),
                    models.Index(fields=["project", "agent", "model", "environment_type"], name="sessions_by_setup"),
                ],
                "constraints": [models.UniqueConstraint(fields=("project", "key"), name="one_session_per_key")],
            },
        ),
        migrations.CreateModel(
            name="Segment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("version", models.PositiveSmallIntegerField()),
                ("received_at", models.DateTimeField()),
                ("channel", models.CharField(max_length=20)),
                ("actor", models.CharField(max_length=255)),
                ("first_record", models.PositiveBigIntegerField()),
                ("record_count", models.PositiveIntegerField()),
                ("body_digest", models.BinaryField()),
                ("hash", models.BinaryField()),
                ("salt", models.BinaryField(null=True)),
                ("body", models.BinaryField(null=True)),
                (
                    "stream",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="segments",
                        to="agent_sessions.stream",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("stream", "number"), name="one_segment_per_number")],
            },
        ),
        migrations.CreateModel(
            name="Fingerprint",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "stream_id", "value", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("value", models.BinaryField()),
                (
                    "stream",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="agent_sessions.stream",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Link",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "purpose",
                    models.CharField(
                        choices=[
                            ("first_account", "First Account"),
                            ("invitation", "Invitation"),
                            ("reset", "Reset"),
                            ("sign_in", "Sign In"),
                        ],
                        max_length=20,
                    ),
                ),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("username", models.CharField(blank=True, max_length=150)),
                ("roles", models.JSONField(default=list)),
                ("expires_at", models.DateTimeField()),
                ("spent_at", models.DateTimeField(null=True)),
                (
                    "issuer",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="issued_links",
                        to="agent_sessions.membership",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="links", to="agent_sessions.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ApiKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100)),
                ("prefix", models.CharField(max_length=16)),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("scopes", models.JSONField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("last_used_at", models.DateTimeField(null=True)),
                ("revoked_at", models.DateTimeField(null=True)),
                (
                    "owner",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="keys",
                        to="agent_sessions.membership",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="keys", to="agent_sessions.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="RepricingDue",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="agent_sessions.session"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Passage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("packed_text", models.BinaryField()),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="passages",
                        to="agent_sessions.session",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["id", "session"], name="sessions_of_passages")],
            },
        ),
        migrations.CreateModel(
            name="Note",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(default="")),
                ("packed_state", models.BinaryField(default=b"")),
                ("kind", models.CharField(max_length=30)),
                ("turn_key", models.CharField(default="")),
                ("task_key", models.CharField(default="")),
                ("call_id", models.CharField(default="")),
                ("at", models.DateTimeField()),
                ("record", models.BigIntegerField(default=0)),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notes",
                        to="agent_sessions.session",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(condition=models.Q(("kind", "budget")), fields=["at"], name="budget_notes")],
                "constraints": [models.UniqueConstraint(fields=("session", "kind", "key"), name="one_note_per_key")],
            },
        ),
        migrations.CreateModel(
            name="ModelChoice",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.BigIntegerField()),
                ("during_turn", models.BooleanField()),
                ("model", models.CharField(default="")),
                ("tier", models.CharField(default="")),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="model_choices",
                        to="agent_sessions.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Label",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(default="")),
                ("value", models.CharField(max_length=512)),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="labels", to="agent_sessions.session"
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["name", "value"], name="labels_by_value")],
            },
        ),
        migrations.CreateModel(
            name="Finding",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("rule", models.CharField(max_length=50)),
                ("key", models.CharField(default="")),
                (
                    "severity",
                    models.CharField(
                        choices=[("critical", "Critical"), ("warning", "Warning"), ("hint", "Hint")], max_length=20
                    ),
                ),
                ("message", models.TextField()),
                ("evidence", models.TextField(default="")),
                ("item_key", models.CharField(default="")),
                ("at", models.DateTimeField()),
                ("acknowledged_at", models.DateTimeField(null=True)),
                ("acknowledged_by", models.CharField(default="", max_length=255)),
                ("note", models.TextField(default="")),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="findings",
                        to="agent_sessions.project",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="findings",
                        to="agent_sessions.session",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["project", "acknowledged_at", "rule", "severity"], name="findings_by_kind")
                ],
                "constraints": [models.UniqueConstraint(fields=("session", "rule", "key"), name="one_finding_per_key")],
            },
        ),
        migrations.CreateModel(
            name="Subagent",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(default="")),
                ("packed_state", models.BinaryField(default=b"")),
                ("name", models.CharField(default="")),
                ("status", models.CharField(default="")),
                ("parent_key", models.CharField(default="")),
                ("opened_at", models.DateTimeField(null=True)),
                ("closed_at", models.DateTimeField(null=True)),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="subagents",
                        to="agent_sessions.session",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("session", "key"), name="one_subagent_per_key")],
            },
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("input_tokens", models.BigIntegerField(null=True)),
                ("cached_tokens", models.BigIntegerField(null=True)),
                ("output_tokens", models.BigIntegerField(null=True)),
                ("reasoning_tokens", models.BigIntegerField(null=True)),
                ("container_minutes", models.BigIntegerField(default=0)),
                ("token_cost", sessions.tree.money.MoneyField(default=Decimal("0"))),
                ("container_cost", sessions.tree.money.MoneyField(default=Decimal("0"))),
                ("tool_cost", sessions.tree.money.MoneyField(default=Decimal("0"))),
                ("total_cost", sessions.tree.money.MoneyField(default=Decimal("0"))),
                ("high_cost", sessions.tree.money.MoneyField(default=Decimal("0"))),
                ("cost_complete", models.BooleanField(default=False)),
                ("key", models.CharField(default="")),
                ("title", models.CharField(default="")),
                ("status", models.CharField(default="")),
                (
                    "verdict",
                    models.CharField(
                        choices=[
                            ("unfinished", "Unfinished"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                            ("completed_with_errors", "Completed with errors"),
                            ("completed", "Completed"),
                        ],
                        default="unfinished",
                        max_length=30,
                    ),
                ),
                ("reasons", models.JSONField(default=list)),
                ("turn_count", models.IntegerField(default=0)),
                ("dated_at", models.DateTimeField()),
                ("started_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("seconds", models.BigIntegerField(default=0)),
                ("model", models.CharField(default="")),
                ("tier", models.CharField(default="")),
                ("cache_ttl", models.CharField(default="")),
                ("usage_complete", models.BooleanField(default=False)),
                ("subagents_added", models.BooleanField(default=False)),
                ("usage_by_model", models.JSONField(default=dict)),
                ("usage_by_subagent", models.JSONField(default=list)),
                ("calls", models.JSONField(default=dict)),
                ("requests", models.JSONField(default=list)),
                ("containers", models.JSONField(default=dict)),
                ("container_shares", models.JSONField(default=dict)),
                ("erased", models.BooleanField(default=False)),
                ("fees", models.JSONField(default=list)),
                ("checked", models.BooleanField(default=False)),
                ("searches", models.IntegerField(default=0)),
                ("page_visits", models.IntegerField(default=0)),
                ("metered_micros", models.BigIntegerField(null=True)),
                ("metered_until", models.DateTimeField(null=True)),
                ("minimum_minutes", models.BigIntegerField(default=0)),
                ("cost_notes", models.JSONField(default=list)),
                ("cost_by_model", models.JSONField(null=True)),
                ("cache_savings", sessions.tree.money.MoneyField(default=Decimal("0"))),
                ("delegated_cost", sessions.tree.money.MoneyField(default=Decimal("0"))),
                ("minimum_cost", sessions.tree.money.MoneyField(default=Decimal("0"))),
                ("quarter_hour", models.IntegerField(default=0)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="tasks",
                        to="agent_sessions.project",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tasks",
                        to="agent_sessions.session",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["session", "dated_at"], name="tasks_in_order"),
                    models.Index(fields=["project", "dated_at"], name="tasks_by_day"),
                    models.Index(
                        fields=[
                            "project",
                            "quarter_hour",
                            "session",
                            "verdict",
                            "model",
                            "turn_count",
                            "cost_complete",
                            "input_tokens",
                            "cached_tokens",
                            "output_tokens",
                            "reasoning_tokens",
                            "container_minutes",
                            "token_cost",
                            "container_cost",
                            "tool_cost",
                            "total_cost",
                            "high_cost",
                            "cache_savings",
                            "delegated_cost",
                            "minimum_cost",
                        ],
                        name="task_spending",
                    ),
                    models.Index(
                        condition=models.Q(("cost_by_model__isnull", False)),
                        fields=["project", "quarter_hour"],
                        name="tasks_of_several_models",
                    ),
                ],
                "constraints": [models.UniqueConstraint(fields=("session", "key"), name="one_task_per_key")],
            },
        ),
        migrations.CreateModel(
            name="Turn",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(default="")),
                ("packed_state", models.BinaryField(default=b"")),
                ("task_key", models.CharField(default="")),
                ("subagent_key", models.CharField(default="")),
                ("traced", models.BooleanField(default=False)),
                ("model", models.CharField(default="")),
                ("follows", models.CharField(default="")),
                ("awaits", models.BooleanField(default=False)),
                ("named_task", models.CharField(default="")),
                ("streamed", models.BooleanField(default=False)),
                ("status", models.CharField(default="")),
                ("dated_at", models.DateTimeField()),
                ("started_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("item_count", models.IntegerField(default=0)),
                ("trouble_count", models.IntegerField(default=0)),
                ("searches", models.IntegerField(default=0)),
                ("page_visits", models.IntegerField(default=0)),
                ("calls", models.JSONField(default=dict)),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="turns",
                        to="agent_sessions.session",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["session", "task_key"], name="turns_by_task"),
                    models.Index(fields=["session", "dated_at"], name="turns_in_order"),
                ],
                "constraints": [models.UniqueConstraint(fields=("key", "session"), name="one_turn_per_key")],
            },
        ),
        migrations.CreateModel(
            name="SkillUse",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(default="")),
                ("version", models.CharField(default="")),
                ("mounted", models.BooleanField()),
                ("used", models.BooleanField()),
                (
                    "task",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="skills", to="agent_sessions.task"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ContainerUse",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(db_index=True, max_length=200)),
                (
                    "task",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="container_uses",
                        to="agent_sessions.task",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Charge",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[("tokens", "Tokens"), ("container", "Container"), ("tools", "Tools")], max_length=20
                    ),
                ),
                ("subject", models.CharField(default="")),
                (
                    "meter",
                    models.CharField(
                        choices=[
                            ("input", "Input tokens"),
                            ("cached_input", "Cached input tokens"),
                            ("cache_write", "Cache writes"),
                            ("cache_write_12h", "12-hour cache writes"),
                            ("output", "Output tokens"),
                            ("minute", "Container minutes"),
                            ("block", "20-minute container blocks"),
                            ("call", "Calls"),
                            ("reported", "Reported by the application"),
                        ],
                        max_length=20,
                    ),
                ),
                ("quantity", models.BigIntegerField()),
                ("amount", sessions.tree.money.MoneyField()),
                (
                    "rate",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="agent_sessions.rate",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="charges", to="agent_sessions.task"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Item",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(default="")),
                ("packed_state", models.BinaryField(default=b"")),
                ("kind", models.CharField(max_length=20)),
                ("title", models.CharField(default="")),
                ("outcome", models.CharField(max_length=20)),
                ("problem", models.CharField(default="")),
                ("action", models.BigIntegerField(null=True)),
                ("tool", models.CharField(default="")),
                ("call_id", models.CharField(default="")),
                ("seen_at", models.BigIntegerField()),
                ("position", models.BigIntegerField()),
                ("listed_at", models.BigIntegerField(null=True)),
                ("output_index", models.IntegerField(null=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("duration_ms", models.IntegerField(null=True)),
                ("has_drafts", models.BooleanField(default=False)),
                ("record", models.BigIntegerField(default=0)),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="items",
                        to="agent_sessions.session",
                    ),
                ),
                (
                    "turn",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="items",
                        to="agent_sessions.turn",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("session", "key"), name="one_item_per_key")],
            },
        ),
        migrations.CreateModel(
            name="Draft",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.BigIntegerField()),
                ("part", models.IntegerField()),
                ("whole", models.BooleanField()),
                ("text", models.TextField()),
                (
                    "item",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="drafts", to="agent_sessions.item"
                    ),
                ),
            ],
        ),
    ]
