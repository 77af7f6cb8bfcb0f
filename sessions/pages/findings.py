import django_filters
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from sessions.access.middleware import ProjectRequest, requires
from sessions.access.models import Role
from sessions.checks.models import Finding, Severity
from sessions.formats.lenient import printable
from sessions.ingest import record_act
from sessions.rendering import render
from sessions.tree.models import Item

PAGE_SIZE = 50


class FindingFilter(django_filters.FilterSet):
    rule = django_filters.CharFilter()
    severity = django_filters.ChoiceFilter(choices=Severity.choices)
    session = django_filters.CharFilter("session__key")


def findings(request: ProjectRequest) -> HttpResponse:
    acknowledged = request.GET.get("show") == "acknowledged"
    shown = request.project.findings.filter(acknowledged_at__isnull=not acknowledged).select_related("session__project")
    chosen = FindingFilter(request.GET, shown.defer("session__packed_state").order_by("severity", "-at", "pk"))
    page = Paginator(chosen.qs if chosen.is_valid() else chosen.qs.none(), PAGE_SIZE).get_page(request.GET.get("page"))
    items = Item.objects.filter(
        session__in={each.session_id for each in page}, key__in={each.item_key for each in page}
    )
    titles = {(session, key): title for session, key, title in items.values_list("session", "key", "title")}
    context = {
        "page": page,
        "rows": [(each, titles.get((each.session_id, each.item_key))) for each in page],
        "acknowledged": acknowledged,
        "filtered": any(request.GET.get(name) for name in chosen.filters),
        "rules": request.project.findings.order_by("rule").values_list("rule", flat=True).distinct(),
        "severities": Severity.values,
    }
    return render(request, "sessions/findings.html", context)


@requires(Role.OPERATOR)
@require_POST
def acknowledge(request: ProjectRequest) -> HttpResponse:
    """Findings are named as the log names them, since a rebuild gives their rows new numbers."""
    note, chosen = request.POST.get("note", "").strip()[:2000], request.POST.getlist("finding")[:PAGE_SIZE]
    if not (note and chosen):
        messages.error(request, "Choose at least one finding, and write a note.")
    for name in chosen if note else ():
        finding = _named(request, name)
        if not finding.acknowledged_at:
            act = {"type": "finding.acknowledged", "rule": finding.rule, "key": finding.key, "note": note}
            record_act(request.project, finding.session.key, act, by=request.member.actor)
    return redirect(reverse("findings", args=[request.project.slug], query=request.GET))


def _named(request: ProjectRequest, name: str) -> Finding:
    session, rule, key = [*printable(name).split(" ", 2), "", ""][:3]
    return get_object_or_404(request.project.findings, session__key=session, rule=rule, key=key)
