"""How often each tool is called, how often it fails, how long it takes and what it costs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property

from django.db.models import Count, Q, Sum

from dashboard.costs.spending import Row, tool_name
from dashboard.figures.percentiles import Ascending, percentile
from dashboard.figures.rollups import call_parts, charge_parts, with_lists
from dashboard.figures.scope import Scope
from sessions.domain.calls import Ending
from sessions.domain.exact_json import Json
from sessions.domain.money import ZERO
from sessions.domain.prices import ChargeKind, Meter
from sessions.projections.daily.number_lists import Run
from sessions.projections.money import money_sum, summed

_PRICED_AS = {"web_search_preview": "web_search"}


@dataclass
class ToolUsage:
    name: str
    endings: Counter[int] = field(default_factory=Counter)
    runs: list[Run] = field(default_factory=list)
    """Milliseconds, of the calls whose duration is known."""
    fees: Decimal = ZERO
    charged_as: str = ""
    """Empty if nothing was charged, as when it has no price."""
    is_priced_in_full: bool = True

    @property
    def calls(self) -> int:
        return self.endings.total()

    @property
    def failed(self) -> int:
        return self.endings[Ending.FAILED]

    @property
    def denied(self) -> int:
        return self.endings[Ending.DENIED]

    @property
    def unfinished(self) -> int:
        return self.endings[Ending.UNKNOWN]

    @property
    def failure_rate(self) -> float | None:
        """Among the calls that are known to have run."""
        ran = self.failed + self.endings[Ending.WORKED]
        return self.failed / ran if ran else None

    @cached_property
    def durations(self) -> Ascending:
        return Ascending(self.runs)

    @cached_property
    def p50_ms(self) -> int | None:
        return self._percentile(50)

    @cached_property
    def p95_ms(self) -> int | None:
        return self._percentile(95)

    @property
    def cost(self) -> Row:
        fees, incomplete = self.fees, int(not self.is_priced_in_full)
        return Row(self.name, incomplete_tasks=incomplete, tool_cost=fees, total_cost=fees, high_cost=fees)

    def _percentile(self, percent: int) -> int | None:
        return int(percentile(self.durations, percent)) if self.durations else None


def usage_in(scope: Scope) -> list[ToolUsage]:
    """Most called first. A fee that is named after no tool has a row with no calls."""
    tools: dict[str, ToolUsage] = {}
    for part in call_parts(scope):
        for (name, ending), sums, runs in with_lists(part, ("tool", "ending"), {"count": Sum("weight")}, "durations"):
            tool = tools.setdefault(name, ToolUsage(name))
            tool.endings[ending] += sums["count"]
            tool.runs += runs
    for row in sorted(_fees(scope), key=lambda row: row["subject"], reverse=True):
        name = _PRICED_AS.get(row["subject"]) or tool_name(row["subject"])
        tool = tools.setdefault(name, ToolUsage(name))
        tool.fees, tool.charged_as = tool.fees + summed(row, "amount"), tool_name(row["subject"])
        tool.is_priced_in_full &= not row["unpriced"]
    return sorted(tools.values(), key=lambda tool: (-tool.calls, tool.name))


def _fees(scope: Scope) -> Iterator[Json]:
    unpriced = Count("pk", filter=Q(has_rate=False) & ~Q(meter=Meter.REPORTED))
    for part in charge_parts(scope):
        yield from (
            part.filter(kind=ChargeKind.TOOLS).values("subject").annotate(unpriced=unpriced, **money_sum("amount"))
        )
