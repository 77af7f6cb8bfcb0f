import uuid
from pathlib import Path

from django.conf import settings
from django.db import models
from django.utils import timezone

from sessions.access.models import Project


class Upload(models.Model):
    """The files of one drop, which are one import."""

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    project = models.ForeignKey(Project, models.PROTECT, related_name="uploads")
    actor = models.CharField(max_length=255)
    file_name = models.CharField(max_length=200)
    other_file_names = models.JSONField(default=list)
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
    def files(self) -> list[tuple[str, Path]]:
        """Each one's name, and where it waits."""
        first = Path(settings.WATCHBILL_HOME) / "uploads" / self.id.hex
        others = ((name, first.with_suffix(f".{number}")) for number, name in enumerate(self.other_file_names, 1))
        return [(self.file_name, first), *others]
