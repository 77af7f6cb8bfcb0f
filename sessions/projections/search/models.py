from django.db import models

from sessions.projections.models import Session


class Passage(models.Model):
    """Some of a session's text, which stays in the log. Each database indexes it in a table of its own."""

    session = models.ForeignKey(Session, models.CASCADE, null=True, related_name="passages")
    """Null once it is forgotten, until its words have been purged from SQLite's index."""
    records = models.JSONField(default=list)
    """The addresses of the records that hold it."""
    erased = models.BooleanField(default=False)
    """It was forgotten in an erasure, so the purge cannot wait."""
