"""How the tasks that had each version of a skill went."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

from django.db.models import Count, Max, Q, QuerySet, Sum

from sessions.domain.rows import Verdict
from sessions.projections.findings.models import SkillUse


@dataclass
class Outcomes:
    """Of some tasks. Rates and means are of those that have ended, and null if none has."""

    tasks: int = 0
    ended: int = 0
    completed: int = 0
    timed: int = 0
    seconds: int = 0
    spent: Decimal = Decimal(0)
    unpriced: int = 0

    @property
    def completed_percent(self) -> float | None:
        return 100 * self.completed / self.ended if self.ended else None

    @property
    def mean_seconds(self) -> float | None:
        return self.seconds / self.timed if self.timed else None

    @property
    def total_cost(self) -> Decimal:
        """Of the mean task, under the name that the `cost` filter reads."""
        return self.spent / self.ended if self.ended else Decimal(0)

    @property
    def cost_complete(self) -> bool:
        return bool(self.ended) and not self.unpriced


@dataclass
class Version:
    name: str
    version: str
    """Empty where commands touched the skill but no mount is recorded."""
    mounted: int
    last_at: datetime
    used: Outcomes
    unused: Outcomes

    @property
    def used_percent(self) -> float | None:
        return 100 * self.used.tasks / self.mounted if self.mounted else None


def versions_in(uses: QuerySet[SkillUse]) -> list[Version]:
    """By name, and then the most recently seen first."""
    ended = ~Q(task__verdict=Verdict.UNFINISHED)
    timed = ended & Q(task__started_at__isnull=False, task__ended_at__isnull=False)
    rows = uses.values("name", "version", "used").annotate(
        mounts=Count("pk", filter=Q(mounted=True)),
        last_at=Max("task__dated_at"),
        tasks=Count("pk"),
        ended=Count("pk", filter=ended),
        completed=Count("pk", filter=Q(task__verdict=Verdict.COMPLETED)),
        timed=Count("pk", filter=timed),
        seconds=Sum("task__seconds", filter=timed),
        spent=Sum("task__total_cost", filter=ended),
        unpriced=Count("pk", filter=ended & Q(task__cost_complete=False)),
    )
    found: dict[tuple[str, str], Version] = {}
    for row in map(dict[str, Any], rows):
        identity = row["name"], row["version"]
        each = found.setdefault(identity, Version(*identity, 0, row["last_at"], Outcomes(), Outcomes()))
        each.mounted, each.last_at = each.mounted + row["mounts"], max(each.last_at, row["last_at"])
        counts = {name: int(row[name] or 0) for name in vars(Outcomes()) if name != "spent"}
        setattr(each, "used" if row["used"] else "unused", Outcomes(**counts, spent=Decimal(row["spent"] or 0)))
    return sorted(found.values(), key=lambda each: (each.name, -each.last_at.timestamp(), each.version))
