from django.db import models

from sessions.access.models import Membership

MAX_NAME_LENGTH = 40
MAX_QUERY_LENGTH = 2000


class SavedView(models.Model):
    owner = models.ForeignKey(Membership, models.CASCADE, related_name="saved_views", db_index=False)
    """Through whom it belongs to one project."""
    section = models.CharField(max_length=20)
    route = models.CharField(max_length=20)
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    query = models.CharField(max_length=MAX_QUERY_LENGTH, blank=True)
    shared = models.BooleanField(default=False)
    moving_since = models.DateField(null=True)
    """The day on which it was saved, if its dates are to keep their distance from today."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "section", "name"], name="one_view_per_name")]
