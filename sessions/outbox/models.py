import uuid
from collections.abc import Collection

from django.db import models
from django.utils import timezone

from sessions.access.models import Project
from sessions.domain.limits import ID_LENGTH

_KEY = ["project", "session_id", "kind", "subject"]


class AlertKind(models.TextChoices):
    APPROVAL = "approval", "Approval: a request is waiting, or has been escalated"
    OUTCOME = "outcome", "Outcome: a decision was not delivered, or a released call gave no result"
    UNAPPROVED = "unapproved", "Unapproved: an action ran without its approval"
    FINDING = "finding", "Finding: a rule found something in a session"
    FAILURE = "failure", "Failure: a tool fails in a new way, or a resolved failure is back"
    BUDGET = "budget", "Budget: spending has reached a threshold"
    CAPTURE = "capture", "Capture: capture has stalled or resumed"
    CHANGE = "change", "Change: a change to the rules waits for a second admin, or was decided"
    INTEGRITY = "integrity", "Integrity: the log fails verification"


class Destination(models.Model):
    """Where a project's alerts go. The address holds a token or a password, so it is encrypted."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="destinations")
    name = models.CharField(max_length=100)
    service = models.CharField(max_length=100)
    sealed_url = models.TextField()
    url_env = models.CharField(max_length=100, blank=True, default="", db_default="")
    """The variable that a configuration file names for the address. It is only a name: the server never reads it."""
    last_sent_at = models.DateTimeField(null=True)
    failing = models.BooleanField(default=False)
    kinds = models.JSONField(default=list)
    """The kinds of alert that it takes. Empty for all."""
    groups = models.JSONField(default=list)
    """The reviewer groups whose requests it hears of. Empty for all."""

    def takes(self, kind: str, groups: Collection[str]) -> bool:
        """Whether it gets an alert of this kind for these groups.

        An alert that is for no group in particular is for every group, so that a route cannot lose it.
        """
        for_its_groups = not (self.groups and groups) or not set(groups).isdisjoint(self.groups)
        return for_its_groups and (not self.kinds or kind in self.kinds)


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
        indexes = [
            models.Index(fields=_KEY, name="messages_by_subject"),
            models.Index(fields=["kind", "status"], condition=models.Q(status="failed"), name="failed_messages"),
        ]
        constraints = [
            models.UniqueConstraint(fields=_KEY, condition=~models.Q(session_id=""), name="one_message_per_subject")
        ]
