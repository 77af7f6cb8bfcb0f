"""A month's statement: its own tasks, and the adjustments that it carries for earlier months."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

from django.utils import timezone

from dashboard.costs.amounts import known, to_the_cent
from dashboard.costs.statements.counting import figures_so_far
from dashboard.costs.statements.figures import Figures, Kind
from dashboard.costs.statements.models import Adjustment, Closing, calendar_of
from dashboard.costs.statements.months import Month, Period
from sessions.access.models import Project
from sessions.domain.exact_json import Json
from sessions.domain.money import ZERO, exact


@dataclass(frozen=True)
class Statement:
    month: Month
    period: Period
    zone: str
    own: Figures
    adjustments: list[Adjustment]
    closing: Closing | None

    @property
    def adjusted_by(self) -> Decimal:
        return sum((each.total_cost for each in self.adjustments), ZERO)

    @property
    def total_cost(self) -> Decimal:
        return self.own.total_cost + self.adjusted_by

    @property
    def adjusted_by_in_cents(self) -> Decimal:
        """Rounded so that a row of the list adds up."""
        return to_the_cent(self.total_cost) - to_the_cent(self.own.total_cost)

    @property
    def known_costs(self) -> dict[Kind, Decimal | None]:
        """A reported charge needs no count or price, so their sum is always known."""
        return {kind: usd if kind == Kind.FEES else known(usd, self.own) for kind, usd in self.own.costs.items()}

    @property
    def late_incomplete_tasks(self) -> int:
        """Those of earlier months that its adjustments leave lacking a count or a price."""
        by_month = Counter[str]()
        for each in self.adjustments:
            by_month[each.for_month] += each.incomplete_tasks
        return (+by_month).total()

    @property
    def cost_complete(self) -> bool:
        return self.own.cost_complete and not self.late_incomplete_tasks

    @property
    def is_over(self) -> bool:
        return self.period.end <= timezone.now()

    def totals(self) -> Json:
        """What closing it signs. Stored logs depend on these names."""
        return {
            "month": str(self.month),
            "total": exact(self.total_cost),
            "complete": self.cost_complete,
            "adjusted_by": exact(self.adjusted_by),
            **self.own.as_json(),
            "tz": self.zone,
            "starts_at": self.period.start.isoformat(),
            "ends_at": self.period.end.isoformat(),
        }


def statement_of(project: Project, month: Month) -> Statement:
    """Call `post_before_reading` first, if it must show a change of the last few seconds."""
    if closing := project.closings.filter(month=str(month)).first():
        return closed_statement(closing)
    period = calendar_of(project).period_of(month)
    return Statement(
        month, period, str(project.zone), figures_so_far(project, month, period), _carried(project, month), None
    )


def closed_statement(closing: Closing) -> Statement:
    month, own = Month.read(closing.month), Figures.from_json(closing.figures)
    return Statement(month, closing.period, closing.zone, own, _carried(closing.project, month), closing)


def months_of(project: Project) -> list[Month]:
    """The present month, and each that is closed or has a task or an adjustment. The latest is first."""
    calendar, carrying = calendar_of(project), project.adjustments.values_list("month", flat=True).distinct()
    months = {calendar.open_month_at(timezone.now()), *calendar.closed, *map(Month.read, carrying)}
    dates = project.tasks.order_by("dated_at").values_list("dated_at", flat=True)
    moment = dates.first()
    while moment:
        months.add(month := calendar.month_at(moment))
        moment = dates.filter(dated_at__gte=calendar.period_of(month).end).first()
    return sorted(months, reverse=True)


def _carried(project: Project, month: Month) -> list[Adjustment]:
    return list(project.adjustments.filter(month=str(month)).order_by("pk"))
