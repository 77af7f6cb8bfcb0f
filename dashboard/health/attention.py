"""What needs someone now, and the sessions that went wrong lately."""

from datetime import timedelta
from typing import Any, NamedTuple

from django.db.models import Exists, F, OuterRef, QuerySet
from django.http import QueryDict
from django.urls import reverse
from django.utils import timezone

from approvals.core.attention import needing_an_operator
from approvals.models import ApprovalRequest
from dashboard.costs.budgets.gauges import gauges
from dashboard.figures.scope import NONE, Scope
from dashboard.findings.tallies import open_by_kind
from dashboard.tools.failures import groups_in
from sessions.access.models import Project
from sessions.changes.models import waiting_changes
from sessions.connectors.health import capture_health
from sessions.domain.rows import Verdict
from sessions.infrastructure import sql
from sessions.projections.models import Session
from sessions.projections.search.filters import CUT_OFF, SessionFilter, having_task
from sessions.web.sessions.reasons import why_they_went_wrong

SESSIONS_SHOWN, URGENT_SHOWN = 5, 3
RECENT_DAYS = 7
_SAME_FOR_SESSIONS = ("agent", "model", "environment", "runtime", "q", "repository", "branch", "metadata")


class Listing(NamedTuple):
    shown: list[tuple[Session, str]]
    """Each with why it went wrong, if it did."""
    total: int
    address: str


class _Found(NamedTuple):
    ids: list[int]
    query: QueryDict


def needs_someone(scope: Scope) -> dict[str, Any]:
    """In the whole project, so that no filter can hide it."""
    project = scope.project
    pending = ApprovalRequest.objects.filter(project=project).awaiting_decision().for_rows()
    findings = open_by_kind(scope)
    week = scope.unfiltered().during(scope.today - timedelta(RECENT_DAYS - 1), scope.today)
    failures = groups_in(week).new_or_back()
    stopped = _listings(project, stopped=_troubled(project, [Verdict.FAILED, CUT_OFF], 2, QueryDict()))["stopped"]
    urgent = {
        "stopped_sessions": stopped.shown[:URGENT_SHOWN],
        "pending": list(pending.order_by("expires_at")[:URGENT_SHOWN]),
        "rule_changes": list(waiting_changes(project)) if project.second_admin else [],
        "unresolved": needing_an_operator(project),
        "failures": failures[:URGENT_SHOWN],
        "finding_kinds": findings,
        "gauges": [gauge for gauge in gauges(project) if gauge.tone != "good"],
    }
    capture = capture_health(project)
    return urgent | {
        "health": capture,
        "stopped": stopped,
        "is_calm": not (any(urgent.values()) or (capture and capture.trouble)),
        "failure_count": len(failures),
        "failures_address": reverse("failures", args=[project.slug], query=week.query | {"show": "new"}),
        "open_findings": sum(each.count for each in findings),
    }


def recent_sessions(scope: Scope) -> dict[str, Listing]:
    """They are found by the filters of their list, so that the two cannot differ."""
    query = QueryDict(mutable=True)
    for name, value in scope.filters.items():
        if value == NONE or name.partition(".")[0] not in _SAME_FOR_SESSIONS:
            return {}  # The list of sessions would ignore the filter, or mean something else by it.
        query[name] = value
    project = scope.project
    chosen = SessionFilter(query, project, timezone.get_current_timezone()).qs if query else project.sessions.all()
    latest = list(chosen.order_by("-started_at").values_list("pk", flat=True)[:SESSIONS_SHOWN])
    among = chosen if query else None
    return _listings(
        project,
        troubled=_troubled(project, [Verdict.FAILED, CUT_OFF], RECENT_DAYS, query, among),
        with_errors=_troubled(project, [Verdict.COMPLETED_WITH_ERRORS], RECENT_DAYS, query, among),
        latest=_Found(latest, query),
    )


def _troubled(
    project: Project, verdicts: list[str], days: int, query: QueryDict, among: QuerySet[Session] | None = None
) -> _Found:
    """`among` are the sessions that the query chooses. Starting from those, SQLite would read every one."""
    first, query = timezone.localdate() - timedelta(days - 1), query.copy()
    query.setlist("task_verdict", verdicts)
    query["task_from"] = first.isoformat()
    found = Session.objects.filter(having_task(project, verdicts, first, None, zone=timezone.get_current_timezone()))
    if among is not None:
        found = found.filter(Exists(among.filter(pk=OuterRef("pk"))))
    latest_first = found.order_by(F("last_active_at").desc(nulls_last=True), "-pk")
    return _Found(list(latest_first.values_list("pk", flat=True)), query)


def _listings(project: Project, **lists: _Found) -> dict[str, Listing]:
    shown = {name: found.ids[:SESSIONS_SHOWN] for name, found in lists.items()}
    loaded = {each.pk: each for each in sql.select(Session, "id IN %s", [id for ids in shown.values() for id in ids])}
    for session in loaded.values():
        session.project = project
    reasons = why_they_went_wrong(list(loaded.values()))
    return {
        name: Listing(
            [(loaded[id], reasons.get(id, "")) for id in shown[name] if id in loaded],
            len(found.ids),
            reverse("sessions", args=[project.slug], query=found.query),
        )
        for name, found in lists.items()
    }
