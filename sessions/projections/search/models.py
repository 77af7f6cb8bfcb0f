from django.db import models

from sessions.projections.models import Session


class Passage(models.Model):
    """A few kilobytes of a session's text, compressed. Each database indexes it in a table of its own."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="passages")
    packed_text = models.BinaryField()

    class Meta:
        indexes = [models.Index(fields=["id", "session"], name="sessions_of_passages")]
