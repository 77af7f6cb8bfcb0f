from functools import partial

from django.http import HttpResponse, QueryDict
from django.urls import reverse
from django.utils import timezone

from sessions.domain.excerpts import excerpt
from sessions.domain.words import MAX_TERMS, phrases_to_show, terms_past_the_limit
from sessions.projections.models import ONLY_PLUMBING, Session
from sessions.projections.search.filters import ORDERS, REPEATABLE, SessionFilter
from sessions.projections.search.finding import COUNTED, leading
from sessions.projections.search.matches import best_matches
from sessions.web.access.middleware import ProjectRequest
from sessions.web.long_lists import long_page
from sessions.web.parameters import left_out
from sessions.web.rendering import render
from sessions.web.sessions.filter_controls import controls
from sessions.web.sessions.reasons import why_they_went_wrong

PAGE_SIZE = 50
_IN_A_ROW = (
    *("project", "key", "title", "status", "verdict", "agent", "model", "started_at", "last_active_at", "erased_at"),
    *("active_seconds", "task_count", "subagent_count", "total_cost", "cost_complete"),
)
_IN_SIGHT = ("verdict", "task_verdict", "agent", "model")
_TUCKED_AWAY = (
    *("runtime", "environment", "repository", "branch"),
    *("from", "to", "task_from", "task_to", "min_cost", "max_cost", "metadata"),
)


def sessions(request: ProjectRequest) -> HttpResponse:
    found = SessionFilter(request.GET, request.project, timezone.get_current_timezone())
    listed = found.before_search.order_by(*found.order)
    query, applied = found.form.cleaned_data.get("q") or "", found.applied
    filtered = any(name not in ("sort", "tz") for name in applied)
    # An instrumented application traces every health check, and those would bury its agents' work.
    folded = 0 if filtered else listed.filter(ONLY_PLUMBING).order_by()[: COUNTED + 1].count()
    page = long_page(
        partial(leading, listed.exclude(ONLY_PLUMBING) if folded else listed, search=found.search),
        Session.objects.only(*_IN_A_ROW),
        request.GET.get("page"),
        PAGE_SIZE,
    )
    for session in page:
        session.project = request.project
    matches = best_matches([session.pk for session in page], found.search) if found.search else {}
    marked = phrases_to_show(query)
    excerpts = {pk: excerpt(match.text, marked) for pk, match in matches.items()}
    reasons = why_they_went_wrong(page)
    problems = left_out(found.data, found.filters, REPEATABLE, errors=found.errors)
    if unread := terms_past_the_limit(query):
        problems[" ".join(unread)] = f"Search reads the first {MAX_TERMS} terms."
    context = {
        "query": query,
        "page": page,
        "rows": [(session, excerpts.get(session.pk), reasons.get(session.pk)) for session in page],
        "filtered": filtered,
        "folded": min(folded, COUNTED),
        "more_folded": folded > COUNTED,
        "problems": problems,
        "export_address": reverse("reports", args=[request.project.slug], query=_for_a_report(found)),
    }
    if request.htmx:
        return render(request, "sessions/list.html#results", context)
    with_a_control = (*_IN_SIGHT, *_TUCKED_AWAY, "q", "sort")
    context |= {
        "orders": ORDERS,
        "order": applied.get("sort"),
        "controls": controls(request.project, applied, _IN_SIGHT),
        "more": controls(request.project, applied, _TUCKED_AWAY),
        "more_open": any(name in applied for name in _TUCKED_AWAY),
        "other_filters": {name: value for name, value in applied.items() if name not in with_a_control},
    }
    return render(request, "sessions/list.html", context)


def _for_a_report(found: SessionFilter) -> QueryDict:
    """The same sessions. A report's own `from` and `to` are the days of the work, and it has a zone of its own."""
    query, days = found.applied, found.form.cleaned_data
    for end, narrowest in (("from", max), ("to", min)):
        if query.pop(end, None):
            query[f"started_{end}"] = narrowest(filter(None, [days[end], days.get(f"started_{end}")])).isoformat()
    if any(name.endswith(("_from", "_to")) for name in query) and str(found.zone) != found.project.reporting_zone:
        query["tz"] = str(found.zone)
    query.pop("sort", None)
    return query
