import secrets
from pathlib import Path

from django.conf import settings
from django.db import models
from django.utils import timezone

from sessions.access.models import Project
from sessions.domain.limits import ID_LENGTH


class Format(models.TextChoices):
    HTML = "html", "HTML"
    PDF = "pdf", "PDF"
    CSV = "csv", "CSV"
    BUNDLE = "bundle", "Bundle"


def new_report_id() -> str:
    return f"rep_{secrets.token_hex(12)}"


def reports_folder() -> Path:
    return Path(settings.WATCHBILL_HOME) / "reports"


class Report(models.Model):
    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"
        ERASED = "erased"

    id = models.CharField(primary_key=True, max_length=40, default=new_report_id)
    project = models.ForeignKey(Project, models.PROTECT, related_name="reports")
    actor = models.CharField(max_length=255)
    format = models.CharField(max_length=10, choices=Format)
    scope = models.JSONField()
    status = models.CharField(max_length=20, choices=Status, default=Status.QUEUED, db_index=True)
    attempt = models.PositiveIntegerField(default=0)
    """Raised by each claim, so that a worker which was given up for lost cannot finish the report."""
    stage = models.CharField(max_length=50, default="")
    done = models.BigIntegerField(default=0)
    total = models.BigIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)
    touched_at = models.DateTimeField(default=timezone.now)
    """When its worker last gave a sign of life. A long silence means that the worker has gone."""
    problem = models.TextField(default="")
    counts = models.JSONField(default=dict)
    checkpoint = models.TextField(default="")
    checkpoint_size = models.BigIntegerField(null=True)
    size = models.BigIntegerField(null=True)
    sha256 = models.CharField(max_length=64, default="")

    @property
    def path(self) -> Path:
        return reports_folder() / self.id

    @property
    def work_folder(self) -> Path:
        """Holds whatever is written before the report is whole."""
        return reports_folder() / f"{self.id}.work"

    @property
    def file_name(self) -> str:
        ending = f"-{self.format}.zip" if self.format in (Format.CSV, Format.BUNDLE) else f".{self.format}"
        return f"watchbill-{self.project.slug}-{self.created_at:%Y%m%d-%H%M%S}{ending}"

    @property
    def is_unfinished(self) -> bool:
        return self.status in (self.Status.QUEUED, self.Status.RUNNING)


class ReportedSession(models.Model):
    """A session that a report covers, by which erasure finds the report. It goes by key, to outlast a rebuild."""

    report = models.ForeignKey(Report, models.CASCADE, related_name="covered")
    key = models.CharField(max_length=ID_LENGTH, db_index=True)
