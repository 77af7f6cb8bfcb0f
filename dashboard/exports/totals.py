"""Sums over a report's own rows, so that its summary cannot disagree with its tables."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from decimal import Decimal

from dashboard.exports.chunks import Chunk
from sessions.domain.money import ZERO
from sessions.projections.costs.models import Rate
from sessions.projections.models import Task


@dataclass
class Cost:
    total_cost: Decimal = ZERO
    high_cost: Decimal = ZERO
    incomplete_tasks: int = 0

    @property
    def cost_complete(self) -> bool:
        return not self.incomplete_tasks

    def add(self, task: Task) -> None:
        self.total_cost += task.total_cost
        self.high_cost += task.high_cost
        self.incomplete_tasks += not task.cost_complete


@dataclass
class Charged:
    quantity: int = 0
    amount: Decimal = ZERO


@dataclass
class Totals:
    sessions: int = 0
    cost: Cost = field(default_factory=Cost)
    verdicts: Counter[str] = field(default_factory=Counter)
    outcomes: Counter[str] = field(default_factory=Counter)
    findings: Counter[str] = field(default_factory=Counter)
    sources: Counter[str] = field(default_factory=Counter)
    charged: defaultdict[tuple[str, str, Rate | None, int], Charged] = field(
        default_factory=lambda: defaultdict(Charged)
    )
    """By subject, meter and rate."""

    def add(self, chunk: Chunk) -> None:
        self.sessions += len(chunk.sessions)
        self.verdicts.update(task.verdict for task in chunk.tasks)
        self.outcomes.update(request.status for request in chunk.requests)
        self.findings.update(finding.rule for finding in chunk.findings)
        self.sources.update(each.source for each in chunk.completeness.values() if each.root_turns)
        for task in chunk.tasks:
            self.cost.add(task)
        for _, charge in chunk.charges:
            charged = self.charged[charge.subject, charge.meter, charge.rate, charge.percent_off]
            charged.quantity += charge.quantity
            charged.amount += charge.amount
