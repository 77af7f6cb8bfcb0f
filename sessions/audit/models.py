from django.db import models

from sessions.access.models import Project


class Stream(models.Model):
    """The ordered records of one provider session, or of a project's administration. Appends lock this row."""

    ADMINISTRATION = "administration"
    SESSION_PREFIX = "session/"

    project = models.ForeignKey(Project, models.PROTECT, related_name="streams", db_index=False)
    name = models.CharField(max_length=255)
    length = models.PositiveIntegerField(default=0)
    record_count = models.PositiveBigIntegerField(default=0)
    head = models.BinaryField(default=bytes(32))

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_stream_per_name")]


class Channel(models.TextChoices):
    COMMAND = "command"
    UPLOAD = "upload"
    API = "api"
    CONNECTION = "connection"
    ACT = "act"


class Segment(models.Model):
    """One append to one stream. Database triggers refuse to change or delete it."""

    stream = models.ForeignKey(Stream, models.PROTECT, related_name="segments", db_index=False)
    number = models.PositiveIntegerField()
    version = models.PositiveSmallIntegerField()
    received_at = models.DateTimeField()
    channel = models.CharField(max_length=20)
    actor = models.CharField(max_length=255)
    first_record = models.PositiveBigIntegerField()
    record_count = models.PositiveIntegerField()
    body_digest = models.BinaryField()
    hash = models.BinaryField()
    salt = models.BinaryField(null=True)
    body = models.BinaryField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["stream", "number"], name="one_segment_per_number")]


class Fingerprint(models.Model):
    """Which records a stream already has. Derived, like the tree."""

    pk = models.CompositePrimaryKey("stream_id", "value")
    stream = models.ForeignKey(Stream, models.DO_NOTHING, db_index=False, db_constraint=False, related_name="+")
    value = models.BinaryField()
