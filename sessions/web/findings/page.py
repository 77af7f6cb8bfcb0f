import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import django_filters
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Case, Count, F, Max, QuerySet, When
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.views.decorators.http import require_POST

from sessions.access.models import Role
from sessions.domain.findings.kinds import Kind, kind_of
from sessions.domain.findings.rules import SEVERITIES
from sessions.domain.lenient import printable
from sessions.ingest.storing import record_action
from sessions.projections.findings.models import Finding
from sessions.projections.models import Item
from sessions.projections.search.filters import without_empty_values
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.parameters import left_out
from sessions.web.rendering import render

PAGE_SIZE = 50
SHOWN_PER_KIND = 3
_SECONDS_TO_ACKNOWLEDGE = 20
_RANK = Case(*(When(severity=name, then=rank) for rank, name in enumerate(SEVERITIES)), default=len(SEVERITIES))


class FindingFilter(django_filters.FilterSet):
    rule = django_filters.CharFilter()
    severity = django_filters.ChoiceFilter(choices=[(name, name) for name in SEVERITIES])
    session = django_filters.CharFilter("session__key")


@dataclass
class Tally:
    """The findings of one kind."""

    rule: str
    kind: Kind
    severity: str
    """The worst among them."""
    count: int = 0
    newest: int = 0
    shown: list[Finding] = field(default_factory=list)
    alike: list[list[Finding]] = field(default_factory=list)
    """Those shown, together where they say the same."""


def tally(found: QuerySet[Finding]) -> list[Tally]:
    """The most severe first."""
    kinds: dict[str, Tally] = {}
    counts = found.values_list("rule", "severity").annotate(Count("pk"), Max("pk")).order_by()
    for rule, severity, count, newest in sorted(counts, key=lambda row: (SEVERITIES.index(row[1]), row[0])):
        each = kinds.setdefault(rule, Tally(rule, kind_of(rule), severity))
        each.count, each.newest = each.count + count, max(each.newest, newest)
    return list(kinds.values())


def open_ones_first(found: QuerySet[Finding]) -> QuerySet[Finding]:
    return found.order_by(F("acknowledged_at").asc(nulls_first=True), _RANK, "at")


def findings(request: ProjectRequest) -> HttpResponse:
    """A few of each kind, so that thousands of one hide no other. One kind alone is paged."""
    acknowledged = request.GET.get("show") == "acknowledged"
    chosen = _chosen(request, acknowledged=acknowledged)
    kinds, page = tally(chosen), None
    ordered = chosen.select_related("session__project").defer("session__packed_state").order_by(_RANK, "-at", "pk")
    if len(kinds) == 1:
        page = Paginator(ordered, PAGE_SIZE).get_page(request.GET.get("page"))
    for each in kinds:
        each.shown = list(page or ordered.filter(rule=each.rule)[:SHOWN_PER_KIND])
        each.alike = _alike(each.shown)
    _name_steps([finding for each in kinds for finding in each.shown])
    every_kind = tally(request.project.findings.filter(acknowledged_at__isnull=not acknowledged))
    # The chosen kind stays a choice when it has no findings, or the next change would drop it.
    if (rule := printable(request.GET.get("rule", ""))) and all(each.rule != rule for each in every_kind):
        every_kind.append(Tally(rule, kind_of(rule), ""))
    context = {
        "kinds": kinds,
        "page": page,
        "acknowledged": acknowledged,
        "filtered": any(request.GET.get(name) for name in FindingFilter.base_filters),
        "problems": left_out(request.GET, [*FindingFilter.base_filters, "show"]),
        "unreadable": _filter(request, acknowledged).errors,
        "every_kind": every_kind,
        "severities": SEVERITIES,
    }
    return render(request, "sessions/findings.html", context)


def _chosen(request: ProjectRequest, *, acknowledged: bool) -> QuerySet[Finding]:
    found = _filter(request, acknowledged)
    return found.qs if found.is_valid() else request.project.findings.none()


def _filter(request: ProjectRequest, acknowledged: bool) -> FindingFilter:
    shown = request.project.findings.filter(acknowledged_at__isnull=not acknowledged)
    return FindingFilter(without_empty_values(request.GET), shown)


def _alike(shown: list[Finding]) -> list[list[Finding]]:
    groups = defaultdict(list)
    for each in shown:
        groups[each.severity, each.message, each.evidence].append(each)
    return list(groups.values())


def _name_steps(shown: list[Finding]) -> None:
    items = Item.objects.filter(
        session__in={each.session_id for each in shown}, key__in={each.item_key for each in shown}
    )
    titles = {(session, key): title for session, key, title in items.values_list("session", "key", "title")}
    for each in shown:
        vars(each)["step_title"] = titles.get((each.session_id, each.item_key))


@requires(Role.OPERATOR)
@require_POST
def acknowledge(request: ProjectRequest) -> HttpResponse:
    note, chosen = request.POST.get("note", "").strip()[:2000], list(_to_acknowledge(request))
    if not chosen and request.POST.keys() & {"finding", "all"}:
        messages.error(request, "Those findings have been acknowledged already, or are gone.")
    elif not (note and chosen):
        messages.error(request, "Choose at least one open finding, and write a note.")
    deadline = time.monotonic() + _SECONDS_TO_ACKNOWLEDGE
    for done, (session, rule, key) in enumerate(chosen if note else (), 1):
        action = {"type": "finding.acknowledged", "rule": rule, "key": key, "note": note}
        record_action(request.project, session, action, by=request.member.actor)
        if done == len(chosen):
            messages.success(request, f"Acknowledged {done:,} finding{pluralize(done)}.")
        elif time.monotonic() > deadline:
            messages.warning(request, f"Acknowledged {done:,} of {len(chosen):,}. Do it again for the rest.")
            break
    return redirect(reverse("findings", args=[request.project.slug], query=request.GET))


def _to_acknowledge(request: ProjectRequest) -> Iterable[tuple[str, str, str]]:
    """Findings are named as the log names them, since a rebuild gives their rows new numbers."""
    columns = ("session__key", "rule", "key")
    rule, _, newest = printable(request.POST.get("all", "")).partition(" ")
    if newest.isdecimal() and len(newest) < 19:
        # Not those that have come since the page was drawn, which nobody has seen.
        return _chosen(request, acknowledged=False).filter(rule=rule, pk__lte=int(newest)).values_list(*columns)
    names = {printable(name) for name in request.POST.getlist("finding")}
    sessions = {name.partition(" ")[0] for name in names}
    still_open = request.project.findings.filter(acknowledged_at=None, session__key__in=sessions)
    return [row for row in still_open.values_list(*columns) if " ".join(row) in names]
