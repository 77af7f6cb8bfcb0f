from django.db import models
from django.urls import reverse

from sessions.access.models import Project
from sessions.domain.exact_json import Json
from sessions.projections.models import Session, Task, short_text


class Severity(models.TextChoices):
    CRITICAL = "critical"
    WARNING = "warning"
    HINT = "hint"


class Finding(models.Model):
    """Something in a session that a person should look at. Derived from the log, like the tree."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="findings", db_index=False)
    session = models.ForeignKey(Session, models.CASCADE, related_name="findings", db_index=False)
    rule = models.CharField(max_length=50)
    key = short_text()
    severity = models.CharField(max_length=20, choices=Severity)
    message = models.TextField()
    evidence = models.TextField(default="")
    item_key = short_text()
    at = models.DateTimeField()
    acknowledged_at = models.DateTimeField(null=True)
    acknowledged_by = models.CharField(max_length=255, default="")
    note = models.TextField(default="")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "rule", "key"], name="one_finding_per_key")]
        indexes = [models.Index(fields=["project", "acknowledged_at", "rule", "severity"], name="findings_by_kind")]

    def get_absolute_url(self) -> str:
        step = {"step": self.item_key} if self.item_key else None
        return reverse("session", args=[self.session.project.slug, self.session.key], query=step)

    @staticmethod
    def raising(rule: str, key: str, severity: Severity, message: str) -> Json:
        """The action that raises one. A finding that rests on more than its session's records must be in the log."""
        return {"type": "finding.raised", "rule": rule, "key": key, "severity": severity, "message": message}


class SkillUse(models.Model):
    """A skill that was mounted for a task, or that its commands touched."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="skills")
    name = short_text()
    version = short_text()
    mounted = models.BooleanField()
    used = models.BooleanField()
