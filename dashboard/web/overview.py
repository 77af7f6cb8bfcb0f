from datetime import timedelta

from django.http import HttpResponse
from django.utils import timezone

from approvals.core.attention import needing_an_operator
from approvals.models import ApprovalRequest
from dashboard.costs.breakdowns import by_day
from dashboard.costs.budgets.gauges import gauges
from dashboard.costs.figures import render_figures
from dashboard.costs.scope import Scope, reporting_zone
from dashboard.costs.spending import MONEY, add_up, spending
from sessions.connectors.health import capture_health
from sessions.domain.rows import Verdict
from sessions.projections.models import SILENCE_BEFORE_CUT_OFF
from sessions.web.access.middleware import ProjectRequest
from sessions.web.findings.page import tally

SHOWN = 6
RECENT = timedelta(days=7)


def overview(request: ProjectRequest) -> HttpResponse:
    """What needs someone now, then what was spent."""
    project, now = request.project, timezone.now()
    recent = project.sessions.filter(last_seen_at__gte=now - RECENT).defer("packed_state")
    unfinished = recent.filter(verdict=Verdict.UNFINISHED, task_count__gt=0)
    stuck = unfinished.filter(last_seen_at__lt=now - SILENCE_BEFORE_CUT_OFF)
    troubled = recent.filter(verdict=Verdict.FAILED) | stuck
    pending = ApprovalRequest.objects.filter(project=project).awaiting_decision().for_rows()
    findings = tally(project.findings.filter(acknowledged_at=None))
    context: dict[str, object] = {
        "health": capture_health(project),
        "unresolved": needing_an_operator(project),
        "open_findings": sum(each.count for each in findings),
        "finding_kinds": findings,
        "gauges": [gauge for gauge in gauges(project) if gauge.tone != "good"],
        "has_sessions": project.sessions.exists(),
        "pending": pending.order_by("expires_at")[:SHOWN],
        "troubled": troubled.order_by("-last_seen_at")[:SHOWN],
        "troubled_count": troubled.count(),
        "latest": project.sessions.defer("packed_state").order_by("-started_at")[:SHOWN],
    }
    period = Scope(project, None, None, reporting_zone(project)).or_recent()
    days = spending(period, "day", MONEY)
    context |= {"period": period, "total": add_up(days), "figure": by_day(period, days)}
    return render_figures(request, "dashboard/overview.html", context)
