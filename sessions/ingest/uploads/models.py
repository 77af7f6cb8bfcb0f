import uuid
from pathlib import Path

from django.conf import settings
from django.db import models
from django.utils import timezone

from sessions.access.models import Project


class Upload(models.Model):
    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    project = models.ForeignKey(Project, models.PROTECT, related_name="uploads")
    actor = models.CharField(max_length=255)
    file_name = models.CharField(max_length=200)
    session_id = models.CharField(max_length=200, blank=True)
    size = models.BigIntegerField()
    bytes_read = models.BigIntegerField(default=0)
    status = models.CharField(max_length=20, choices=Status, default=Status.QUEUED)
    report = models.JSONField(default=dict)
    created_at = models.DateTimeField(default=timezone.now)
    touched_at = models.DateTimeField(default=timezone.now)
    """When its worker last made progress. A long silence means that the worker has gone."""

    class Meta:
        indexes = [models.Index(fields=["status"], name="uploads_by_status")]

    @property
    def path(self) -> Path:
        return Path(settings.WATCHBILL_HOME) / "uploads" / self.id.hex
