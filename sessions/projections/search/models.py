from django.db import models

from sessions.projections.models import Session


class Passage(models.Model):
    """Some of a session's text, which stays in the log. Each database indexes it in a table of its own."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="passages")
    records = models.JSONField(default=list)
    """The addresses of the records that hold it."""
    packed_words = models.BinaryField(default=b"")
    """Its distinct words, sorted. SQLite's index has to be told which words to forget."""

    class Meta:
        indexes = [models.Index(fields=["id", "session"], name="sessions_of_passages")]
