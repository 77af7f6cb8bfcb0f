"""The overview, the list of agents, and the page of each."""

from typing import Any

from django.http import HttpResponse
from django.utils import timezone

from dashboard.costs.breakdowns import by_day
from dashboard.costs.spending import MONEY, spending
from dashboard.figures.figure import render_figures
from dashboard.figures.scope import NONE, Scope
from dashboard.figures.toolbar import toolbar
from dashboard.health.attention import needs_someone, recent_sessions
from dashboard.health.setup_changes import history_of
from dashboard.health.summary import Summary, summarise
from dashboard.health.tables import agent_rows, by_verdict
from dashboard.health.tiles import tiles
from dashboard.health.wording import NO_AGENT, days_of
from dashboard.tools.failures import groups_in
from sessions.web.access.middleware import ProjectRequest

AGENTS_ON_THE_OVERVIEW, MAX_AGENTS, FAILURES_SHOWN = 8, 200, 5


def overview(request: ProjectRequest) -> HttpResponse:
    """What needs someone now, then how the agents are doing."""
    scope, context = toolbar(request)
    summary = summarise(scope)
    context |= needs_someone(scope) | recent_sessions(scope) | _figures(scope, summary)
    context |= {
        "has_sessions": request.project.sessions.exists(),
        "by_verdict": by_verdict(summary),
        "agent_rows": agent_rows(scope, summary, AGENTS_ON_THE_OVERVIEW),
    }
    if "csv" in request.GET:  # The page has had a download of its spending from the first release.
        context["spend"] = by_day(scope, spending(scope, "day", MONEY))
    return render_figures(request, "health/overview.html", context)


def agents(request: ProjectRequest) -> HttpResponse:
    """All of them, or the one that the filter names."""
    scope, context = toolbar(request)
    summary = summarise(scope)
    context |= _figures(scope, summary)
    if "agent" not in scope.filters:
        context["agent_rows"] = agent_rows(scope, summary, MAX_AGENTS)
        return render_figures(request, "health/agents.html", context)
    name, history, failures = scope.filters["agent"], history_of(scope), groups_in(scope)
    context |= recent_sessions(scope) | {
        "agent": NO_AGENT if name == NONE else name,
        "history": history,
        "by_verdict": by_verdict(summary, [timezone.localdate(each.at, scope.zone) for each in history.changes]),
        "failures": failures[:FAILURES_SHOWN],
        "failure_count": len(failures),
    }
    return render_figures(request, "health/agent.html", context)


def _figures(scope: Scope, summary: Summary) -> dict[str, Any]:
    return {
        "days": days_of(scope),
        "total": summary.whole.total,
        "tiles": tiles(scope, summary),
        "has_before": summary.before is not None,
        "agent_count": len(summary.agents),
    }
