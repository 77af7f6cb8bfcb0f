"""The Findings page: a row for each rule and agent, which opens into its findings."""

from collections import defaultdict
from datetime import timedelta
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Max, QuerySet
from django.http import HttpResponse

from dashboard.figures.scope import NONE, Scope
from dashboard.figures.toolbar import toolbar
from dashboard.findings.choosing import ACCEPTED, OPEN, Choice, FindingForm, choose
from dashboard.findings.tallies import Row, rows_of
from sessions.domain.findings.kinds import kind_of
from sessions.domain.findings.rules import SEVERITIES
from sessions.domain.lenient import label
from sessions.projections.findings.models import Finding
from sessions.projections.findings.ranking import RANK
from sessions.projections.findings.risks import LONGEST_REASON, days_allowed, in_force, with_risks
from sessions.projections.models import Item
from sessions.web.access.middleware import ProjectRequest
from sessions.web.rendering import render

PAGE_SIZE = 50
USUAL_DAYS = 90


def findings(request: ProjectRequest) -> HttpResponse:
    """With a rule or a session chosen, it lists the findings themselves below their rows."""
    # An open finding stays in sight however old it is.
    scope, context = toolbar(request, *FindingForm.base_fields, every_day=True)
    show, rule = request.GET.get("show") or OPEN, label(request.GET.get("rule", ""))
    chosen, unreadable = choose(scope, request.GET)
    rows, is_opened = rows_of(chosen), bool(rule or "session" in scope.filters)
    context |= {
        "show": show,
        "total": sum(row.count for row in rows),
        "kind": kind_of(rule) if rule else None,
        "is_opened": is_opened,
        "narrowed": {name: label(request.GET[name]) for name in ("rule", "show") if request.GET.get(name)},
        "filtered": bool(scope.query or rule or request.GET.get("severity")),
        "unreadable": unreadable,
        "severities": SEVERITIES,
        "has_costs": any(row.kind.has_cost for row in rows),
    }
    if is_opened:
        context |= _listed(request, chosen, rows)
    else:
        context["page"] = Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))
    if show == ACCEPTED:
        context["idle_risks"] = _covering_nothing_here(scope, rule, rows)
    return render(request, "findings/page.html", context | {"rows": rows[:PAGE_SIZE] if is_opened else context["page"]})


def _listed(request: ProjectRequest, chosen: Choice, rows: list[Row]) -> dict[str, Any]:
    page = Paginator(range(sum(row.count for row in rows)), PAGE_SIZE).get_page(request.GET.get("page"))
    ids = (
        _in_order(chosen, rows).values_list("pk", flat=True)[page.start_index() - 1 : page.end_index()] if rows else []
    )
    found = Finding.objects.filter(pk__in=list(ids)).select_related("session__project").defer("session__packed_state")
    shown = with_risks(request.project, found.order_by(RANK, "-at", "pk"))
    _name_steps(shown)
    alike = defaultdict(list)
    for each in shown:
        alike[each.severity, each.message, each.evidence].append(each)
    first, last = days_allowed(request.project)
    return {
        "page": page,
        "groups": list(alike.values()),
        "only": rows[0] if len(rows) == 1 else None,
        "newest": Finding.objects.aggregate(newest=Max("pk"))["newest"],
        "ends": {"first": first, "last": last, "usual": first + timedelta(USUAL_DAYS)},
        "longest_reason": LONGEST_REASON,
    }


def _in_order(chosen: Choice, rows: list[Row]) -> QuerySet[Finding]:
    """The index has them by time, which is all of the order unless their severities differ."""
    times = min(row.first_seen for row in rows), max(row.last_seen for row in rows)
    is_mixed = len({severity for row in rows for severity in (row.severity, row.mildest)}) > 1
    return chosen.findings().filter(at__range=times).order_by(*[RANK] * is_mixed, "-at", "pk")


def _name_steps(shown: list[Finding]) -> None:
    items = Item.objects.filter(
        session__in={each.session_id for each in shown}, key__in={each.item_key for each in shown}
    )
    titles = {(session, key): title for session, key, title in items.values_list("session", "key", "title")}
    for each in shown:
        vars(each)["step_title"] = titles.get((each.session_id, each.item_key))


def _covering_nothing_here(scope: Scope, rule: str, rows: list[Row]) -> list[tuple[str, Any]]:
    """They still cover later findings, so they must be there to be withdrawn."""
    agent, shown = scope.filters.get("agent"), {(row.rule, row.agent) for row in rows}
    return [
        (kind_of(each.rule).title, each)
        for each in in_force(scope.project).order_by("ends_at", "pk")
        if (each.rule, each.agent) not in shown
        and rule in ("", each.rule)
        and agent in (None, each.agent or NONE)
        and "session" not in scope.filters
    ]
