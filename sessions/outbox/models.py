from django.db import models
from django.utils import timezone

from sessions.access.models import Project


class Destination(models.Model):
    """Where a project's alerts go. The address holds a token or a password, so it is encrypted."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="destinations")
    name = models.CharField(max_length=100)
    service = models.CharField(max_length=100)
    sealed_url = models.TextField()
    last_sent_at = models.DateTimeField(null=True)
    failing = models.BooleanField(default=False)


class Alert(models.Model):
    """One message on its way to one destination."""

    destination = models.ForeignKey(Destination, models.CASCADE, related_name="alerts")
    title = models.CharField(max_length=300)
    body = models.TextField()
    attempts = models.PositiveIntegerField(default=0)
    due_at = models.DateTimeField(default=timezone.now, db_index=True)
