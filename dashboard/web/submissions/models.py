from django.db import models
from django.utils import timezone


class Submission(models.Model):
    """A form that was sent and changed something, or is being worked on."""

    id = models.CharField(primary_key=True, max_length=64)
    started_at = models.DateTimeField(default=timezone.now, db_index=True)
    finished_at = models.DateTimeField(null=True)
    """Null while it runs, and for good if it failed part of the way."""
    sealed_reply = models.TextField(null=True)  # noqa: DJ001
    """It can hold a secret or a session's content, so its key is in the browser's form and never stored."""

    class Meta:
        indexes = [
            models.Index(fields=["finished_at"], condition=models.Q(sealed_reply__isnull=False), name="replies_kept")
        ]
