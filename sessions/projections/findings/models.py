from django.db import models
from django.urls import reverse
from django.utils import timezone

from sessions.access.models import Project
from sessions.domain.exact_json import Json
from sessions.domain.findings.kinds import Kind, kind_of
from sessions.domain.money import ZERO
from sessions.projections.models import Session, Task, short_text
from sessions.projections.money import MoneyField


class Severity(models.TextChoices):
    CRITICAL = "critical"
    WARNING = "warning"
    HINT = "hint"


class AcceptedRisk(models.Model):
    """Covers one rule's findings in one agent's sessions for a time. It is not derived, so a rebuild keeps it."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="accepted_risks")
    rule = models.CharField(max_length=50)
    agent = short_text()
    reason = models.TextField()
    until = models.DateField()
    ends_at = models.DateTimeField()
    """The end of that day, in the time zone that the project had."""
    accepted_at = models.DateTimeField(default=timezone.now)
    accepted_by = models.CharField(max_length=255)
    withdrawn_at = models.DateTimeField(null=True)
    withdrawn_by = models.CharField(max_length=255, default="")

    @property
    def status(self) -> str:
        return "withdrawn" if self.withdrawn_at else "in_force" if timezone.now() < self.ends_at else "lapsed"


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
    total_cost = MoneyField(default=ZERO)
    cost_complete = models.BooleanField(default=False)
    acknowledged_at = models.DateTimeField(null=True)
    acknowledged_by = models.CharField(max_length=255, default="")
    note = models.TextField(default="")

    accepted: AcceptedRisk | None = None
    """Set by `with_risks`."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "rule", "key"], name="one_finding_per_key")]
        indexes = [models.Index(fields=["project", "at", "rule", "acknowledged_at"], name="findings_by_time")]

    def get_absolute_url(self) -> str:
        step = {"step": self.item_key} if self.item_key else None
        return reverse("session", args=[self.session.project.slug, self.session.key], query=step)

    @property
    def kind(self) -> Kind:
        return kind_of(self.rule)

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
