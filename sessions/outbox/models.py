import uuid

from django.db import models
from django.utils import timezone

from sessions.access.models import Project
from sessions.domain.limits import ID_LENGTH

_KEY = ["project", "session_id", "kind", "subject"]


class Destination(models.Model):
    """Where a project's alerts go. The address holds a token or a password, so it is encrypted."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="destinations")
    name = models.CharField(max_length=100)
    service = models.CharField(max_length=100)
    sealed_url = models.TextField()
    last_sent_at = models.DateTimeField(null=True)
    failing = models.BooleanField(default=False)


class Message(models.Model):
    """A call to OpenAI, an alert or a webhook post, with how far sending it has got."""

    class Status(models.TextChoices):
        WAITING = "waiting"
        DONE = "done"
        FAILED = "failed"

    project = models.ForeignKey(Project, models.PROTECT, related_name="outbox", db_index=False)
    session_id = models.CharField(max_length=ID_LENGTH)
    """The session that it acts on. Empty for an alert or a webhook post."""
    kind = models.CharField(max_length=20)
    subject = models.CharField(max_length=ID_LENGTH, default="")
    """The id of a turn to cancel, an action to answer, an alert's destination or a decided request."""
    details = models.JSONField(default=dict)
    idempotency_key = models.UUIDField(default=uuid.uuid4)
    status = models.CharField(max_length=20, choices=Status, default=Status.WAITING)
    attempts = models.PositiveIntegerField(default=0)
    due_at = models.DateTimeField(null=True, default=timezone.now, db_index=True)
    problem = models.TextField(default="")

    class Meta:
        db_table = "agent_sessions_errand"
        indexes = [models.Index(fields=_KEY, name="messages_by_subject")]
        constraints = [
            models.UniqueConstraint(fields=_KEY, condition=~models.Q(session_id=""), name="one_message_per_subject")
        ]
