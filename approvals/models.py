import secrets
from datetime import datetime, timedelta
from typing import Any

from django.db import models
from django.urls import reverse
from django.utils import timezone

from sessions.access.models import Membership, Project
from sessions.formats import exact_json
from sessions.formats.limits import ID_LENGTH


class Status(models.TextChoices):
    PENDING = "pending"
    APPROVED = "approved"
    CLAIMED = "claimed"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    OUTCOME_UNKNOWN = "outcome_unknown"
    DENIED = "denied"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"


class Requests(models.QuerySet["ApprovalRequest"]):
    def awaiting_decision(self) -> "Requests":
        return self.filter(status=Status.PENDING, deadline__gt=timezone.now())

    def overdue(self) -> "Requests":
        return self.filter(deadline__lte=timezone.now())


def new_request_id() -> str:
    return f"apr_{secrets.token_hex(12)}"


class ApprovalRequest(models.Model):
    """One call, with exactly these arguments."""

    id = models.CharField(primary_key=True, max_length=40, default=new_request_id)
    project = models.ForeignKey(Project, models.PROTECT, related_name="approval_requests", db_index=False)
    session_id = models.CharField(max_length=ID_LENGTH)
    call_id = models.CharField(max_length=ID_LENGTH)
    tool = models.CharField(max_length=ID_LENGTH)
    arguments_json = models.TextField()
    digest = models.CharField(max_length=64)
    requested_by = models.CharField(max_length=ID_LENGTH, blank=True)
    reason = models.TextField(blank=True)
    asker = models.CharField(max_length=255)
    status = models.CharField(max_length=20, choices=Status, default=Status.PENDING)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    use_within = models.DurationField(default=timedelta(minutes=15))
    deadline = models.DateTimeField(null=True, db_index=True)
    """When the present status lapses: the time to decide, to claim or to report. Null once it is settled."""
    claim_digest = models.CharField(max_length=64, blank=True)

    objects = Requests.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "session_id", "call_id"], name="one_request_per_call")
        ]
        indexes = [
            models.Index(fields=["project", "status"], name="requests_by_status"),
            models.Index(fields=["project", "created_at"], name="requests_by_age"),
        ]

    def get_absolute_url(self) -> str:
        return reverse("approval", args=[self.project.slug, self.id])

    @property
    def arguments(self) -> Any:
        return exact_json.loads(self.arguments_json)

    @property
    def target(self) -> str:
        """The arguments in a line."""
        arguments = self.arguments
        pairs = arguments.items() if isinstance(arguments, dict) else [("", arguments)]
        return " · ".join(f"{name} {', '.join(exact_json.leaves(value))[:80]}".strip() for name, value in pairs)[:200]

    def is_overdue(self, now: datetime) -> bool:
        return self.deadline is not None and self.deadline <= now


class Decision(models.Model):
    request = models.ForeignKey(ApprovalRequest, models.PROTECT, related_name="decisions", db_index=False)
    member = models.ForeignKey(Membership, models.PROTECT, related_name="decisions")
    approve = models.BooleanField()
    reason = models.TextField(blank=True)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["at"]
        constraints = [models.UniqueConstraint(fields=["request", "member"], name="one_decision_per_person")]
