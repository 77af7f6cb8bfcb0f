from decimal import Decimal

from django.db import models

from sessions.access.models import Project
from sessions.tree.models import Task, short_text
from sessions.tree.money import MoneyField


class Meter(models.TextChoices):
    INPUT = "input", "Input tokens"
    CACHED_INPUT = "cached_input", "Cached input tokens"
    CACHE_WRITE = "cache_write", "Cache writes"
    CACHE_WRITE_12H = "cache_write_12h", "12-hour cache writes"
    OUTPUT = "output", "Output tokens"
    MINUTE = "minute", "Container minutes"
    BLOCK = "block", "20-minute container blocks"
    CALL = "call", "Calls"
    REPORTED = "reported", "Reported by the application"


class Rate(models.Model):
    """One dated price. Rows are added and never changed, so a past charge keeps its price."""

    subject = short_text()
    """A model, `container/SIZE`, or a tool."""
    tier = short_text()
    meter = models.CharField(max_length=20, choices=Meter)
    starts_on = models.DateField()
    usd = MoneyField()
    per = models.PositiveIntegerField()
    source = models.CharField(max_length=200)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["subject", "tier", "meter", "starts_on"], name="one_rate_per_day")
        ]

    def times(self, quantity: int) -> Decimal:
        return self.usd * quantity / self.per


class PriceEdition(models.Model):
    """A release of the published prices that has been copied into the book."""

    name = models.CharField(max_length=200, unique=True)


class Charge(models.Model):
    """Quantity × rate, for one task. Unless it was reported, one with no rate leaves the task's cost incomplete."""

    class Kind(models.TextChoices):
        TOKENS = "tokens"
        CONTAINER = "container"
        TOOLS = "tools"

    task = models.ForeignKey(Task, models.CASCADE, related_name="charges")
    kind = models.CharField(max_length=20, choices=Kind)
    subject = short_text()
    meter = models.CharField(max_length=20, choices=Meter)
    quantity = models.BigIntegerField()
    rate = models.ForeignKey(Rate, models.PROTECT, null=True, db_index=False, related_name="+")
    amount = MoneyField()


class MeteringDue(models.Model):
    """An environment whose minutes must be shared out again. It can span sessions, so this follows the commit."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="+")
    environment_key = short_text()
    since = models.DateTimeField()
