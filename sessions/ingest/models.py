from django.db import models

from sessions.access.models import Project


class ResponseMark(models.Model):
    """A digest of something that a response gave or that its request resent. `sessions.formats.base` has the roles."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="response_marks", db_index=False)
    response_id = models.CharField()
    role = models.SmallIntegerField()
    value = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["response_id", "project", "role", "value"], name="one_mark")]
        indexes = [models.Index(fields=["value", "role"], name="marks_by_value")]
