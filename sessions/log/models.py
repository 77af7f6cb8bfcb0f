from django.db import models
from django.utils import timezone

# By name, because the code for projects and people writes to the log.
PROJECT = "agent_sessions.Project"


class Stream(models.Model):
    """The ordered records of one provider session, or of a project's administration. Appends lock this row."""

    ADMINISTRATION = "administration"
    SESSION_PREFIX = "session/"

    project = models.ForeignKey(PROJECT, models.PROTECT, related_name="streams", db_index=False)
    name = models.CharField(max_length=255)
    length = models.PositiveIntegerField(default=0)
    record_count = models.PositiveBigIntegerField(default=0)
    head = models.BinaryField(default=bytes(32))
    tails = models.JSONField(default=dict)
    """The redacted end of each text that is still being streamed, to read with its next piece."""
    sealed_length = models.PositiveIntegerField(default=0)
    """The length in its latest seal, by which signing finds the streams that grew. It may lag, but never lead."""
    histories = models.JSONField(default=list)
    """The ordinal, length and digest of the last few histories that were stored, which the next one may repeat."""
    unprojected_from = models.PositiveBigIntegerField(null=True)
    """The projector's cursor: the first record that it has not read, or null if it has read them all."""
    lacks_fingerprints = models.BooleanField(default=False)
    """Its session came whole, and what finds duplicates of its records has not been needed yet."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_stream_per_name")]
        indexes = [
            models.Index(
                fields=["project", "id"],
                condition=models.Q(length__gt=models.F("sealed_length")),
                name="streams_to_seal",
            ),
            models.Index(fields=["project"], condition=models.Q(unprojected_from__isnull=False), name="streams_behind"),
        ]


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
        indexes = [models.Index(fields=["stream", "first_record"], name="segments_by_record")]


class Seal(models.Model):
    """A leaf of the project's Merkle tree: this stream had this length and this head."""

    project = models.ForeignKey(PROJECT, models.PROTECT, related_name="seals", db_index=False)
    index = models.BigIntegerField()
    stream_name = models.CharField(max_length=255)
    length = models.PositiveIntegerField()
    head = models.BinaryField()
    subtrees = models.BinaryField()
    """The hashes of the perfect subtrees that end with this leaf, lowest first, from which proofs are made."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "index"], name="one_seal_per_index")]
        indexes = [models.Index(fields=["project", "stream_name", "length"], name="seals_by_stream")]


class Checkpoint(models.Model):
    project = models.ForeignKey(PROJECT, models.PROTECT, related_name="checkpoints", db_index=False)
    size = models.BigIntegerField()
    root = models.BinaryField()
    note = models.TextField()
    at = models.DateTimeField()
    copied = models.BooleanField(default=False)

    class Meta:
        indexes = [models.Index(fields=["project", "id"], name="checkpoints_in_order")]


class Integrity(models.Model):
    """What the latest checks of a project's log found."""

    project = models.OneToOneField(PROJECT, models.PROTECT, related_name="integrity")
    due_at = models.DateTimeField(default=timezone.now)
    """When the next pass over the whole log may start."""
    verified_from = models.DateTimeField(null=True)
    verified_at = models.DateTimeField(null=True)
    """When the last check of the whole log started and ended. With no end, the timer checks everything at once."""
    records = models.BigIntegerField(default=0)
    verified_seals = models.BigIntegerField(default=0)
    """The seals from this index on are new, and have not been checked yet."""
    new_verified_at = models.DateTimeField(null=True)
    pass_started_at = models.DateTimeField(null=True)
    pass_records = models.BigIntegerField(default=0)
    pass_cursors = models.JSONField(default=dict)
    """How far the pass that is under way has got in each table that it has not finished."""
    fault = models.TextField(default="")
    signing_fault = models.TextField(default="")
    copy_problem = models.TextField(default="")
