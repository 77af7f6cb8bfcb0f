"""Between a page's address and the filters that are kept of it."""

from contextlib import suppress
from datetime import date
from urllib.parse import parse_qsl, urlencode

from django.urls import reverse
from django.utils import timezone

from dashboard.web.saved_views.models import SavedView
from sessions.access.models import Project
from sessions.infrastructure.days import find_zone

SECTIONS = {  # by route
    "sessions": "sessions",
    "findings": "findings",
    "approvals": "approvals",
    "costs": "costs",
    "tasks": "tasks",
    "cost-change": "costs",
    "cost-tasks": "costs",
    "compare": "costs",
    "cost-compare": "costs",
    "overview": "health",
    "agents": "health",
}
_NOT_FILTERS = ("page", "csv", "seen")
_DAYS = (
    *("from", "to", "other_from", "other_to", "task_from", "task_to", "started_from", "started_to"),
    *("before_from", "before_to"),
)


def filters_in(query: str) -> str:
    """Return a query's filters in one order, so that equal filters are equal text."""
    pairs = (pair for pair in parse_qsl(query.removeprefix("?")) if pair[0] not in _NOT_FILTERS)
    return urlencode(sorted(pairs, key=lambda pair: pair[0]))


def address(project: Project, route: str, query: str) -> str:
    return reverse(route, args=[project.slug]) + (f"?{query}" if query else "")


def today_on(project: Project, route: str, query: str) -> date:
    """Return today's date in the zone in which that page reads its dates."""
    usual = project.zone if SECTIONS[route] in ("costs", "tasks", "findings", "health") else None
    return timezone.localdate(timezone=find_zone(dict(parse_qsl(query)).get("tz", "")) or usual)


def query_today(project: Project, view: SavedView) -> str:
    if view.moving_since is None:
        return view.query
    passed, pairs = today_on(project, view.route, view.query) - view.moving_since, []
    for name, value in parse_qsl(view.query):
        # A date that cannot be read stays as it is, and the page says so.
        with suppress(ValueError, OverflowError):
            value = (date.fromisoformat(value) + passed).isoformat() if name in _DAYS else value
        pairs.append((name, value))
    return urlencode(pairs)
