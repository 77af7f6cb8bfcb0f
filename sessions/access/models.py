import uuid
from datetime import UTC, tzinfo

from django.contrib.auth.models import AbstractUser
from django.db import models
from django.utils import timezone
from django.utils.crypto import salted_hmac

from sessions.infrastructure.days import find_zone


class Role(models.TextChoices):
    VIEWER = "viewer", "Viewer: reads everything in the project"
    OPERATOR = "operator", "Operator: imports captures and acts on sessions"
    REVIEWER = "reviewer", "Reviewer: approves and denies actions"
    AUDITOR = "auditor", "Auditor: verifies and exports the log"
    ADMIN = "admin", "Admin: manages people, keys and settings"


class Scope(models.TextChoices):
    INGEST = "ingest", "ingest: send captures"
    READ = "read", "read: read sessions, costs and approvals"
    ASK = "ask", "ask: request approvals, claim them and report results"
    REVIEW = "review", "review: decide approvals as the key's owner"
    GATEWAY = "gateway", "gateway: call a model through the gateway"
    CONFIGURE = "configure", "configure: export and apply the configuration file as the key's owner"


class User(AbstractUser):
    sign_in_epoch = models.PositiveIntegerField(default=0)
    """Raising this ends every sign-in, for good: reactivating the account does not revive them."""

    def _get_session_auth_hash(self, secret: str | None = None) -> str:
        signed = f"{self.sign_in_epoch} {self.password}"
        return salted_hmac("watchbill.sign-in", signed, secret=secret, algorithm="sha256").hexdigest()


class Project(models.Model):
    slug = models.SlugField(unique=True)
    name = models.CharField(max_length=100)
    uid = models.UUIDField(default=uuid.uuid4, unique=True, editable=False)
    """Names the project in every hash, so that a segment cannot be moved to another project."""
    simulated = models.BooleanField(default=False)
    reporting_zone = models.CharField(max_length=100, default="UTC")
    retention_days = models.PositiveIntegerField(null=True, blank=True)
    legal_hold = models.BooleanField(default=False)
    second_admin = models.BooleanField(default=False, db_default=False)
    """Whether it takes two admins to change the rules."""
    finding_settings = models.JSONField(default=dict, blank=True)
    recheck_from = models.BigIntegerField(null=True, editable=False)
    """After a change of those settings: the newest session whose findings are still to be checked against them."""
    secret_patterns = models.JSONField(default=list, blank=True)
    requires_second_factor = models.BooleanField(default=False, db_default=False)

    @property
    def zone(self) -> tzinfo:
        return find_zone(self.reporting_zone) or UTC


class ReviewerGroup(models.Model):
    project = models.ForeignKey(Project, models.PROTECT, related_name="groups")
    name = models.SlugField()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_group_per_name")]

    def __str__(self) -> str:
        return self.name


class Membership(models.Model):
    project = models.ForeignKey(Project, models.PROTECT, related_name="memberships")
    user = models.ForeignKey(User, models.PROTECT, related_name="memberships")
    roles = models.JSONField(default=list)
    groups = models.ManyToManyField(ReviewerGroup, related_name="members")
    active = models.BooleanField(default=True)
    email = models.CharField(max_length=200, blank=True, default="", db_default="")
    slack_id = models.CharField(max_length=40, blank=True, default="", db_default="")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "user"], name="one_membership_per_project"),
            models.UniqueConstraint(
                fields=["project", "slack_id"], condition=~models.Q(slack_id=""), name="one_member_per_slack_id"
            ),
        ]

    def __str__(self) -> str:
        return self.user.username

    def has(self, role: str) -> bool:
        """Whether they are active and hold a role.

        Every role reads. No other role implies another, so an admin cannot decide unless made a reviewer.
        """
        return self.active and (role == Role.VIEWER or role in self.roles)

    @property
    def actor(self) -> str:
        return f"user:{self.user.username}"


class MemberAlias(models.Model):
    """Another name for a person, such as their id in an application that asks on their behalf."""

    member = models.ForeignKey(Membership, models.PROTECT, related_name="aliases")
    name = models.CharField(max_length=200)
    removed_at = models.DateTimeField(null=True)
    """A name still counts for requests that were opened before this. A former email or Slack id is kept so too."""

    class Meta:
        ordering = ["name"]


class ApiKey(models.Model):
    project = models.ForeignKey(Project, models.PROTECT, related_name="keys")
    name = models.CharField(max_length=100)
    prefix = models.CharField(max_length=16)
    """The key's first characters, by which people tell their keys apart."""
    digest = models.CharField(max_length=64, unique=True)
    scopes = models.JSONField()
    owner = models.ForeignKey(Membership, models.PROTECT, null=True, related_name="keys")
    created_at = models.DateTimeField(default=timezone.now)
    last_used_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)

    @property
    def actor(self) -> str:
        return f"key:{self.name} ({self.prefix})"


class Link(models.Model):
    """A secret address that works once."""

    class Purpose(models.TextChoices):
        FIRST_ACCOUNT = "first_account"
        INVITATION = "invitation"
        RESET = "reset"
        SIGN_IN = "sign_in"

    project = models.ForeignKey(Project, models.PROTECT, related_name="links")
    purpose = models.CharField(max_length=20, choices=Purpose)
    digest = models.CharField(max_length=64, unique=True)
    username = models.CharField(max_length=150, blank=True)
    roles = models.JSONField(default=list)
    issuer = models.ForeignKey(Membership, models.PROTECT, null=True, related_name="issued_links")
    vouched_by = models.JSONField(default=list)
    """If it had to be approved, the ids of the accounts of the admins who stood behind it."""
    expires_at = models.DateTimeField()
    spent_at = models.DateTimeField(null=True)
