from decimal import Decimal

from django.db import models
from django.utils import timezone

from sessions.access.models import Project
from sessions.projections.models import short_text
from sessions.projections.money import MoneyField


class BillingKey(models.Model):
    """An admin key, with which the Costs API is read every day."""

    project = models.OneToOneField(Project, models.PROTECT, related_name="billing_key")
    base_url = models.CharField(max_length=500)
    sealed_key = models.TextField()
    openai_project_id = models.CharField(max_length=200)
    due_at = models.DateTimeField(default=timezone.now)
    read_at = models.DateTimeField(null=True)
    problem = models.TextField(default="")


class BilledDay(models.Model):
    """A UTC day for which the bill is known, even if it is nothing."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="billed_days", db_index=False)
    day = models.DateField()
    read_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "day"], name="one_bill_per_day")]


class BilledLine(models.Model):
    day = models.ForeignKey(BilledDay, models.CASCADE, related_name="lines")
    line_item = short_text()
    model = short_text()
    token_type = short_text()
    api_source = short_text()
    amount: "models.Field[Decimal | None, Decimal | None]" = MoneyField(null=True)  # type: ignore[misc, assignment]
    """None if OpenAI gave none."""
