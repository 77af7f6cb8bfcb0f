from datetime import timedelta

from django.db import models
from django.utils import timezone

from sessions.access.models import Project
from sessions.domain.limits import ID_LENGTH

STALLED_AFTER = timedelta(minutes=2)


class Leased(models.Model):
    """Work that one follower holds for as long as it keeps renewing its lease."""

    owner = models.CharField(max_length=40, default="", db_index=True)
    lease_until = models.DateTimeField(null=True)

    class Meta:
        abstract = True


class Connection(Leased):
    """A project's link to one OpenAI project. Its lease is on finding sessions.

    A project has one of its own at most. It has another for each of the gateway's upstreams that has served the Agents
    API, which finds no sessions and reads only those that came through it.
    """

    class Problem(models.TextChoices):
        KEY_REFUSED = "key_refused"
        RATE_LIMITED = "rate_limited"
        UNREACHABLE = "unreachable"

    project = models.ForeignKey(Project, models.PROTECT, related_name="connections", db_index=False)
    upstream = models.CharField(max_length=50, default="")
    base_url = models.CharField(max_length=500)
    sealed_key = models.TextField()
    sealed_webhook_secret = models.TextField(default="")
    since = models.DateTimeField(null=True)
    connected_at = models.DateTimeField(default=timezone.now)
    checked_at = models.DateTimeField(null=True)
    """When the list of sessions was last read."""
    problem = models.CharField(max_length=20, choices=Problem, default="")
    problem_detail = models.TextField(default="")
    newest_created_at = models.BigIntegerField(default=0)
    scan_cursor = models.CharField(max_length=ID_LENGTH, default="")
    history_listed = models.BooleanField(default=False)
    traces_refused_at = models.DateTimeField(null=True)
    last_webhook_at = models.DateTimeField(null=True)
    paused_until = models.FloatField(default=0)
    """When OpenAI said to try again, in epoch seconds. It binds every process."""
    stall_announced = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "upstream"], name="one_connection_per_upstream")]

    @property
    def stalled(self) -> bool:
        silent = not self.upstream and timezone.now() - (self.checked_at or self.connected_at) > STALLED_AFTER
        return silent or self.problem == self.Problem.KEY_REFUSED


class Watch(Leased):
    """A session that the connection has found, and how far reading it has got."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="watches", db_index=False)
    session_id = models.CharField(max_length=ID_LENGTH)
    upstream = models.CharField(max_length=50, default="")
    """That of the connection which reads it."""
    due_at = models.DateTimeField(null=True, db_index=True)
    """When to read it next. Setting this while a follower holds the session makes it read again at once."""
    active = models.BooleanField(default=False)
    listed_as = models.CharField(max_length=64, default="")
    """A digest of how the session last appeared in the list, by which a change is noticed."""
    heard_at = models.DateTimeField(null=True)
    """While its stream is open, the last time that it was known to be. A gap starts here if the follower dies."""
    progress = models.JSONField(default=dict)
    awaiting = models.JSONField(default=list)
    problem = models.TextField(default="")
    gone_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "session_id"], name="one_watch_per_session")]

    @property
    def streaming(self) -> bool:
        return bool(self.heard_at and self.lease_until and self.lease_until > timezone.now())


def upstream_of(project_id: int, session_id: str) -> str:
    """Return the gateway's upstream through which a session came, or nothing."""
    watch = Watch.objects.filter(project=project_id, session_id=session_id)
    return watch.values_list("upstream", flat=True).first() or ""


def connection_for(project_id: int, session_id: str) -> Connection | None:
    """Return the connection through which OpenAI can be asked about this session."""
    return Connection.objects.filter(project=project_id, upstream=upstream_of(project_id, session_id)).first()
